"""Running totals of how two streams of arrays differ. Memory does not grow with samples."""

import numpy as np

from flatbuf.dtype import Array, Shape
from kernels_ref.arithmetic import length
from kernels_ref.results import differs
from workbench.reports.report import Difference, Element, MismatchMap

_MAP_CELLS = 16
_PIECE = 1 << 17
"""Elements that stay in the cache over the passes that measure them."""


class DifferenceTally:
    def __init__(self) -> None:
        self.elements = 0
        self.mismatches = 0
        self.largest = 0.0
        self.non_finite = 0
        self.is_float = False
        self.peak = 0.0
        """The largest finite expected magnitude of a float operand."""
        self.step = 1.0

    def add(self, expected: Array, observed: Array) -> None:
        self._count(expected, 0)
        expected, observed = expected.reshape(-1), observed.reshape(-1)
        for start in range(0, expected.size, _PIECE):
            gaps = distances(expected[start : start + _PIECE], observed[start : start + _PIECE])
            self.mismatches += int(np.count_nonzero(gaps))
            self._measure(gaps)

    def result(self) -> Difference:
        steps = self.largest / self.step
        return Difference(
            self.elements,
            self.mismatches,
            int(steps) if steps.is_integer() and steps < 2**53 else steps,
            self.non_finite,
        )

    def _count(self, expected: Array, mismatches: int) -> None:
        self.elements += expected.size
        self.mismatches += mismatches
        self.is_float = expected.dtype.kind == "f"
        if self.is_float:
            peak = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            self.peak = max(self.peak, float(peak))
            limits = np.finfo(expected.dtype)
            exponent = np.frexp(max(self.peak, float(limits.tiny)) if self.peak else 1.0)[1]
            self.step = float(np.ldexp(float(limits.eps), exponent - 1))

    def _measure(self, gaps: Array) -> None:
        if gaps.dtype.kind == "f":
            finite = np.isfinite(gaps)
            self.non_finite += gaps.size - int(np.count_nonzero(finite))
            gaps = gaps[finite]
        self.largest = max(self.largest, float(gaps.max(initial=0)))


class LocatedTally(DifferenceTally):
    """Also keeps where the mismatches lie."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.worst: Element | None = None
        self.per_channel = np.zeros(length(shape, "channels"), np.int64)
        self._worst_gap = 0.0
        self._samples = 0
        # An image is mapped by height and width; anything else by row and last axis.
        self._is_image = len(shape) == 4 and shape[1] * shape[2] > 1
        rows = length(shape[:-1], "elements")
        self._plane = shape[1:3] if self._is_image else (rows, length(shape, "channels"))
        self._grid = np.zeros([min(size, _MAP_CELLS) for size in self._plane], np.int64)

    def add(self, expected: Array, observed: Array, wrong: Array | None = None) -> None:
        """`wrong` gives the flat indices at which they differ, if those are known."""
        wrong = np.flatnonzero(differs(expected, observed)) if wrong is None else wrong
        self._count(expected, wrong.size)
        if wrong.size:
            gaps = distances(expected.reshape(-1)[wrong], observed.reshape(-1)[wrong])
            self._measure(gaps)
            if observed.shape[1:] == self.shape:  # The map is of the first sample's shape.
                self._locate(wrong, gaps)
        self._samples += len(observed)

    def map(self) -> MismatchMap | None:
        if not self.mismatches:
            return None
        rows, columns = ("height", "width") if self._is_image else ("row", "channel")
        return MismatchMap(rows, columns, self._grid.tolist())

    def _locate(self, wrong: Array, gaps: Array) -> None:
        at = int(gaps.argmax())
        if gaps[at] > self._worst_gap:
            sample, flat = divmod(int(wrong[at]), length(self.shape, "elements"))
            index = [int(i) for i in np.unravel_index(flat, self.shape)]
            self.worst, self._worst_gap = Element(self._samples + sample, index), float(gaps[at])
        channels = self.per_channel.size
        self.per_channel += np.bincount(wrong % channels, minlength=channels)
        (height, width), (rows, columns) = self._plane, self._grid.shape
        row, column = np.divmod((wrong // channels if self._is_image else wrong), width)
        cells = row % height * rows // height * columns + column * columns // width
        self._grid += np.bincount(cells, minlength=self._grid.size).reshape(rows, columns)


def distances(expected: Array, observed: Array) -> Array:
    """|observed − expected|, without overflow. It is infinite where only one is NaN."""
    if expected.dtype.kind in "iu" and expected.dtype == observed.dtype:
        gap: Array = np.maximum(expected, observed)
        gap -= np.minimum(expected, observed)
        return gap.view(f"u{gap.itemsize}")
    unequal = differs(expected, observed)
    if expected.dtype.kind not in "iuf":
        return unequal.astype(np.uint8)
    gap = np.abs(observed.astype(np.float64) - expected)
    return np.where(unequal, np.where(np.isnan(gap), np.inf, gap), 0.0)
