"""The shared output stage: an exact accumulator, rescaled under any rule."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.families import Scaling
from kernels_ref.fast.pieces import Pieces
from kernels_ref.fast.tie_window import Screen, screen_for
from kernels_ref.notebook import is_open, note
from kernels_ref.operand import Format
from kernels_ref.results import Feeds, Result
from kernels_ref.rounding import BASELINE, Multiplier, Rescale, clamp
from kernels_ref.rules import USUAL_RULES, Rule

_SCREEN_FROM = 2048
"""Below this many elements, the plain form is as fast."""
_NO_BIAS = np.zeros(1, np.int64)


@dataclass(eq=False)
class Accumulated(Result):
    """output = clamp(rule(sums + bias, multiplier) + zero point).

    `sums` holds exact integers, in an integer or float type. `bias` and `multiplier` have one
    entry, or one per channel of the last axis.
    """

    output: Format
    sums: Array
    multiplier: Multiplier
    bias: Array | None = None
    activation: str = "NONE"
    roundings: Mapping[str, Rule] = field(default_factory=lambda: USUAL_RULES)
    feeds: Feeds | None = None

    @property
    def rules(self) -> Sequence[str]:
        return tuple(self.roundings)

    @cached_property
    def limits(self) -> tuple[int, int]:
        return self.output.limits(self.activation)

    @property
    def accumulator(self) -> Array:
        sums = self.sums.astype(np.int64)
        return sums if self.bias is None else sums + self.bias

    @property
    def stays_near(self) -> bool:
        return self.sums.dtype == np.float32 and bool(np.abs(self._bias).max() < 2**30)

    def scaling(self) -> Scaling:
        return Scaling(self.accumulator, self.multiplier, self.output.zero, self.limits, "layer")

    def under(self, rule: str) -> Array:
        if (departures := self.departures(rule)) is None:
            limits = self._limits_under(rule)
            return self._stored(self.roundings[rule], self.accumulator, self.multiplier, limits)
        values = self._screened[0].copy()
        values.put(*departures)
        return values

    def departures(self, rule: str) -> tuple[Array, Array] | None:
        if not (self._can_screen(rule) and self._can_screen(BASELINE)):
            return None
        _, in_doubt, accumulator, multiplier = self._screened
        return in_doubt, self._stored(self.roundings[rule], accumulator, multiplier, self.limits)

    def ideal(self) -> Array:
        return np.asarray(self.accumulator * self.multiplier.real + self.output.zero)

    def ideal_pieces(self, pieces: Pieces, *, roughly: bool = False) -> Iterator[Array]:
        if pieces.channels != self.sums.shape[-1] or self.sums.dtype.kind != "f":
            yield from super().ideal_pieces(pieces)
            return
        narrow = roughly and self.sums.dtype == np.float32 and self._screen.is_precise
        dtype = np.float32 if narrow else np.float64
        bias, real = (pieces.spread(row, dtype) for row in (self._bias, self.multiplier.real))
        rows = pieces.rows(self.sums)
        for piece in pieces.slices:
            ideal: Array = rows[piece].astype(dtype)
            ideal += bias
            ideal *= real
            ideal += self.output.zero
            yield ideal

    def altered(self, change: Callable[[Rescale], Rescale]) -> "Accumulated":
        """The same sums, with `change` applied to each rule's function."""
        rules = self.roundings.values()
        changed = {r.name: replace(r, rescale=change(r), nearest=False) for r in rules}
        return replace(self, roundings=changed)

    def _limits_under(self, rule: str) -> tuple[int, int]:
        if self.roundings[rule].even_clamp and self.activation != "NONE":
            return self.output.even_limits(self.activation)
        return self.limits

    def _stored(
        self, rounding: Rescale, accumulator: Array, multiplier: Multiplier, limits: tuple[int, int]
    ) -> Array:
        rescaled = rounding(note("accumulator", accumulator), multiplier)
        unclamped = note("+ zero point", rescaled + self.output.zero)
        return clamp(unclamped, *limits).astype(self.output.dtype.numpy)

    @property
    def _bias(self) -> Array:
        return _NO_BIAS if self.bias is None else self.bias

    def _can_screen(self, rule: str) -> bool:
        worthwhile = self.sums.dtype == np.float32 and self.sums.size >= _SCREEN_FROM
        is_standard = self.roundings[rule].nearest
        return (
            worthwhile and is_standard and self._limits_under(rule) == self.limits and not is_open()
        )

    @property
    def _screen(self) -> Screen:
        return screen_for(self.multiplier, self._bias, self.output.zero, self.limits)

    @cached_property
    def _screened(self) -> tuple[Array, Array, Array, Multiplier]:
        """The nearest values; the indices in doubt, with their accumulators and multipliers."""
        nearest, in_doubt = self._screen.apply(self.sums, self.output.dtype.numpy)
        channels = in_doubt % self.sums.shape[-1]
        bias = self._bias.take(channels, mode="clip")  # A single bias serves every channel.
        accumulator = self.sums.reshape(-1)[in_doubt].astype(np.int64) + bias
        return nearest, in_doubt, accumulator, self.multiplier.at(channels)
