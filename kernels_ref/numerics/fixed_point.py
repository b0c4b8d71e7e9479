"""gemmlowp's fixed-point functions (fixedpoint/fixedpoint.h), for 16-bit and 32-bit words.

A number is its raw integer, held in int64. Qm has m integer bits, so in a word of `bits` bits
the raw value stands for raw / 2^(bits − 1 − m).
"""

import math
from dataclasses import dataclass

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.notebook import note
from kernels_ref.rounding import shift_ties_away, shift_ties_up


@dataclass(frozen=True)
class Word:
    bits: int

    @property
    def largest(self) -> int:
        """The highest raw value, which also has to stand for 1 in Q0."""
        return (1 << self.bits - 1) - 1

    def saturate(self, x: Array) -> Array:
        return np.asarray(np.clip(x, -self.largest - 1, self.largest))

    def multiply(self, a: Array, b: Array | int) -> Array:
        """Qm · Qn in Q(m + n), ties upward."""
        return np.asarray(np.minimum(shift_ties_up(a * b, self.bits - 1), self.largest))

    def constant(self, real: float, integer_bits: int = 0) -> int:
        """Constants are rounded to 32 bits first, whatever the word."""
        wide = round(real * 2 ** (31 - integer_bits))
        return int(shift_ties_away(np.asarray(wide), 32 - self.bits))

    def exp(self, x: Array, integer_bits: int) -> Array:
        """e^x in Q0, for x ≤ 0: a series on x mod 1/4, times a factor for each higher bit."""
        fraction_bits = self.bits - 1 - integer_bits
        quarter = 1 << fraction_bits - 2
        near_zero = (x & quarter - 1) - quarter
        result = self._exp_near_zero(self.saturate(near_zero << integer_bits))
        quarters = near_zero - x
        for power in range(-2, min(integer_bits, 5)):
            scaled = self.multiply(result, self.constant(math.exp(-(2.0**power))))
            result = np.where(quarters & 1 << fraction_bits + power, scaled, result)
        result = np.where(x < -(32 << fraction_bits), 0, result)
        return np.where(x == 0, self.largest, result)

    def one_over_one_plus(self, x: Array) -> Array:
        """1 / (1 + x) in Q0, for x in [0, 1) in Q0."""
        return self.saturate(self._two_over_one_plus(x) << 1)

    def logistic(self, x: Array, integer_bits: int) -> Array:
        """1 / (1 + e^−x) in Q0."""
        upper = self.one_over_one_plus(self.exp(-np.abs(x), integer_bits))
        return np.select([x > 0, x < 0], [upper, self.largest - upper], self.constant(0.5))

    def tanh(self, x: Array, integer_bits: int) -> Array:
        """2 / (1 + e^−2|x|) − 1 in Q0, with the sign of x. One more integer bit doubles x."""
        quotient = self._two_over_one_plus(self.exp(-np.abs(x), integer_bits + 1))
        return np.asarray(np.sign(x) * self.saturate(quotient - self.constant(1, 2) << 2))

    def _exp_near_zero(self, x: Array) -> Array:
        """e^x for x in [−1/4, 0), by four terms of the Taylor series around −1/8."""
        t = x + self.constant(1 / 8)
        t2 = self.multiply(t, t)
        t3, t4 = self.multiply(t2, t), self.multiply(t2, t2)
        thirds = self.multiply(shift_ties_away(t4, 2) + t3, self.constant(1 / 3))
        centre = self.constant(math.exp(-1 / 8))
        return self.saturate(centre + self.multiply(t + shift_ties_away(thirds + t2, 1), centre))

    def _two_over_one_plus(self, x: Array) -> Array:
        """2 / (1 + x) in Q2, by three steps of Newton and Raphson's division."""
        half = shift_ties_up(x + self.largest, 1)
        guess = self.constant(48 / 17, 2) + self.multiply(half, self.constant(-32 / 17, 2))
        for _ in range(3):
            error = self.constant(1, 2) - self.multiply(half, guess)
            guess = guess + self.saturate(self.multiply(guess, error) << 2)
        return guess


WORD16 = Word(16)
WORD32 = Word(32)


def bit_length(x: Array) -> Array:
    """As `int.bit_length`, for 0 ≤ x < 2^53."""
    return np.asarray(np.frexp(x)[1], np.int64)


def reciprocal(x: Array, integer_bits: int) -> tuple[Array, Array]:
    """(r, n) with 1 / x = r / 2^n and r in Q0, for x > 0. LiteRT's GetReciprocal."""
    length = bit_length(x)
    mantissa = (x << 32) >> length
    return WORD32.one_over_one_plus(mantissa - (1 << 31)), integer_bits - 32 + length


def inverse_sqrt(x: Array) -> tuple[Array, Array]:
    """(m, shift) with 1 / √x ≈ m · 2^(shift − 31), for a whole x. 0 is taken for 1.

    LiteRT's GetInvSqrtQuantizedMultiplierExp: five Newton steps in Q3 from a guess of 1.
    """
    multiply, saturate = WORD32.multiply, WORD32.saturate
    pairs = (29 - bit_length(x)) >> 1  # Scaling by 4^pairs brings x into [2^27, 2^29).
    normal = x << 2 * np.maximum(pairs, 0) >> 2 * np.maximum(-pairs, 0)
    half = shift_ties_away(normal >> 1, 1)
    guess = np.full_like(x, 1 << 28)
    for _ in range(5):
        cube = saturate(multiply(multiply(guess, guess), guess) << 6)
        guess = saturate(multiply(guess, 3 << 27) - multiply(half, cube) << 3)
    shift = pairs - 11
    m = multiply(guess, WORD32.constant(math.sqrt(0.5))) << np.maximum(shift, 0)
    return np.where(x > 1, m, WORD32.largest), np.where(x > 1, np.minimum(shift, 0), 0)


def multiply_and_shift(x: Array, m: Array, shift: Array) -> Array:
    """The rule `double` for a multiplier that was computed in fixed point, and not normalized."""
    high = WORD32.multiply(WORD32.saturate(x << np.clip(shift, 0, 31)), note("m", m))
    note("shift", shift)
    note("× m / 2^31, ties upward", high)
    return note("/ 2^−shift, ties away from zero", shift_ties_away(high, np.clip(-shift, 0, 62)))


def logarithm(x: Array, integer_bits: int) -> Array:
    """ln x in Q5, for x ≥ 1. LiteRT's log_x_for_x_greater_than_or_equal_to_1.

    x is split into 2^n · r, for n a multiple of 1/2, and ln r is a rational function of r.
    """
    multiply, saturate, constant = WORD32.multiply, WORD32.saturate, WORD32.constant
    root_half, root4 = constant(math.sqrt(0.5)), 2**0.25
    whole, half = (31 - bit_length(z) for z in (x, multiply(x, root_half)))
    r = np.minimum(
        saturate(multiply(x << whole, root_half) << 1), saturate(x << np.maximum(half, 0))
    )
    quarters = np.maximum(4 * (integer_bits - whole) - 3, 4 * (integer_bits - half) - 1)
    p, q = shift_ties_up(r + constant(1 / root4), 1), 2 * (r - constant(1 / root4))
    q2 = multiply(q, q)
    numerator = multiply(q, r) + multiply(multiply(q, q2), constant(11 / 240 * root4))
    series = constant(2 / root4 - root4) + q + multiply(q2, constant(root4 / 20))
    inverse = WORD32.one_over_one_plus(multiply(p, series) + multiply(q, constant(root4 / 4)))
    in_q6 = multiply(quarters << 23, constant(math.log(2)))
    return saturate(in_q6 + multiply(shift_ties_away(numerator, 6), inverse) << 1)
