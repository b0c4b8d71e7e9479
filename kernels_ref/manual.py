"""Prints docs/reference/operators.md, generated from the registry."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kernels_ref.registry import Kernel, kernels
from kernels_ref.rounding import BASELINE
from kernels_ref.rules import Rule

_INTRODUCTION = """\
# Operators

These operators have a reference kernel. Any other is `unchecked`, unless a [plugin](plugins.md)
adds one; those after it are still judged, on the runtime's own values. This page is generated:
`python -m kernels_ref.manual > docs/reference/operators.md`.

Types are those of the first input. For a layer, "×" separates the input's from the weights'.

## Operators without rules

An integer result is compared with the reference's, and a float one is held to an error bound. IF,
WHILE and composites have the rules of the operators inside them.
"""
_RULES = f"""\
## Operators with rules

A rule is one way in which runtimes compute an operator; [arithmetic.md](arithmetic.md) derives
them. Its name is local to the operator. In particular, reports call every operator's baseline
`{BASELINE}`, after the layers' two roundings, and each section starts with what that stands for.
"""
_FLOAT_BASELINE = "what LiteRT's reference kernel computes, to within the float bound"


def page() -> str:
    plain: defaultdict[str, list[Kernel]] = defaultdict(list)
    by_rules: defaultdict[str, defaultdict[str, list[Kernel]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for code, group in sorted(kernels().items()):
        for entry in group:
            (by_rules[_listed(entry.rules)] if entry.rules else plain)[code].append(entry)
    lines = [_INTRODUCTION, "| types | operators |", "| --- | --- |"]
    lines += [f"| {types} | {', '.join(codes)} |" for types, codes in _by_types(plain).items()]
    lines += ["", _RULES]
    for rules, users in by_rules.items():
        lines += [f"### {', '.join(users)}", "", *_scope(users), "", rules, ""]
    return "\n".join(lines)


def _listed(rules: Mapping[str, Rule]) -> str:
    baseline = rules[BASELINE].summary if BASELINE in rules else _FLOAT_BASELINE
    others = (
        f"- `{name}`{' (a fault)' * rule.fault}: {rule.summary}"
        for name, rule in rules.items()
        if name != BASELINE
    )
    return "\n".join([f"- Baseline: {baseline}", *others])


def _scope(users: Mapping[str, Sequence[Kernel]]) -> Iterator[str]:
    groups = _by_types(users)
    for types, codes in groups.items():
        yield f"{', '.join(codes)}: {types}." if len(groups) > 1 else f"Types: {types}."


def _by_types(users: Mapping[str, Sequence[Kernel]]) -> dict[str, list[str]]:
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for code, entries in users.items():
        groups[_types(entries)].append(code)
    return dict(sorted(groups.items()))


def _types(entries: Iterable[Kernel]) -> str:
    spelled = [" × ".join(map(", ".join, entry.types.values())) or "any" for entry in entries]
    return ("; " if any("×" in text for text in spelled) else ", ").join(spelled)


if __name__ == "__main__":
    print(page(), end="")
