"""The fast form of the five rules: away from a tie, all of them give the nearest integer.

So one float32 pass settles almost every element, and a rule's plain integer form is needed only
for the few inside a window around each tie. docs/reference/arithmetic.md derives the window.
"""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.fast.pieces import pieces_of
from kernels_ref.rounding import Multiplier

_FLOAT32_ROUNDING = 2.0**-24
# With sums up to 2^24, the accumulator then fits the 32 bits that the rules are defined for.
_LARGEST_BIAS = 2**31 - 2**25


def half_width(multiplier: Multiplier, bias: Array, reach: int) -> Array:
    """Per channel: how far from a tie a rule can still leave the screen's nearest integer.

    `reach` is the largest magnitude that escapes the clamp.
    """
    m, shift = multiplier.fixed_point
    real = multiplier.real
    # `double` and `double_up` first round to a grid of 2^shift.
    first_rounding = np.where(shift < 0, np.ldexp(0.5, shift), 0.0)
    forms = np.abs([np.ldexp(m, shift - 31), multiplier.real32, real.astype(np.float32)] - real)
    # The screen rounds its sum and its product to float32, and so does `fp32`.
    relative = forms.sum(axis=0) / real + 5 * _FLOAT32_ROUNDING
    width = first_rounding + (reach + 1) * relative + 2 * _bias_error(multiplier, bias)
    return np.where(np.isfinite(width) & (np.abs(bias) <= _LARGEST_BIAS), width, 1.0)


def _bias_error(multiplier: Multiplier, bias: Array) -> Array:
    """What rounding the bias to float32 costs, in steps."""
    return np.asarray(np.abs(bias - bias.astype(np.float32).astype(np.int64)) * multiplier.real)


@dataclass(frozen=True, eq=False)
class Screen:
    """One layer's constants in float32, and the distance from an integer at which doubt starts."""

    bias: Array
    factor: Array
    threshold: Array
    low: int
    high: int
    zero: int
    is_precise: bool
    """Whether float32 gives the ideal value itself to within 0.0001 step."""
    _spread: dict[int, list[Array]] = field(default_factory=dict)

    def apply(self, sums: Array, dtype: np.dtype[np.integer]) -> tuple[Array, Array]:
        """The nearest stored values, and the flat indices at which a rule may give another."""
        pieces = pieces_of(sums.size, sums.shape[-1])
        if pieces.width not in self._spread:
            constants = self.bias, self.factor, self.threshold
            self._spread[pieces.width] = [pieces.spread(row, np.float32) for row in constants]
        bias, factor, threshold = self._spread[pieces.width]
        rows = pieces.rows(sums)
        nearest, in_doubt = np.empty(rows.shape, dtype), np.empty(rows.shape, bool)
        low, high = np.float32(self.low), np.float32(self.high)
        scratch = np.empty((2, *rows[pieces.slices[0]].shape), np.float32)
        for piece in pieces.slices:
            scaled, rounded = scratch[:, : len(rows[piece])]
            np.add(rows[piece], bias, out=scaled)
            scaled *= factor
            scaled.clip(low, high, out=scaled)
            np.rint(scaled, out=rounded)
            scaled -= rounded
            np.greater_equal(np.abs(scaled, out=scaled), threshold, out=in_doubt[piece])
            rounded += self.zero
            nearest[piece] = rounded
        return nearest.reshape(sums.shape), np.flatnonzero(in_doubt)


_screens: WeakKeyDictionary[Multiplier, Screen] = WeakKeyDictionary()


def screen_for(multiplier: Multiplier, bias: Array, zero: int, limits: tuple[int, int]) -> Screen:
    """A layer keeps its multiplier and bias for a whole run, so this is worked out once."""
    low, high = limits[0] - zero, limits[1] - zero
    known = _screens.get(multiplier)
    if known and known.bias is bias and (known.low, known.high, known.zero) == (low, high, zero):
        return known
    with np.errstate(all="ignore"):
        threshold = np.maximum(0.5 - half_width(multiplier, bias, max(-low, high)), -1)
    factor = np.where(threshold > 0, multiplier.real, 0)
    is_precise = high - low < 256 and _bias_error(multiplier, bias).max() < 2e-5
    _screens[multiplier] = Screen(bias, factor, threshold, low, high, zero, bool(is_precise))
    return _screens[multiplier]
