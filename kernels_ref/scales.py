"""Ways of holding a ratio of scales that several elementwise operators share."""

import math
from typing import SupportsFloat

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.notebook import note
from kernels_ref.rounding import Multiplier, Rule, shift_ties_up, to_integer

DOUBLE_M32 = "fixed point, rounded twice, from a multiplier worked out in float32"
DOUBLE_M64 = "the same, from a multiplier worked out in float64 (TFLite Micro)"
SINGLE_Q8 = "a multiplier with 8 fraction bits, rounded once; ties upward (XNNPACK)"


def power_of_two(scale: SupportsFloat) -> int | None:
    """n if the scale is 2^n, as loosely as LiteRT's CheckedLog2 takes it."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def from_float32(rule: Rule) -> Rule:
    """The same rule, where the multiplier was worked out in float32."""
    return lambda acc, multiplier: rule(acc, Multiplier.of(multiplier.real32))


def single_q8(acc: Array, multiplier: Multiplier) -> Array:
    """XNNPACK's qs8-vcvt and qs8-vlrelu keep only 8 fraction bits of the multiplier."""
    m = note("multiplier · 256, ties to even", to_integer(np.rint(multiplier.real32 * 256)))
    return note("× that / 256, ties upward", shift_ties_up(acc * m, 8))
