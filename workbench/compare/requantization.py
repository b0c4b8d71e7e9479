"""Running totals of `output − ideal`, per channel of the last axis."""

import numpy as np

from flatbuf.dtype import Array
from workbench.report import Channel, Error, Histogram

_HISTOGRAM_RANGE = 2.0
_HISTOGRAM_BINS = 32
_HISTOGRAM_ELEMENTS = 8192
"""Per operand. They are spread evenly over its first batch."""


class ErrorTally:
    def __init__(self, channels: int) -> None:
        self._rows = 0
        self._kept, self._sum, self._squares, self._largest = np.zeros((4, channels))
        self._subset: Array | None = None

    def add(self, observed: Array, ideal: Array, limits: tuple[float, float]) -> None:
        ideal = ideal.reshape(-1, self._kept.size)
        error = observed.reshape(ideal.shape) - ideal
        # What is not finite has no error to measure; the differences count it.
        kept = (ideal >= limits[0]) & (ideal <= limits[1]) & np.isfinite(error)
        if self._subset is None:
            stride = error.size // _HISTOGRAM_ELEMENTS | 1
            self._subset = error.reshape(-1)[::stride][kept.reshape(-1)[::stride]]
        error = np.where(kept, error, 0.0)
        self._rows += len(error)
        self._kept += kept.sum(axis=0)
        self._sum += error.sum(axis=0)
        self._squares += np.einsum("ij,ij->j", error, error)
        np.maximum(self._largest, np.abs(error).max(axis=0), out=self._largest)

    def overall(self, step: float = 1.0) -> Error:
        totals = self._largest.max(), self._sum.sum(), self._squares.sum(), self._kept.sum()
        figures = _figures(
            *map(np.asarray, totals), elements=self._rows * self._kept.size, step=step
        )
        return Error(*figures)

    def channels(self, mismatches: Array, step: float) -> list[Channel]:
        totals = self._largest, self._sum, self._squares, self._kept
        figures = _figures(*totals, elements=self._rows, step=step)
        return list(map(Channel, *figures, mismatches.tolist()))

    def histogram(self, step: float) -> Histogram | None:
        if self._subset is None:
            return None
        share = (np.clip(self._subset / step / _HISTOGRAM_RANGE, -1, 1) + 1) / 2
        bins = np.minimum(share * _HISTOGRAM_BINS, _HISTOGRAM_BINS - 1).astype(np.intp)
        counts = np.bincount(bins, minlength=_HISTOGRAM_BINS).tolist()
        return Histogram(-_HISTOGRAM_RANGE, _HISTOGRAM_RANGE, counts)


def _figures(*totals: Array, elements: int, step: float) -> list:  # type: ignore[type-arg]
    """Max, mean, RMS and the clipped share, as plain numbers or lists of them."""
    largest, total, squares, kept = totals
    count = np.maximum(kept, 1)
    steps = np.array([largest, total / count, np.sqrt(squares / count)]) / step
    return [*np.nan_to_num(steps).tolist(), (1 - kept / max(elements, 1)).tolist()]
