"""Measures how far rounding alone can move a span's results, sample by sample."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import count

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from kernels_ref.results import finite_sizes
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
_OWN_MARGIN = 16
"""A float also has a reach of its own, or a mask of -1e9 would excuse its neighbours."""
_LAST_BITS = 8
"""In units of its type's precision: so little is always within a float's reach."""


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
        gaps = _gaps(baseline, self._shown[index])
        moves = reduce(np.maximum, (_moves(tensor, baseline, x.get(index)) for x in self._given))
        first = [_reading(k, tensor, baseline[k], gaps[k], moves[k]) for k in range(len(gaps))]
        found = []
        for reading in sorted(first, key=lambda one: one.rank, reverse=True):
            k = reading.sample
            sample = {i: values[k : k + 1] for i, values in self._shown.items()}
            for _ in range(0 if self._running or np.isinf(reading.distance) else _FURTHER_TRIALS):
                if not reading.is_beyond:
                    break
                given = self._next().run(sample, 1).values.get(index)
                moves[k] = np.maximum(moves[k], _moves(tensor, baseline[k : k + 1], given)[0])
                reading = _reading(k, tensor, baseline[k], gaps[k], moves[k])
            found.append(reading)
            if reading.is_beyond:
                break
        return found

    def _next(self) -> NoisyPass:
        return self._noisy(next(self._seeds))


def furthest(expected: Array, observed: Array) -> Array:
    """Each sample's largest difference."""
    return np.asarray(_gaps(expected, observed).max(axis=1, initial=0))


def needs_measuring(tensor: Tensor, expected: Array, observed: Array) -> bool:
    """Whether they differ by more than the last bits of a float."""
    return bool(
        (_gaps(expected, observed) > _least(tensor, expected).reshape(len(expected), -1)).any()
    )


def _gaps(expected: Array, observed: Array) -> Array:
    """A row for each sample."""
    rows = expected.reshape(len(expected), -1)
    if expected.shape != observed.shape:
        return np.full(rows.shape, np.inf)
    return distances(rows, observed.reshape(rows.shape)).astype(np.float64)


def _least(tensor: Tensor, values: Array) -> Array:
    if not tensor.dtype.is_float:
        return np.zeros(values.shape)
    limits = np.finfo(values.dtype)
    return np.asarray(_LAST_BITS * float(limits.eps) * finite_sizes(values) + float(limits.tiny))


def _reading(sample: int, tensor: Tensor, baseline: Array, gaps: Array, moves: Array) -> Reading:
    """Of the element that is furthest away, taking those beyond their reach first."""
    distance, reach = gaps.max(initial=0), _MARGIN * moves.max(initial=0)
    if tensor.dtype.is_float:
        least = _least(tensor, baseline).ravel()
        reach = max(reach, least.max(initial=0))
        own = np.maximum(_OWN_MARGIN * moves, least)
        if distance <= reach and (gaps > own).any():
            at = np.where(gaps > own, gaps, 0).argmax()
            distance, reach = gaps[at], own[at]
    return Reading(sample, float(distance), float(reach), _extent(tensor, baseline))


def _extent(tensor: Tensor, baseline: Array) -> float:
    if tensor.is_quantized:
        return tensor.dtype.limits[1] - tensor.dtype.limits[0]
    return (
        float(np.abs(baseline[np.isfinite(baseline)]).max(initial=0))
        if tensor.dtype.is_float
        else 1
    )


def _moves(tensor: Tensor, baseline: Array, given: Array | None) -> Array:
    gaps = _gaps(baseline, baseline if given is None else given)
    # A class that can change at all can become any other.
    return gaps if tensor.is_quantized or tensor.dtype.is_float else np.where(gaps, np.inf, 0)
