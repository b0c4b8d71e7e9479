"""Prints docs/reference/operators.md, generated from the registry."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kernels_ref.registry import Kernel, kernels
from kernels_ref.rounding import BASELINE

_INTRODUCTION = """\
# Operators

The operators that have a reference kernel, the types that each takes, and the rules that `diff`
can name for it. [arithmetic.md](arithmetic.md) derives the rules. This page is generated:
`python -m kernels_ref.manual > docs/reference/operators.md`.

`double` is every operator's baseline. Where no other rule is listed, an integer operator has only
that one, and a float operator is held to an error bound. Any other operator, such as most custom
ones, is `unchecked`; those after it are still judged, on the runtime's own values.
"""


def page() -> str:
    return "\n".join([_INTRODUCTION, *_operators(), "", *_rules(), ""])


def _operators() -> Iterator[str]:
    yield "| operator | input types | other rules |"
    yield "| --- | --- | --- |"
    for code, group in sorted(kernels().items()):
        by_rules: defaultdict[tuple[str, ...], list[Kernel]] = defaultdict(list)
        for entry in group:
            by_rules[tuple(rule for rule in entry.rules if rule != BASELINE)].append(entry)
        for rules, entries in by_rules.items():
            yield f"| {code} | {_types(entries)} | {', '.join(f'`{rule}`' for rule in rules)} |"


def _types(entries: Sequence[Kernel]) -> str:
    """Where several inputs matter, as for a layer's input and weights, "×" separates them."""
    spelled = [" × ".join(map(", ".join, entry.types.values())) or "any" for entry in entries]
    return ("; " if any("×" in text for text in spelled) else ", ").join(spelled)


def _rules() -> Iterator[str]:
    users: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for code, group in sorted(kernels().items()):
        for entry in group:
            for name, rule in entry.rules.items():
                users[name, rule.summary][code] = None
    yield from ("## Rules", "", "| rule | arithmetic | operators |", "| --- | --- | --- |")
    for (name, summary), codes in sorted(users.items()):
        escaped = summary.replace("|", "\\|")
        yield f"| `{name}` | {escaped} | {', '.join(codes)} |"


if __name__ == "__main__":
    print(page(), end="")
