"""Whether a wrong output is the right one times a factor, or plus an offset, by least squares."""

from math import ceil, log10

import numpy as np

from kernels_ref.operand import Format
from workbench.judging.causes.mismatch import Mismatch

_FEWEST = 4
"""A factor must rest on this many elements of the largest one's weight."""


class Trend:
    def __init__(self) -> None:
        self._moments = np.zeros((3, 3))
        """Of the columns: one, the right value, and its error."""
        self._peak = 0.0
        self._is_float = True

    def add(self, mismatch: Mismatch) -> None:
        observed, outcome = mismatch.observed, mismatch.outcome
        if observed.dtype.kind not in "iuf":
            return
        output = Format(mismatch.step.graph.tensors[mismatch.output])
        self._is_float = observed.dtype.kind == "f"
        right = outcome.baseline.astype(np.float64)
        error = observed - right
        free = (
            np.isfinite(error)
            & ~np.isin(observed, outcome.limits)
            & ~np.isin(right, outcome.limits)
        )
        right = right[free] - (output.zero_points[0] if output.is_quantized else 0)
        columns = np.stack([np.ones_like(right), right, error[free]])
        self._moments += columns @ columns.T
        self._peak = max(self._peak, float(np.abs(right).max(initial=0)))

    def describe(self) -> str | None:
        (count, _, total), (_, squares, product), (*_, errors) = self._moments
        if not 0 < _FEWEST * self._peak**2 <= squares:
            return None
        excess, offset = product / squares, total / count
        after_factor, after_offset = errors - excess * product, errors - offset * total
        # Little may be left over, but for the rounding of two integers.
        allowed = errors / 2500
        if not self._is_float:
            allowed = max(allowed, min(count * (1 + (1 + excess) ** 2), errors) / 8)
        elif after_offset <= min(allowed, after_factor):
            return f"a constant offset of about {offset:+.3g}"
        if not excess or after_factor > min(allowed, after_offset):
            return None
        digits = 1 + self._is_float + max(1, ceil(-log10(abs(excess))))
        return f"the values are about {1 + excess:.{digits}g} times what they should be"
