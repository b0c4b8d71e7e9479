"""How often a classifier is right, and how sure that figure is."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from flatbuf.dtype import Array

_Z_95 = 1.959964


@dataclass(frozen=True)
class Share:
    hits: int
    total: int

    @classmethod
    def of(cls, is_hit: Array) -> "Share":
        return cls(int(np.count_nonzero(is_hit)), is_hit.size)

    @property
    def fraction(self) -> float:
        return self.hits / self.total

    @property
    def interval(self) -> list[float]:
        """Wilson's 95% interval, which stays honest near 0 and 1 and for few samples."""
        spread = _Z_95**2
        middle = self.hits + spread / 2
        radius = _Z_95 * sqrt(self.hits * (1 - self.fraction) + spread / 4)
        low, high = ((middle + side) / (self.total + spread) for side in (-radius, radius))
        return [low if self.hits else 0.0, high if self.hits < self.total else 1.0]


def reaches(fraction: float, percent: float) -> bool:
    """57 of 100 reach 57%, though 100 · 0.57 is just below it in floats."""
    return round(100 * fraction, 9) >= percent


def decisions(scores: Array) -> Array:
    """The best class along the last axis; the first of equals, and -1 where a score is NaN."""
    return np.where(np.isnan(scores).any(-1), -1, scores.argmax(-1))


def places(scores: Array, labels: Array) -> Array:
    """How many classes come before each row's label. Of equal scores the lower class does."""
    own = np.take_along_axis(scores, labels[:, None], -1)
    earlier = np.arange(scores.shape[-1]) < labels[:, None]
    before = ((scores > own) | ((scores == own) & earlier)).sum(-1)
    return np.asarray(np.where(np.isnan(scores).any(-1), scores.shape[-1], before))
