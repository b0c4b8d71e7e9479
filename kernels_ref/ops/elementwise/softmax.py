"""Quantized SOFTMAX and LOG_SOFTMAX along the last axis."""

from collections.abc import Mapping
from functools import cache, partial

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.layout.stacking import has_rows
from kernels_ref.notebook import note
from kernels_ref.numerics.fixed_point import WORD32, bit_length, logarithm, reciprocal
from kernels_ref.numerics.libm import EXACT, FUSED, Libm
from kernels_ref.numerics.scales import DOUBLE_M32, Precision, both_precisions, in_float64
from kernels_ref.numerics.tables import int16_table, interpolate
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.elementwise.rows import real_log_softmax, row_of
from kernels_ref.pointwise import Formula
from kernels_ref.registry import INT8S, kernel
from kernels_ref.results import Variants
from kernels_ref.rounding import (
    Multiplier,
    double,
    round_half_away,
    shift_ties_away,
    shift_ties_up,
    to_integer,
)

# The reference kernels hold a distance from the row's maximum in Q5, and a row's sum in Q12.
_DISTANCE_BITS, _SUM_BITS = 5, 12
_EVERY_DISTANCE = np.arange(256)


@kernel(
    "SOFTMAX",
    types=INT8S,
    rules={
        "double": "gemmlowp's fixed-point exponential and reciprocal",
        "fp32": "a float32 table of exponentials, summed in order; ties away from zero",
        "table16": "a 16-bit table of exponentials, rescaled in fixed point (aarch64)",
    },
    stacks=has_rows,
)
def softmax(call: Call, x: Operand) -> Variants:
    formulas = {"double": _fixed_softmax, "fp32": _float_softmax, "table16": _table16_softmax}
    return _variants(call, x, formulas)


@kernel(
    "SOFTMAX",
    types=(DType.INT16,),
    rules={
        "double": "interpolated tables of e^x and 1 / (1 + x), built in float64",
        "double_m32": DOUBLE_M32,
        "fp32": "the tables built in float32 (TFLite Micro)",
    },
    stacks=has_rows,
)
def softmax_int16(call: Call, x: Operand) -> Variants:
    formulas = both_precisions(partial(_interpolated_softmax, DType.FLOAT64))
    formulas["fp32"] = partial(_interpolated_softmax, DType.FLOAT32, in_float64)
    return _variants(call, x, formulas)


@kernel(
    "LOG_SOFTMAX",
    types=INT8S,
    rules={
        "double": "gemmlowp's fixed-point exponential, and a fixed-point logarithm",
        "fp32": "a float32 table of exponentials, summed in order; ties to even",
        "fp32_fma": "`fp32` with each product and sum rounded together (on Arm)",
    },
    stacks=has_rows,
)
def log_softmax(call: Call, x: Operand) -> Variants:
    formulas: dict[str, Formula] = {
        "double": _fixed_log_softmax,
        "fp32": partial(_float_log_softmax, EXACT),
        "fp32_fma": partial(_float_log_softmax, FUSED),
    }
    return _variants(call, x, formulas)


def _variants(call: Call, x: Operand, formulas: Mapping[str, Formula]) -> Variants:
    def real() -> Array:
        logs = real_log_softmax(x.real() * float(_beta(call)))
        return np.exp(logs) if call.code == "SOFTMAX" else logs

    variants = {rule: partial(formula, call, x) for rule, formula in formulas.items()}
    return Variants(call.output, variants, real, feeds=row_of(x))


def _beta(call: Call) -> np.float32:
    return np.float32(call.options.get("beta", 1))


def _largest(x: Operand) -> Array:
    return np.asarray(x.values.max(-1, keepdims=True, initial=x.dtype.limits[0]), np.int64)


def _distances(x: Operand) -> Array:
    return note("steps below the row's maximum", _largest(x) - x.values)


def _to_q5(call: Call, x: Operand) -> tuple[Multiplier, int]:
    """From steps to Q5, and the largest distance that fits. PreprocessSoftmaxScaling."""
    factor = float(_beta(call)) * float(x.scale) * 2 ** (31 - _DISTANCE_BITS)
    multiplier = Multiplier.of(min(factor, WORD32.largest))
    return multiplier, int(np.ldexp(31, 31 - _DISTANCE_BITS - int(multiplier.fixed_point[1])))


def _fixed_exponentials(call: Call, x: Operand) -> tuple[Array, Array]:
    """Each e^−distance in Q0, and each row's sum in Q12."""

    def table() -> Array:
        multiplier, radius = _to_q5(call, x)
        exponentials = WORD32.exp(double(-_EVERY_DISTANCE, multiplier), _DISTANCE_BITS)
        return np.where(radius >= _EVERY_DISTANCE, exponentials, 0)

    exponentials = note("exponential in Q0", call.prepared("exponentials", table)[_distances(x)])
    sums = shift_ties_away(exponentials, _SUM_BITS).sum(-1, keepdims=True)
    return exponentials, note("the row's sum in Q12", sums)


def _fixed_softmax(call: Call, x: Operand) -> Array:
    # reference/softmax.h. It takes the output to span [0, 1), whatever scale is declared.
    exponentials, sums = _fixed_exponentials(call, x)
    inverse, shift = reciprocal(sums, _SUM_BITS)
    share = note("× the sum's reciprocal, ties upward", WORD32.multiply(exponentials, inverse))
    steps = shift_ties_away(share, shift + 31 - call.output.dtype.bits)
    return note("in steps, ties away from zero", steps) + call.output.dtype.limits[0]


def _fixed_log_softmax(call: Call, x: Operand) -> Array:
    # reference/log_softmax.h. The output is Q4, counted down from the top of its type.
    multiplier, radius = _to_q5(call, x)
    log_sum = note("its logarithm in Q5", logarithm(_fixed_exponentials(call, x)[1], _SUM_BITS))
    distances = _largest(x) - x.values
    logs = note("log-probability in Q5", double(-distances, multiplier) - log_sum)
    steps = note("in steps, ties away from zero", shift_ties_away(logs, 22))
    # Where the result would not fit Q5, it is the lowest output.
    m, shift = multiplier.fixed_point
    lowest = double(log_sum - (1 << 31), Multiplier.of(2.0 ** (31 - shift) / m))
    low, high = call.output.dtype.limits
    return np.where((distances <= radius) & (-distances > lowest), steps + high, low)


def _exponential_table(call: Call, x: Operand) -> Array:
    def table() -> Array:
        return EXACT.apply("exp", -x.scale * _beta(call) * _EVERY_DISTANCE.astype(np.float32))

    return call.prepared("float exponentials", table)


def _float_exponentials(call: Call, x: Operand) -> tuple[Array, Array]:
    exponentials = note("exponential in float32", _exponential_table(call, x)[_distances(x)])
    # cumsum adds in order, as the runtime does; sum would add pairwise.
    return exponentials, note("the row's sum in float32", exponentials.cumsum(-1)[..., -1:])


def _float_softmax(call: Call, x: Operand) -> Array:
    # Softmax in optimized/optimized_ops.h.
    exponentials, sums = _float_exponentials(call, x)
    steps = note("× 1 / (sum · scale)", exponentials * (1 / (sums * call.output.scale)))
    rounded = note("rounded, ties away from zero", to_integer(round_half_away(steps)))
    return rounded + call.output.zero


def _float_log_softmax(libm: Libm, call: Call, x: Operand) -> Array:
    # LogSoftmax in optimized/optimized_ops.h.
    log_sum = note("its logarithm", libm.apply("log", _float_exponentials(call, x)[1]))
    scale = call.output.scale
    offset = libm.multiply_add(_largest(x).astype(np.float32), x.scale, log_sum) / scale
    steps = libm.multiply_add(x.values.astype(np.float32), x.scale / scale, -offset)
    rounded = to_integer(np.rint(note("in steps", steps)))
    return note("rounded, ties to even", rounded) + call.output.zero


def _table16_softmax(call: Call, x: Operand) -> Array:
    # SoftmaxInt8LUT in optimized/optimized_ops.h.
    table = to_integer(round_half_away(_exponential_table(call, x) * np.float32(65535)))
    exponentials = note("exponential · 65535", table[_distances(x)])
    sums = note("the row's sum", exponentials.sum(-1, keepdims=True))
    multiplier = Multiplier.of(1 / (sums.astype(np.float32) * call.output.scale))
    return double(exponentials, multiplier) + call.output.zero


@cache
def _int16_tables(real: DType) -> tuple[Array, Array]:
    """e^x on [−10, 0], and 1 / (1 + x) on [0, 1], both in Q0.15."""

    def ends(width: int, first: int) -> Array:
        steps: Array = np.array([first, first + 65535], real.numpy)
        return steps * (width / 65535)

    return (
        int16_table(partial(EXACT.apply, "exp"), ends(10, -65535), ends(2, -32768)),
        int16_table(lambda x: 1 / (1 + x), ends(1, 0), ends(2, -32768)),
    )


def _interpolated_softmax(real: DType, precision: Precision, call: Call, x: Operand) -> Array:
    # SoftmaxInt16 in reference/softmax.h.
    exp_table, inverse_table = _int16_tables(real)
    per_step = precision(Multiplier.between(x.scale, _beta(call), 1)).real
    scaled = double(-_distances(x), Multiplier.of(per_step / (10 / 65535)))
    exponentials = interpolate(exp_table, np.clip(scaled + 32767, -32768, 32767))
    sums = note("the row's sum", exponentials.sum(-1, keepdims=True))
    length = bit_length(sums)
    mantissa = shift_ties_up(sums << 31 >> length, 14)
    inverse = interpolate(inverse_table, np.clip(mantissa - (3 << 15), -32768, 32767))
    share = shift_ties_up(exponentials * inverse, length - 1)
    return np.asarray(np.maximum(note("× the sum's reciprocal, ties upward", share), 0))
