"""The shared output stage: an exact accumulator, rescaled under any rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.notebook import note
from kernels_ref.operand import Format
from kernels_ref.results import Feeds, Result
from kernels_ref.rounding import RULES, Multiplier, Rule


@dataclass(eq=False)
class Accumulated(Result):
    """output = clamp(rule(sums + bias, multiplier) + zero point).

    `sums` holds exact integers, in an integer or float type. `bias` and `multiplier` have one
    entry, or one per channel of the last axis.
    """

    output: Format
    sums: Array
    multiplier: Multiplier
    bias: Array | None = None
    activation: str = "NONE"
    roundings: Mapping[str, Rule] = field(default_factory=lambda: RULES)
    feeds: Feeds | None = None

    @property
    def rules(self) -> Sequence[str]:
        return tuple(self.roundings)

    @property
    def limits(self) -> tuple[int, int]:
        return self.output.limits(self.activation)

    @property
    def accumulator(self) -> Array:
        sums = self.sums.astype(np.int64)
        return sums if self.bias is None else sums + self.bias

    def under(self, rule: str) -> Array:
        rescaled = self.roundings[rule](note("accumulator", self.accumulator), self.multiplier)
        unclamped = note("+ zero point", rescaled + self.output.zero)
        return np.asarray(np.clip(unclamped, *self.limits)).astype(self.output.dtype.numpy)

    def ideal(self) -> Array:
        return np.asarray(self.accumulator * self.multiplier.real + self.output.zero)
