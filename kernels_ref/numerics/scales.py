"""Ways of holding a ratio of scales that several elementwise operators share."""

import math
from collections.abc import Callable
from functools import partial
from typing import SupportsFloat

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.notebook import note
from kernels_ref.pointwise import Formula
from kernels_ref.rounding import Multiplier, shift_ties_up, to_integer
from kernels_ref.rules import DOUBLE

Precision = Callable[[Multiplier], Multiplier]
"""Chooses the float type in which the scales were combined, before the fixed-point form."""

DOUBLE_M32 = "as `double`, from a multiplier worked out in float32 (older LiteRT releases)"
PRECISION_RULES = {"double": DOUBLE.summary, "double_m32": DOUBLE_M32}
SINGLE_Q8 = "a multiplier with 8 fraction bits, rounded once; ties upward (XNNPACK)"


def in_float64(multiplier: Multiplier) -> Multiplier:
    return multiplier


def in_float32(multiplier: Multiplier) -> Multiplier:
    return Multiplier.of(multiplier.real32)


def both_precisions(formula: Callable[..., Array]) -> dict[str, Formula]:
    """`PRECISION_RULES` for a `formula(precision, call, *operands)`."""
    return {"double": partial(formula, in_float64), "double_m32": partial(formula, in_float32)}


def power_of_two(scale: SupportsFloat) -> int | None:
    """n if the scale is 2^n, as loosely as LiteRT's CheckedLog2 takes it."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def single_q8(acc: Array, multiplier: Multiplier) -> Array:
    """XNNPACK's qs8-vcvt and qs8-vlrelu keep only 8 fraction bits of the multiplier."""
    m = note("multiplier · 256, ties to even", to_integer(np.rint(multiplier.real32 * 256)))
    return note("× that / 256, ties upward", shift_ties_up(acc * m, 8))
