"""The five ways to turn `accumulator · multiplier` into an integer, in their plain forms.

These are the definitions; docs/reference/arithmetic.md derives them. Integers are int64 arrays.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from flatbuf.dtype import Array
from kernels_ref.notebook import note

BASELINE = "double"
"""The rule that `exact` refers to. Every result has it."""


@dataclass(frozen=True, eq=False)
class Multiplier:
    """A real factor, one per tensor or one per channel, in the forms that runtimes hold it in."""

    real: Array
    real32: Array
    """The factor when every step of computing it is rounded to float32."""
    real_p32: Array | None = field(default=None, kw_only=True)
    """The factor when only the product of the first two scales is."""

    @classmethod
    def of(cls, real: ArrayLike) -> Self:
        return cls(np.asarray(real, np.float64), np.asarray(real, np.float32))

    @classmethod
    def between(cls, scale_x: ArrayLike, scale_w: ArrayLike, scale_y: ArrayLike) -> Self:
        """scale_x · scale_w / scale_y, from stored float32 scales."""
        x, w, y = (np.asarray(scale, np.float32) for scale in (scale_x, scale_w, scale_y))
        real, real_p32 = x.astype(np.float64) * w / y, (x * w).astype(np.float64) / y
        return cls(np.asarray(real), np.asarray(x * w / y), real_p32=np.asarray(real_p32))

    @cached_property
    def fixed_point(self) -> tuple[Array, Array]:
        """(m, shift) with real ≈ m · 2^(shift − 31) and m in [2^30, 2^31); (0, 0) on underflow."""
        fraction, exponent = np.frexp(self.real)
        m = round_half_away(fraction * 2.0**31).astype(np.int64)
        carry = m == 1 << 31
        m, shift = np.where(carry, 1 << 30, m), exponent.astype(np.int64) + carry
        return np.where(shift < -31, 0, m), np.where(shift < -31, 0, shift)

    @property
    def fixed(self) -> Array:
        """The factor's 31 leading bits, as an integer."""
        return self.fixed_point[0]

    @property
    def right_shift(self) -> Array:
        """real ≈ fixed / 2^right_shift."""
        return np.asarray(np.maximum(31 - self.fixed_point[1], 0))

    @cached_property
    def with_float32_product(self) -> "Multiplier":
        return self if self.real_p32 is None else Multiplier(self.real_p32, self.real32)

    def at(self, channels: Array) -> "Multiplier":
        """One entry for each of the given channels."""
        if self.real.size == 1:
            return self
        return _Selection(self.real[channels], self.real32[channels], self, channels)


@dataclass(frozen=True, eq=False)
class _Selection(Multiplier):
    whole: Multiplier
    channels: Array

    @cached_property
    def fixed_point(self) -> tuple[Array, Array]:
        m, shift = self.whole.fixed_point
        return m[self.channels], shift[self.channels]


Rescale = Callable[[Array, Multiplier], Array]


def clamp(x: Array, low: float, high: float) -> Array:
    """`np.clip`, without its costly checks of Python integers."""
    return np.asarray(np.minimum(np.maximum(x, low), high))


def round_half_away(x: Array) -> Array:
    """C's `round`. Adding 0.5 and truncating would be wrong just under a tie."""
    whole = np.trunc(x)
    rounded: Array = whole + np.copysign(np.abs(x - whole) >= 0.5, x).astype(whole.dtype)
    return rounded


def to_integer(rounded: Array) -> Array:
    """Whole floats as int64, saturating far outside any output type."""
    return np.clip(rounded, -(2.0**62), 2.0**62).astype(np.int64)


def shift_ties_up(x: Array, bits: Array | int) -> Array:
    """x / 2^bits to the nearest integer, ties upward."""
    return (x + ((np.int64(1) << bits) >> 1)) >> bits


def shift_ties_away(x: Array, bits: Array | int) -> Array:
    """x / 2^bits to the nearest integer, ties away from zero: gemmlowp's RoundingDivideByPOT."""
    return shift_ties_up(x - ((x < 0) & (bits > 0)), bits)


def divide(x: Array, divisor: Array | int, mode: str) -> Array:
    """x / divisor as an integer, for a positive divisor.

    `mode` is "floor" or "zero", or for the nearest, where ties go: "up", "away" or "even".
    """
    if mode == "floor":
        return np.asarray(x // divisor)
    if mode == "zero":
        return np.asarray((x + (x < 0) * (divisor - 1)) // divisor)
    below = x // divisor
    excess = 2 * (x - below * divisor) - divisor
    tie_rises = {"up": True, "away": x > 0, "even": below % 2 == 1}[mode]
    return np.asarray(below + ((excess > 0) | ((excess == 0) & tie_rises)))


def high_multiply(x: Array, m: Array | int) -> Array:
    """x · m / 2^31, ties upward: gemmlowp's SaturatingRoundingDoublingHighMul."""
    high: Array = np.minimum(shift_ties_up(x * m, 31), (1 << 31) - 1)
    return high


def _first_rounding(acc: Array, multiplier: Multiplier) -> tuple[Array, Array]:
    m, shift = multiplier.fixed_point
    note("m", m)
    note("shift", shift)
    # Saturating here keeps the product in int64. A runtime that wraps instead has a fault.
    widened = clamp(acc << clamp(shift, 0, 31), -(1 << 31), (1 << 31) - 1)
    return note("× m / 2^31, ties upward", high_multiply(widened, m)), np.maximum(-shift, 0)


def double(acc: Array, multiplier: Multiplier) -> Array:
    high, bits = _first_rounding(acc, multiplier)
    return note("/ 2^−shift, ties away from zero", shift_ties_away(high, bits))


def double_up(acc: Array, multiplier: Multiplier) -> Array:
    high, bits = _first_rounding(acc, multiplier)
    return note("/ 2^−shift, ties upward", shift_ties_up(high, bits))


def single(acc: Array, multiplier: Multiplier) -> Array:
    m, shift = multiplier.fixed_point
    product = note("× m", acc * m)
    return note("/ 2^(31 − shift), ties upward", shift_ties_up(product, np.maximum(31 - shift, 0)))


def fp32(acc: Array, multiplier: Multiplier) -> Array:
    factor = note("multiplier in float32", multiplier.real32)
    product = note("product in float32", acc.astype(np.float32) * factor)
    return note("rounded, ties to even", to_integer(np.rint(product)))


def fp64(acc: Array, multiplier: Multiplier) -> Array:
    product = note("product in float64", acc * multiplier.real)
    return note("rounded, ties away from zero", to_integer(round_half_away(product)))
