"""Running totals of `output − ideal`, per channel of the last axis."""

from math import isfinite
from typing import Any

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.fast.pieces import pieces_of
from kernels_ref.results import Exact, Result
from workbench.reports.report import Channel, Error, Histogram

_HISTOGRAM_RANGE = 2.0
_HISTOGRAM_BINS = 32
_HISTOGRAM_ELEMENTS = 4096
"""About this many per operand, spread evenly over its first batches."""


class ErrorTally:
    def __init__(self, channels: int, *, roughly: bool = False) -> None:
        self._roughly = roughly
        self._rows = 0
        self._sums = np.zeros((3, channels))
        self._kept, self._sum, self._squares = self._sums
        self._largest = np.zeros(channels)
        self._subset: list[Array] = []
        self._subset_size = 0

    def add(self, result: Result, observed: Array) -> None:
        channels = self._kept.size
        self._rows += observed.size // channels
        if isinstance(result, Exact) and np.array_equal(result.values, observed):
            self._kept += observed.size // channels
            return
        pieces = pieces_of(observed.size, channels)
        rows, (low, high) = pieces.rows(observed), result.limits
        sums, largest = np.zeros((3, pieces.width)), np.zeros(pieces.width)
        subset = []
        stride = observed.size // _HISTOGRAM_ELEMENTS | 1
        ideals = result.ideal_pieces(pieces, roughly=self._roughly)
        for piece, error in zip(pieces.slices, ideals, strict=True):
            kept = (error >= low) & (error <= high)
            np.subtract(rows[piece].astype(error.dtype), error, out=error)
            if self._subset_size < _HISTOGRAM_ELEMENTS:
                subset.append(error.reshape(-1)[::stride][kept.reshape(-1)[::stride]])
            weights, ones = kept.astype(error.dtype), np.ones(len(error), error.dtype)
            error *= weights
            total = ones @ error
            if not isfinite(total.sum()):
                # What is not finite has no error to measure; the differences count it.
                weights[~np.isfinite(error)] = 0
                error[weights == 0] = 0
                total = ones @ error
            error *= error
            sums[0] += ones @ weights
            sums[1] += total
            sums[2] += ones @ error
            np.maximum(largest, error.max(axis=0), out=largest)
        self._sums += pieces.gather(sums).sum(axis=1)
        np.maximum(self._largest, np.sqrt(pieces.gather(largest).max(axis=0)), out=self._largest)
        self._subset += [part for part in subset if part.size]
        self._subset_size += sum(map(len, subset))

    @property
    def largest(self) -> float:
        return float(self._largest.max(initial=0))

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
        if not self._subset_size:
            return None
        subset = np.concatenate(self._subset)
        share = (np.clip(subset[np.isfinite(subset)] / step / _HISTOGRAM_RANGE, -1, 1) + 1) / 2
        bins = np.minimum(share * _HISTOGRAM_BINS, _HISTOGRAM_BINS - 1).astype(np.intp)
        counts = np.bincount(bins, minlength=_HISTOGRAM_BINS).tolist()
        return Histogram(-_HISTOGRAM_RANGE, _HISTOGRAM_RANGE, counts)


def _figures(*totals: Array, elements: int, step: float) -> list[Any]:
    """Max, mean, RMS and the clipped share, as plain numbers or lists of them."""
    largest, total, squares, kept = totals
    count = np.maximum(kept, 1)
    steps = np.array([largest, total / count, np.sqrt(squares / count)]) / step
    return [*np.nan_to_num(steps).tolist(), (1 - kept / max(elements, 1)).tolist()]
