"""What the rule names in a report mean."""

from collections import defaultdict
from collections.abc import Iterable

from kernels_ref.families import family_of, members
from kernels_ref.registry import kernels
from kernels_ref.rounding import BASELINE
from kernels_ref.rules import LAYER_RULES
from workbench.reports.report import ProducedRow

_NEAR_TIE = "correctly rounded, except within 1/64 step of a tie"
_BASELINE = "the arithmetic of LiteRT's reference kernel for this operator"
_UNKNOWN = "a rule of another release, or of a plugin"


def rules_named(rows: Iterable[ProducedRow]) -> list[tuple[str, str, list[str]]]:
    """Each rule with a meaning that it has, and the operators on which it has that meaning."""
    operators: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    named = {(name, r.op, r.is_float) for r in rows for fit in r.rules for name in fit.split("+")}
    for name, op, is_float in named:
        operators[name, _meaning(name, op, is_float)].add(op)
    return [(name, meaning, sorted(ops)) for (name, meaning), ops in sorted(operators.items())]


def _meaning(name: str, op: str, is_float: bool) -> str:
    if name == BASELINE and is_float:
        return _BASELINE
    if name.startswith("profile:"):
        return "every operator as in this shipped profile"
    if family := family_of(name):
        return members(family)[name].summary
    own = [kernel.rules for kernel in kernels().get(op, ())]
    for rules in own if name == BASELINE else [*own, LAYER_RULES]:
        if name in rules:
            return rules[name].summary
    return {BASELINE: _BASELINE, "near-tie": _NEAR_TIE}.get(name, _UNKNOWN)
