"""Measures how far rounding alone can move a span's results, sample by sample."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from kernels_ref.step import Values
from workbench.judging.differences import distances
from workbench.judging.spans.passes import NoisyPass

_TRIALS = 4
_FURTHER_TRIALS = 44
"""Before a sample counts as beyond reach, it gets these alone."""
_SEQUENCE_TRIALS = 16
"""A sequence cannot be taken up in the middle, so these run from its start."""
_MARGIN = 2
"""The reach is this many times the furthest that any trial went."""


@dataclass(frozen=True)
class Reading:
    """For one sample, in steps or as a float: how far it is from the baseline, and may be."""

    sample: int
    distance: float
    reach: float
    extent: float
    """Of the values that it could have. A reach of half that rules nothing out."""

    @property
    def is_beyond(self) -> bool:
        return self.distance > self.reach

    @property
    def rank(self) -> tuple[bool, float]:
        return self.is_beyond, self.distance


class Trials:
    def __init__(self, noisy: Callable[[int], NoisyPass], *, carries_state: bool) -> None:
        self._noisy, self._seeds = noisy, count()
        self._running = [self._next() for _ in range(_SEQUENCE_TRIALS * carries_state)]
        self._shown: Values = {}
        self._samples = 0
        self._given: list[Values] = []

    def begin(self, shown: Values, samples: int) -> None:
        self._shown, self._samples = shown, samples
        self._given = [trial.run(shown, samples).values for trial in self._running]

    def readings(self, index: int, tensor: Tensor, baseline: Array) -> list[Reading]:
        """Of the batch's samples, the furthest first, up to the first that is beyond reach."""
        while len(self._given) < _TRIALS:
            self._given.append(self._next().run(self._shown, self._samples).values)
        gaps = furthest(baseline, self._shown[index])
        reach = np.max([_reach(tensor, baseline, given.get(index)) for given in self._given], 0)
        found = []
        for k in np.lexsort((-gaps, gaps <= _MARGIN * reach)).tolist():
            sample = {i: values[k : k + 1] for i, values in self._shown.items()}
            for _ in range(0 if self._running or np.isinf(gaps[k]) else _FURTHER_TRIALS):
                if gaps[k] <= _MARGIN * reach[k]:
                    break
                given = self._next().run(sample, 1).values.get(index)
                reach[k] = max(reach[k], _reach(tensor, baseline[k : k + 1], given)[0])
            extent = _extent(tensor, baseline[k])
            found.append(Reading(k, float(gaps[k]), float(_MARGIN * reach[k]), extent))
            if found[-1].is_beyond:
                break
        return found

    def _next(self) -> NoisyPass:
        return self._noisy(next(self._seeds))


def furthest(expected: Array, observed: Array) -> Array:
    """Each sample's largest difference."""
    if expected.shape != observed.shape:
        return np.full(len(expected), np.inf)
    gaps = distances(*(x.reshape(len(x), -1) for x in (expected, observed)))
    return np.asarray(gaps.max(axis=1, initial=0), np.float64)


def _extent(tensor: Tensor, baseline: Array) -> float:
    if tensor.is_quantized:
        return tensor.dtype.limits[1] - tensor.dtype.limits[0]
    return (
        float(np.abs(baseline[np.isfinite(baseline)]).max(initial=0))
        if tensor.dtype.is_float
        else 1
    )


def _reach(tensor: Tensor, baseline: Array, given: Array | None) -> Array:
    if given is None:
        return np.zeros(len(baseline))
    gaps = furthest(baseline, given)
    # A class that can change at all can become any other.
    return gaps if tensor.is_quantized or tensor.dtype.is_float else np.where(gaps, np.inf, 0)
