"""Quantized MUL, DIV and SQUARED_DIFFERENCE."""

from functools import partial

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.errors import Unsupported
from kernels_ref.layout.stacking import constants_spare_batch
from kernels_ref.notebook import note
from kernels_ref.numerics.fixed_point import (
    WORD16,
    WORD32,
    bit_length,
    multiply_and_shift,
    reciprocal,
)
from kernels_ref.numerics.scales import (
    DOUBLE_M32,
    PRECISION_RULES,
    Precision,
    both_precisions,
    in_float32,
)
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.elementwise.add import align_twice, common_scale
from kernels_ref.ops.elementwise.plain import plain_integers, squared_difference
from kernels_ref.pointwise import Formula, Pointwise, check_same_type
from kernels_ref.registry import QUANTIZED, Returned, kernel
from kernels_ref.rounding import (
    Multiplier,
    Rescale,
    double,
    fp32,
    shift_ties_away,
    single,
)
from kernels_ref.rules import FP32


@kernel(
    "MUL",
    types=QUANTIZED,
    rules=PRECISION_RULES
    | {
        "single_m32": "rounded once, ties upward, from a float32 multiplier (XNNPACK on Arm)",
        "fp32": FP32.summary,
    },
    stacks=constants_spare_batch,
)
def multiply(call: Call, a: Operand, b: Operand) -> Returned:
    check_same_type(a, b)
    if a.dtype is DType.INT16 and not a.is_quantized:
        return plain_integers(call, a, b)
    if a.dtype.bits > call.output.dtype.bits:
        formulas: dict[str, Formula] = {"double": _q15_product}
    else:
        formulas = both_precisions(partial(_product, double))
    if a.dtype.bits == 8:
        formulas["single_m32"] = partial(_product, single, in_float32)  # qs8-vmul's "rndnu".
        formulas["fp32"] = partial(_product, fp32, in_float32)
    return Pointwise(call, (a, b), formulas, np.multiply, call.activation, {"single_m32", "fp32"})


def _product(rule: Rescale, precision: Precision, call: Call, a: Operand, b: Operand) -> Array:
    multiplier = precision(Multiplier.between(a.scale, b.scale, call.output.scale))
    return rule(note("accumulator", a.centred() * b.centred()), multiplier) + call.output.zero


def _q15_product(call: Call, a: Operand, b: Operand) -> Array:
    """The int16 to 8-bit Mul in reference/integer_ops/mul.h reads no scale: Q0.15 to Q0.7."""
    high = note("product / 2^15, ties upward", WORD16.multiply(a.centred(), b.centred()))
    return note("/ 2^8, ties away from zero", shift_ties_away(high, 8)) + call.output.zero


@kernel(
    "DIV",
    types=QUANTIZED,
    rules={
        "double": "a product with the divisor's fixed-point reciprocal, then rounded twice",
        "double_m32": DOUBLE_M32,
    },
    stacks=constants_spare_batch,
)
def divide(call: Call, a: Operand, b: Operand) -> Pointwise:
    check_same_type(a, b)
    if (b.values == b.zero).any():
        raise Unsupported(f'the divisor "{b.tensor.name}" holds its zero point')
    return Pointwise(call, (a, b), both_precisions(_quotient), np.divide, call.activation)


def _quotient(precision: Precision, call: Call, a: Operand, b: Operand) -> Array:
    # DivElementwise in reference/div.h.
    dividend, divisor = a.centred() * np.sign(b.centred()), np.abs(b.centred())
    inverse, inverse_shift = reciprocal(divisor, 31)
    note("the divisor's reciprocal, normalized", inverse)
    headroom = note("headroom", 31 - bit_length(np.where(dividend < 0, ~dividend, dividend)))
    quotient = note("quotient, ties upward", WORD32.multiply(dividend << headroom, inverse))
    wide = float(a.scale) / (float(b.scale) * float(call.output.scale))
    narrow = a.scale / (b.scale * call.output.scale)
    m, shift = precision(Multiplier(np.asarray(wide), np.asarray(narrow))).fixed_point
    return multiply_and_shift(quotient, m, shift - inverse_shift - headroom) + call.output.zero


@kernel(
    "SQUARED_DIFFERENCE",
    types=(DType.INT8, DType.INT16),
    rules={"double": "each input and then the square rescaled in fixed point"},
    stacks=constants_spare_batch,
)
def quantized_squared_difference(call: Call, a: Operand, b: Operand) -> Pointwise:
    check_same_type(a, b)
    return Pointwise(call, (a, b), {"double": _rescaled_square}, squared_difference)


def _rescaled_square(call: Call, a: Operand, b: Operand) -> Array:
    # squared_difference.cc. Only TFLite Micro has int16, whose square leaves no headroom.
    headroom = 7 if a.dtype is DType.INT8 else 0
    scale = common_scale(a, b)
    first, second = (
        align_twice(x.centred(), Multiplier.of(float(x.scale) / scale), headroom) for x in (a, b)
    )
    difference = note("difference on the common scale", first - second)
    to_output = Multiplier.of(scale**2 / 4**headroom / float(call.output.scale))
    return double(note("accumulator", difference**2), to_output) + call.output.zero
