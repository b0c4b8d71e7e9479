"""The lint report for a terminal: one entry to a rule, and its worst cases."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from workbench.linting.nnapi import eligibility
from workbench.linting.nnapi.partitions import KEPT_PARTITIONS
from workbench.linting.registry import rules
from workbench.linting.report import Finding, LintReport, NnapiReport, Place, Severity, Unchecked
from workbench.linting.wording import wrap
from workbench.support.text import count, printable, shorten

_SHOWN = {Severity.ERROR: 3, Severity.WARNING: 2, Severity.NOTE: 1}
_SHOWN_ROWS = 8
_NAME_WIDTH = 48
_T = TypeVar("_T")


def render(report: LintReport, *, verbose: bool = False) -> list[str]:
    # NNAPI's findings have a section of their own.
    findings = [finding for finding in report.findings if finding.rule != eligibility.RULE]
    sections = [
        *(_entry(group, verbose) for group in _groups(findings, lambda f: (f.severity, f.rule))),
        _unchecked(report.unchecked, verbose),
        _nnapi(report.nnapi, verbose) if report.nnapi else iter(()),
    ]
    lines: list[str] = []
    for section in sections:
        lines += [*part, ""] if (part := list(section)) else []
    return [*lines, *_summary(report)]


def _entry(group: list[Finding], verbose: bool) -> Iterator[str]:
    first = group[0]
    shown = group if verbose else sorted(group, key=_rank, reverse=True)[: _SHOWN[first.severity]]
    heading = f"{first.severity}: {first.rule}"
    if len(shown) < len(group):
        which = "worst" if rules()[first.rule].rank_by else "first"
        heading += f" (the {which} {len(shown)} of {len(group):,})".replace(" 1 of", " of")
    yield heading
    for finding in shown:
        yield from wrap(f"{_place(finding, verbose)} {finding.message}.", "  ", "    ")
    if first.remedy and (verbose or first.severity is not Severity.NOTE):
        yield from wrap(first.remedy, "  remedy: ", "    ")


def _rank(finding: Finding) -> float:
    figure = finding.figures.get(rules()[finding.rule].rank_by or "", 0)
    return 0 if isinstance(figure, list) else float(figure)


def _unchecked(entries: list[Unchecked], verbose: bool) -> Iterator[str]:
    if not entries:
        return
    yield "unchecked"
    groups = _groups(entries, lambda e: (e.subgraph, e.op_index, e.operand) * verbose + (e.reason,))
    for group in groups if verbose else groups[:_SHOWN_ROWS]:
        others = len({(entry.subgraph, entry.op_index, entry.operand) for entry in group}) - 1
        where = _place(group[0], verbose) + f" and {others:,} more" * bool(others)
        names = ", ".join(dict.fromkeys(entry.rule for entry in group))
        yield from wrap(f"{names} for {where}: {group[0].reason.rstrip('.')}.", "  ", "    ")
    if not verbose and len(groups) > _SHOWN_ROWS:
        yield f"  and {count(len(groups) - _SHOWN_ROWS, 'more reason')}"


def _nnapi(report: NnapiReport, verbose: bool) -> Iterator[str]:
    eligible = sum(entry.eligible for entry in report.operators)
    yield (
        f"NNAPI at {report.level}: {eligible:,} of {count(len(report.operators), 'operator')} "
        f"eligible, in {count(len(report.partitions), 'partition')}"
    )
    listed = [entry for entry in report.operators if verbose or not entry.eligible]
    for group in _groups(
        listed, lambda e: (e.subgraph, e.op, *e.reasons) + (e.op_index,) * verbose
    ):
        first, indices = group[0], [entry.op_index or 0 for entry in group]
        verdict = "eligible" if first.eligible else f"not eligible: {'; '.join(first.reasons)}"
        where = f"{first.op} {_ranges(indices, verbose)}{_in_subgraph(first.subgraph)}"
        yield from wrap(f"{where}: {verdict}", "  ", "    ")
    numbered = list(enumerate(report.partitions, 1))
    for number, piece in numbered if verbose else [pair for pair in numbered if pair[1].kept]:
        where = _ranges(piece.op_indices, verbose) + _in_subgraph(piece.subgraph)
        yield from wrap(
            f"partition {number}: {where}" + ", dropped" * (not piece.kept), "  ", "    "
        )
    if dropped := sum(not piece.kept for piece in report.partitions):
        yield (
            f"  {count(dropped, 'smaller partition')} would stay on the CPU: by default the "
            f"delegate keeps the {KEPT_PARTITIONS} largest."
        )
    yield "  Read from the delegate's source, not run on hardware. The device's driver decides."


def _summary(report: LintReport) -> list[str]:
    totals = Counter(finding.severity for finding in report.findings)
    parts = [count(totals[severity], severity) for severity in Severity]
    if report.unchecked:
        parts.append(f"{count(len(report.unchecked), 'check')} not made")
    line = f"{'PASS' if report.passed else 'FAIL'}  {report.model.name}: {', '.join(parts)}"
    return wrap(line + f"; disabled: {', '.join(report.disabled)}" * bool(report.disabled))


def _place(place: Place, verbose: bool) -> str:
    if place.operand is None and place.op is None:
        return "The model"
    key = place.operand or ""
    name = f'"{printable(key) if verbose else shorten(key, _NAME_WIDTH)}"'
    op = f"{place.op} #{place.op_index}: " if place.op else ""
    return op + name + _in_subgraph(place.subgraph)


def _in_subgraph(subgraph: int) -> str:
    return f" in subgraph {subgraph}" if subgraph else ""


def _ranges(indices: Sequence[int], verbose: bool) -> str:
    runs = [[i for _, i in run] for _, run in groupby(enumerate(indices), lambda p: p[1] - p[0])]
    spelled = [f"#{run[0]}" + f"-{run[-1]}" * (len(run) > 1) for run in runs]
    if not verbose and len(spelled) > _SHOWN_ROWS:
        return f"{', '.join(spelled[:_SHOWN_ROWS])}, ... ({len(indices):,} in all)"
    return ", ".join(spelled)


def _groups(items: Iterable[_T], key: Callable[[_T], Hashable]) -> list[list[_T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
