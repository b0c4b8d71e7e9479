"""One output of an operator over a batch of samples. Every array here has a leading sample axis."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

import numpy as np

from flatbuf.dtype import Array, Shape
from kernels_ref.arithmetic import Arithmetic, length
from kernels_ref.families import family_of, members
from kernels_ref.results import Bounded, Result, differs
from kernels_ref.rounding import BASELINE


@dataclass(frozen=True, eq=False)
class Outcome:
    results: Sequence[Result]
    """One per sample, or a single one for all the samples stacked along axis 0."""
    samples: int
    _compared: list[Array] = field(default_factory=list, init=False, repr=False)

    @property
    def rules(self) -> Sequence[str]:
        return self.results[0].rules

    @property
    def limits(self) -> tuple[float, float]:
        return self.results[0].limits

    @property
    def is_bounded(self) -> bool:
        """Whether a rule "fits" by staying inside a bound, and not bit for bit."""
        return isinstance(self.results[0], Bounded)

    @property
    def untried(self) -> str | None:
        return next(filter(None, (result.untried for result in self.results)), None)

    @cached_property
    def baseline(self) -> Array:
        return self._joined(result.baseline for result in self.results)

    @property
    def shape(self) -> Shape:
        """The shape of one sample."""
        return self.baseline.shape[1:]

    def ideal(self) -> Array:
        return self._joined(result.ideal() for result in self.results)

    def parts(self, observed: Array) -> Iterator[tuple[Result, Array]]:
        """Each result, with the part of `observed` that it stands for."""
        if len(self.results) == 1:
            return iter([(self.results[0], observed.reshape(self.results[0].baseline.shape))])
        return ((result, observed[sample, ...]) for sample, result in enumerate(self.results))

    def under(self, arithmetic: Arithmetic) -> Array:
        """The output. A rule that this operator does not have stands for the baseline."""
        values = self._under(arithmetic.rule)
        if arithmetic.leftover is None or not values.size:
            return values
        rows = (-1, length(self.shape, arithmetic.axis))
        cut = arithmetic.cut(self.shape)
        spliced = values.reshape(rows).copy()
        spliced[:, cut:] = self._under(arithmetic.leftover).reshape(rows)[:, cut:]
        return spliced.reshape(values.shape)

    def differences(self, observed: Array) -> Array:
        """The flat indices at which `observed` is not the baseline. Every rule asks for these."""
        if not self._compared or self._compared[0] is not observed:
            self._compared[:] = observed, np.flatnonzero(differs(self.baseline, observed))
        return self._compared[1]

    def mismatches(self, rule: str, observed: Array) -> Array:
        """The flat indices into `observed` that this rule does not account for."""
        if rule == BASELINE and not self.is_bounded:
            return self.differences(observed)
        if len(self.results) == 1 and (departures := self.results[0].departures(rule)):
            indices, values = departures
            wrong = self.differences(observed)
            elsewhere = wrong[indices.searchsorted(wrong) == indices.searchsorted(wrong, "right")]
            return np.concatenate([elsewhere, indices[values != observed.take(indices)]])
        size = prod(self.shape)
        parts = enumerate(self.parts(observed))
        return np.concatenate([result.mismatches(rule, x) + k * size for k, (result, x) in parts])

    def _under(self, rule: str) -> Array:
        if rule != BASELINE and rule in self.rules:
            return self._joined(result.under(rule) for result in self.results)
        if (family := family_of(rule)) is None:
            return self.baseline
        scalings = [result.scaling() for result in self.results]
        parts = [s.under(members(family)[rule]) for s in scalings if s and s.family == family]
        return self._joined(parts).astype(self.baseline.dtype) if parts else self.baseline

    def _joined(self, parts: Iterable[Array]) -> Array:
        first, *others = parts
        if others:
            return np.stack([first, *others])
        if self.samples == 1:
            return np.asarray(first)[np.newaxis]
        return first.reshape(self.samples, len(first) // self.samples, *first.shape[1:])
