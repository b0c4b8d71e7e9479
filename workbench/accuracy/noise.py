"""Running sums of a signal and its error, so that memory does not grow with the samples."""

from math import inf, log10, sqrt

import numpy as np

from flatbuf.dtype import Array
from workbench.reports.figures import ChannelNoise, Noise

_WORST_CHANNELS = 3


def decibels(noise_to_signal: float) -> float | None:
    return -10 * log10(noise_to_signal) if 0 < noise_to_signal < inf else None


def by_channel(values: Array) -> Array:
    """A column for each index of the last axis. `values` has a leading sample axis."""
    return values.reshape(-1, values.shape[-1] if values.ndim > 1 and values.size else 1)


class NoiseTally:
    def __init__(self) -> None:
        self._signal: Array = np.zeros(1)
        self._noise: Array = np.zeros(1)
        self._elements = self.non_finite = 0
        self._sum = self._max = 0.0

    def add(self, signal: Array, error: Array) -> None:
        finite = np.isfinite(signal) & np.isfinite(error)
        if not finite.all():
            signal, error = np.where(finite, signal, 0), np.where(finite, error, 0)
        counted = int(np.count_nonzero(finite))
        self._elements += counted
        self.non_finite += finite.size - counted
        self._sum += float(error.sum())
        self._max = max(self._max, float(np.abs(error).max(initial=0)))
        self._signal = _summed(self._signal, signal)
        self._noise = _summed(self._noise, error)

    def add_difference(self, signal: Array, result: Array) -> None:
        """NaN or an infinity that both have is no error."""
        same = (result == signal) | (np.isnan(result) & np.isnan(signal))
        with np.errstate(invalid="ignore"):
            self.add(
                np.where(same & ~np.isfinite(signal), 0, signal), np.where(same, 0, result - signal)
            )

    @property
    def ratio(self) -> float:
        """Noise power over signal power; 0 without a signal."""
        signal = float(self._signal.sum())
        return float(self._noise.sum()) / signal if signal else 0.0

    @property
    def rms(self) -> float:
        return sqrt(self._noise.sum() / max(1, self._elements))

    @property
    def signal_rms(self) -> float:
        return sqrt(self._signal.sum() / max(1, self._elements))

    def figures(self, step: float | None) -> Noise:
        elements, rms = max(1, self._elements), self.rms
        most, mean, typical = (
            figure / step if step else None for figure in (self._max, self._sum / elements, rms)
        )
        return Noise(decibels(self.ratio), rms, most, mean, typical, self.non_finite)

    def worst_channels(self) -> list[ChannelNoise]:
        if self._noise.size < 2:
            return []
        ratios = self._noise / np.where(self._signal > 0, self._signal, inf)
        worst = np.argsort(-ratios, kind="stable")[:_WORST_CHANNELS].tolist()
        return [ChannelNoise(c, snr) for c in worst if (snr := decibels(ratios[c])) is not None]


def _summed(powers: Array, values: Array) -> Array:
    rows = by_channel(values)
    more: Array = np.einsum("nc,nc->c", rows, rows)
    if powers.size == more.size or not powers.any():
        return more + (powers if powers.size == more.size else 0)
    return np.array([powers.sum() + more.sum()])  # A shape that varies has no lasting channels.
