"""How far an integer operand lies from its ideal value, clamp included."""

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.fast.pieces import pieces_of
from kernels_ref.results import Exact, Result
from workbench.reports.report import Deviation

SATURATED = "saturate32"
"""The fault of an accumulator that stops at the end of 32 bits."""
_A_STEP = 1.001
"""Truncation reaches one step, and the form of its multiplier adds a trifle."""


class DeviationTally:
    def __init__(self) -> None:
        self.largest = 0.0
        self.saturates = False
        self._far = 0

    def add(self, result: Result, observed: Array) -> None:
        if observed.dtype.kind not in "iub" or not observed.size:
            return
        if isinstance(result, Exact) and np.array_equal(result.values, observed):
            return
        pieces, far = pieces_of(observed.size, observed.shape[-1] if observed.ndim else 1), 0
        rows = pieces.rows(observed)
        for piece, gaps in zip(pieces.slices, result.ideal_pieces(pieces), strict=True):
            gaps.clip(*result.limits, out=gaps)
            gaps -= rows[piece]
            np.abs(gaps, out=gaps)
            # Where the ideal is undefined, only the baseline is known to be right.
            if (undefined := np.isnan(gaps)).any():
                gaps[undefined] = (pieces.rows(result.baseline)[piece] != rows[piece])[undefined]
            self.largest = max(self.largest, float(gaps.max(initial=0)))
            far += int(np.count_nonzero(gaps > (0 if observed.dtype == bool else _A_STEP)))
        self._far += far
        self.saturates = self.saturates or bool(far and _saturates(result, observed))

    def result(self, arithmetic: str | None = None) -> Deviation | None:
        return Deviation(self._far, self.largest, arithmetic) if self._far else None


def _saturates(result: Result, observed: Array) -> bool:
    if (scaling := result.scaling()) is None:
        return False

    def gaps(acc: Array) -> Array:
        ideal = np.clip(acc * scaling.multiplier.real + scaling.zero, *scaling.limits)
        return np.asarray(np.abs(observed - ideal))

    stopped = np.clip(scaling.acc, -(2**31), 2**31 - 1)
    return bool(((gaps(stopped) < 1) & (gaps(scaling.acc) > 2)).any())
