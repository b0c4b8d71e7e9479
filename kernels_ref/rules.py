"""A rule is one named arithmetic. The table of those that `diff` tries on integer layers."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType

import numpy as np

from flatbuf.dtype import Array
from kernels_ref import rounding
from kernels_ref.fast.tie_window import half_width
from kernels_ref.rounding import Multiplier, Rescale


@dataclass(frozen=True, eq=False)
class Rule:
    """`rescale(acc, m)` turns int64 accumulators into steps, before the zero point and the clamp.

    A rule of one operator has no `rescale`: that operator's kernel computes it.
    """

    name: str
    rescale: Rescale | None = None
    summary: str = ""
    _: KW_ONLY
    parameters: Mapping[str, int | str] = field(default_factory=dict)
    """What sets it apart within its family, such as the multiplier's bits."""
    nearest: bool = False
    """It leaves the nearest integer no further from a tie than `double` or `fp32` can.

    Large layers then work it out next to ties only, which is several times faster.
    """
    fault: bool = False
    """It is a known way of being wrong: a result that needs it fails the gate."""
    even_clamp: bool = False
    """A fused activation's ends are rounded with ties to even, as in XNNPACK."""

    def __call__(self, acc: Array, multiplier: Multiplier) -> Array:
        if self.rescale is None:
            raise TypeError(f'the rule "{self.name}" has no `rescale` function')
        return self.rescale(acc, multiplier)


_registered: dict[str, Rule] = {}
LAYER_RULES: Mapping[str, Rule] = MappingProxyType(_registered)
"""Every registered rule, by name."""


def register_rule(rule: Rule) -> Rule:
    """Have `diff` try this rule on integer layers, and `ref:NAME` compute them with it."""
    if not re.fullmatch(r"[A-Za-z][\w-]*", rule.name):
        raise ValueError(f'"{rule.name}" cannot name a rule: use letters, digits, "_" and "-"')
    if rule.name in _registered:
        raise ValueError(f'there is already a rule "{rule.name}"')
    _try_out(rule)
    _registered[rule.name] = rule
    return rule


def _try_out(rule: Rule) -> None:
    """A false `nearest` would make large layers wrong, and small ones would not show it."""
    multiplier = Multiplier.between(0.0235, [0.00137, 0.0000713], 0.0471)
    ideal = np.arange(-120, 121, 8)[:, None, None] + np.array([0.3, 0.497, 0.503, 0.7])[:, None]
    acc = np.rint(ideal / multiplier.real).astype(np.int64)
    steps = np.asarray(rule(acc, multiplier))
    if steps.shape != acc.shape or steps.dtype.kind != "i":
        raise ValueError(f'the rule "{rule.name}" must give one integer for each accumulator')
    reach = 0.5 + half_width(multiplier, np.zeros(1, np.int64), 128)
    if rule.nearest and (np.abs(steps - acc * multiplier.real) > reach).any():
        raise ValueError(
            f'the rule "{rule.name}" strays too far from the nearest integer for nearest=True'
        )


def by_name(*rules: Rule) -> dict[str, Rule]:
    return {rule.name: rule for rule in rules}


def _usual(rescale: Rescale, summary: str, *, even_clamp: bool = False) -> Rule:
    rule = Rule(rescale.__name__, rescale, summary, nearest=True, even_clamp=even_clamp)
    return register_rule(rule)


DOUBLE = _usual(
    rounding.double,
    "fixed point, rounded twice; the second rounding's ties away from zero (gemmlowp)",
)
DOUBLE_UP = _usual(
    rounding.double_up, "fixed point, rounded twice; ties upward both times (ruy, NEON)"
)
SINGLE = _usual(rounding.single, "fixed point, rounded once; ties upward")
FP32 = _usual(rounding.fp32, "float32 product, ties to even (XNNPACK)", even_clamp=True)
FP64 = _usual(rounding.fp64, "float64 product, ties away from zero")
USUAL_RULES = by_name(DOUBLE, DOUBLE_UP, SINGLE, FP32, FP64)
"""Those of a layer with a 32-bit accumulator."""
