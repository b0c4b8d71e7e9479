"""Running totals of how two streams of arrays differ. Memory does not grow with samples."""

from typing import NamedTuple

import numpy as np

from flatbuf.dtype import Array, Shape
from kernels_ref.arithmetic import length
from kernels_ref.results import differs
from workbench.reports.report import Difference, Element, MismatchMap

_MAP_CELLS = 16
_PIECE = 1 << 17
"""Elements that stay in the cache over the passes that measure them."""


class _Gaps(NamedTuple):
    differs: Array
    largest: float
    at: int
    """The flat index of the first largest."""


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
            piece = slice(start, start + _PIECE)
            if near := _finite_gaps(expected[piece], observed[piece]):
                self.mismatches += int(np.count_nonzero(near.differs))
                self.largest = max(self.largest, near.largest)
            else:
                gaps = distances(expected[piece], observed[piece])
                self.mismatches += int(np.count_nonzero(gaps))
                self._measure(gaps)

    def result(self) -> Difference:
        steps = self.largest / self.step
        return Difference(
            self.elements,
            self.mismatches,
            int(steps) if steps.is_integer() and steps < 2**53 else steps,
            self.non_finite,
            *((self.largest, self.peak) if self.is_float else ()),
        )

    def _count(self, expected: Array, mismatches: int) -> None:
        self.elements += expected.size
        self.mismatches += mismatches
        self.is_float = expected.dtype.kind == "f"
        if self.is_float:
            peak = np.maximum(expected.max(initial=0), -expected.min(initial=0))
            if not np.isfinite(peak):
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
        if observed.shape[1:] == self.shape and (gaps := _finite_gaps(expected, observed)):
            return self._add_floats(expected, gaps)
        wrong = np.flatnonzero(differs(expected, observed)) if wrong is None else wrong
        self._count(expected, wrong.size)
        if wrong.size:
            sizes = distances(expected.reshape(-1)[wrong], observed.reshape(-1)[wrong])
            self._measure(sizes)
            if observed.shape[1:] == self.shape:  # The map is of the first sample's shape.
                self._locate(wrong, sizes)
        self._samples += len(observed)

    def map(self) -> MismatchMap | None:
        if not self.mismatches:
            return None
        rows, columns = ("height", "width") if self._is_image else ("row", "channel")
        return MismatchMap(rows, columns, self._grid.tolist())

    def _add_floats(self, expected: Array, gaps: _Gaps) -> None:
        """Most elements of a float operand differ, so they are counted in place, not listed."""
        channels = self.per_channel.size
        by_pixel = gaps.differs.reshape(len(expected), -1, channels).sum(axis=0, dtype=np.int32)
        per_channel = np.einsum("pc->c", by_pixel)
        self._count(expected, int(per_channel.sum()))
        self.per_channel += per_channel
        self.largest = max(self.largest, gaps.largest)
        self._keep_worst(gaps.at, gaps.largest)
        counts = np.einsum("pc->p", by_pixel) if self._is_image else by_pixel
        cells = counts.reshape(-1, *self._plane).sum(axis=0)
        for axis, (size, parts) in enumerate(zip(self._plane, self._grid.shape, strict=True)):
            cells = np.add.reduceat(cells, -(-np.arange(parts) * size // parts), axis)
        self._grid += cells
        self._samples += len(expected)

    def _locate(self, wrong: Array, gaps: Array) -> None:
        at = int(gaps.argmax())
        self._keep_worst(int(wrong[at]), float(gaps[at]))
        channels = self.per_channel.size
        self.per_channel += np.bincount(wrong % channels, minlength=channels)
        self._map(wrong // channels if self._is_image else wrong)

    def _keep_worst(self, at: int, gap: float) -> None:
        if gap > self._worst_gap:
            sample, flat = divmod(at, length(self.shape, "elements"))
            index = [int(i) for i in np.unravel_index(flat, self.shape)]
            self.worst, self._worst_gap = Element(self._samples + sample, index), gap

    def _map(self, points: Array) -> None:
        (height, width), (rows, columns) = self._plane, self._grid.shape
        row, column = np.divmod(points, width)
        cells = row % height * rows // height * columns + column * columns // width
        self._grid += np.bincount(cells, minlength=self._grid.size).reshape(rows, columns)


def _finite_gaps(expected: Array, observed: Array) -> _Gaps | None:
    """The quick way for float32, where every value is finite."""
    if not (expected.dtype == observed.dtype == np.float32 and expected.size):
        return None
    expected, observed = expected.reshape(-1), observed.reshape(-1)
    gaps = np.subtract(observed, expected)
    if not np.isfinite(most := np.abs(gaps, out=gaps).max()):
        return None
    # Rounding keeps the order, so the exact largest gap is among those that round to the most.
    ties = np.flatnonzero(gaps == most) if most else np.zeros(1, np.intp)
    exact = distances(expected[ties], observed[ties])
    return _Gaps(gaps != 0, float(exact.max()), int(ties[exact.argmax()]))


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
