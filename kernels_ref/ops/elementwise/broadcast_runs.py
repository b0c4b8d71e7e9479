"""The builtin 8-bit ADD under broadcasting, which starts its vector loop anew on every run.

A run is a stretch of the output over which each input either advances or stands still
(BinaryBroadcastFiveFold in optimized/optimized_ops.h). A run of the channels, or of everything,
is an ordinary split between a loop and its leftover. Any other follows from the inputs' shapes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from math import prod

import numpy as np

from flatbuf.dtype import Array, DType, Shape
from kernels_ref.operand import Operand
from kernels_ref.results import Result

_RULE = "broadcast_runs"
RUNS_RULE = {_RULE: "a NEON loop on each run that broadcasting leaves, `double` on its leftover"}


@dataclass(eq=False)
class _Runs(Result):
    whole: Result
    loop: str
    width: int
    run: int

    @property
    def rules(self) -> Sequence[str]:
        return (*self.whole.rules, _RULE)

    @property
    def limits(self) -> tuple[float, float]:
        return self.whole.limits

    def under(self, rule: str) -> Array:
        if rule != _RULE:
            return self.whole.under(rule)
        place = np.arange(self.baseline.size).reshape(self.baseline.shape) % self.run
        in_loop = place < self.run - self.run % self.width
        return np.where(in_loop, self.whole.under(self.loop), self.baseline)

    def ideal(self) -> Array:
        return self.whole.ideal()


def with_runs(result: Result, a: Operand, b: Operand) -> Result:
    stretches = stretches_of(a.tensor.shape, b.tensor.shape)
    if len(stretches) < 2:
        return result
    both_advance, sizes = stretches[0]
    loop, width = (
        ("shift_first", 16) if both_advance and a.dtype is DType.INT8 else ("shift_down", 8)
    )
    run = prod(sizes)
    is_ordinary = run == max(a.shape[-1:] + b.shape[-1:]) or run < width or run % width == 0
    return result if is_ordinary else _Runs(result, loop, width, run)


def stretches_of(a: Shape, b: Shape) -> list[tuple[bool, list[int]]]:
    """From the last dimension on, groups that broadcast alike, and whether both inputs advance."""
    pairs = [pair for pair in zip_longest(a[::-1], b[::-1], fillvalue=1) if pair != (1, 1)]
    groups = groupby(pairs, lambda pair: (pair[0] > 1, pair[1] > 1))
    return [(all(advancing), [max(pair) for pair in group]) for advancing, group in groups]
