"""A profile as a table for the terminal."""

import textwrap
from itertools import groupby

from kernels_ref.arithmetic import Arithmetic
from workbench.runtimes.profiles.profile import Entry, Profile
from workbench.support.text import count, table, wrap

_HEADER = ("types; shape class", "rule", ">elements", ">margin")
_RULE_WIDTH = 34
_LEGEND = (
    "a+b per 8 channels: a in the vector loop, b in the leftover. a = b: no probe told them apart. "
    "margin: the fewest elements that any other rule got wrong."
)


def render(profile: Profile) -> list[str]:
    where = profile.details.get("emulated", profile.machine)
    lines = wrap(f"{profile.runtime} {profile.version}" + f" on {where}" * bool(where))
    entries = sorted(profile.entries, key=lambda entry: entry.operator)
    cells = [(entry.operator, row) for entry in entries for row in _rows(entry)]
    header, *rows = table(_HEADER, [row for _, row in cells])
    lines += ["", header]
    for operator, group in groupby(zip(cells, rows, strict=True), lambda pair: pair[0][0]):
        lines += [operator, *(row for _, row in group)]
    failed = sum(entry.failure is not None for entry in entries)
    unexplained = sum(not entry.fits and entry.failure is None for entry in entries)
    totals = (
        f"{count(len(entries), 'situation')}: {len(entries) - failed - unexplained} with a rule, "
        f"{unexplained} that no rule fits, {failed} that the runtime refused or crashed on."
    )
    return [*lines, "", *wrap(_LEGEND), *wrap(totals)]


def _rows(entry: Entry) -> list[list[str]]:
    label = entry.op_class.label
    margin = f"{min(entry.rivals.values()):,}" if entry.rivals else "-"
    first, *more = textwrap.wrap(_rule(entry), _RULE_WIDTH, subsequent_indent="  ")
    return [[label, first, f"{entry.elements:,}", margin], *(["", rest, "", ""] for rest in more)]


def _rule(entry: Entry) -> str:
    if entry.failure:
        return "refused" if entry.failure.startswith("refused") else "failed"
    if not entry.fits:
        return "unexplained"
    first = entry.fits[0]
    others = dict.fromkeys(fit.name for fit in entry.fits if fit.name != first.name)
    return " = ".join([_spelt(first), *others])


def _spelt(fit: Arithmetic) -> str:
    return f"{fit.name} per {fit.width} {fit.axis}" if fit.leftover else fit.name
