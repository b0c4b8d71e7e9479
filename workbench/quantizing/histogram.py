"""Chooses an activation's range by its squared error, from one pass over its values."""

import numpy as np

from flatbuf.dtype import Array
from workbench.quantizing.plan import Bounds

_BINS = 4096
_STEPS = 255
_SHARES = np.linspace(1, 0.2, 33)
"""Of each extreme, the candidates for that end of the range."""
_FEWEST = 10_000
"""Fewer values say too little about the tails."""


class Histogram:
    """Its bins lie evenly on both sides of zero, and merge in pairs when a value lies beyond."""

    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, np.int64)
        self._low = self._high = self._reach = 0.0

    def add(self, values: Array) -> None:
        self._low = float(np.minimum(self._low, values.min(initial=0)))
        self._high = float(np.maximum(self._high, values.max(initial=0)))
        if not 1e-30 < (peak := max(self._high, -self._low)) < 1e30:
            return
        self._reach = self._reach or peak
        while self._reach < peak:
            self._counts = np.pad(self._counts.reshape(-1, 2).sum(1), _BINS // 4)
            self._reach *= 2
        bins = (values.ravel() * (_BINS / 2 / self._reach) + _BINS / 2).astype(np.intp)
        self._counts += np.bincount(bins.clip(0, _BINS - 1, out=bins), minlength=_BINS)
        # Zero is stored exactly in any range.
        self._counts[_BINS // 2] -= values.size - np.count_nonzero(values)

    def best_range(self) -> Bounds | None:
        """For 8 bits. None if the values do not tell."""
        counts = self._counts
        if counts.sum() < _FEWEST or not self._high - self._low < 1e30:
            return None
        centres = (np.arange(_BINS) + 0.5 - _BINS / 2) * (2 * self._reach / _BINS)
        lows, highs = self._low * _SHARES[:, None], self._high * _SHARES[:, None]
        below = (lows - centres).clip(0, None) ** 2 @ counts
        above = (centres - highs).clip(0, None) ** 2 @ counts
        rounding = ((highs.T - lows) / _STEPS) ** 2 / 12 * counts.sum()
        errors = below[:, None] + above + rounding
        low, high = np.unravel_index(errors.argmin(), errors.shape)
        return float(lows[low, 0]), float(highs[high, 0])
