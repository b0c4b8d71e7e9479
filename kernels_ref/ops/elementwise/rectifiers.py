"""The piecewise linear activations: the RELU family, LEAKY_RELU, PRELU, ABS and NEG."""

from functools import partial

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.bounds.roundoff import rounding_bound
from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.stacking import constants_spare_batch
from kernels_ref.notebook import note
from kernels_ref.numerics.scales import (
    PRECISION_RULES,
    SINGLE_Q8,
    Precision,
    both_precisions,
    in_float32,
    in_float64,
    single_q8,
)
from kernels_ref.operand import Call, Operand
from kernels_ref.pointwise import Formula, Pointwise, broadcast_shape
from kernels_ref.registry import FLOAT, QUANTIZED, Returned, kernel
from kernels_ref.results import Bounded
from kernels_ref.rounding import Multiplier, double

_RELUS = ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")


@kernel(*_RELUS, types=FLOAT, stacks=True)
def float_relu(call: Call, x: Operand) -> Bounded:
    return Bounded.of(call.output, x.real(), rounding_bound(x.values, 0), call.code)


@kernel(*_RELUS, types=QUANTIZED, rules=PRECISION_RULES, stacks=True)
def relu(call: Call, x: Operand) -> Pointwise:
    formulas = both_precisions(partial(_rescaled, np.positive))
    return Pointwise(call, (x,), formulas, np.positive, call.code)


@kernel("ABS", types=(DType.INT8, DType.INT16), rules=PRECISION_RULES, stacks=True)
def absolute(call: Call, x: Operand) -> Returned:
    if not x.is_quantized:
        return np.asarray(np.abs(x.values))
    return Pointwise(call, (x,), both_precisions(partial(_rescaled, np.abs)), np.abs)


@kernel(
    "NEG",
    types=(DType.INT8, DType.INT16),
    rules={"double": "the stored value negated, whatever the scales and zero points"},
    stacks=True,
)
def negative(call: Call, x: Operand) -> Returned:
    if not x.is_quantized:
        return np.negative(x.values)
    return Pointwise(call, (x,), {"double": lambda _, x: -x.values.astype(np.int64)}, np.negative)


def _rescaled(function: np.ufunc, precision: Precision, call: Call, x: Operand) -> Array:
    multiplier = precision(Multiplier.between(x.scale, 1, call.output.scale))
    return double(note("accumulator", function(x.centred())), multiplier) + call.output.zero


def _leaky(x: Array, slope: Array | float) -> Array:
    return np.where(x >= 0, x, x * slope)


@kernel("LEAKY_RELU", "PRELU", types=FLOAT, stacks=constants_spare_batch)
def float_leaky_relu(call: Call, x: Operand, alpha: Operand | None = None) -> Bounded:
    if alpha is None and call.code == "PRELU":
        raise InvalidOperator("it has no input for its slopes")
    if alpha is not None:
        broadcast_shape(x, alpha)
    value = _leaky(x.real(), call.options["alpha"] if alpha is None else alpha.real())
    return Bounded.of(call.output, value, rounding_bound(value))


@kernel(
    "LEAKY_RELU",
    types=QUANTIZED,
    rules=PRECISION_RULES
    | {
        "double_signed": "as `double`, with a negative alpha's sign applied before the rounding",
        "single_q8": SINGLE_Q8,
    },
    stacks=True,
)
def leaky_relu(call: Call, x: Operand) -> Pointwise:
    alpha = call.options["alpha"]
    formulas: dict[str, Formula] = {
        "double": _leaky_magnitude,
        "double_m32": partial(_leaky_signed, in_float32, alpha),
    }
    if alpha < 0:
        formulas["double_signed"] = partial(_leaky_signed, in_float64, alpha)
    if x.dtype.bits == 8:
        formulas["single_q8"] = _leaky_q8
    return Pointwise(call, (x,), formulas, lambda real: _leaky(real, alpha))


def _leaky_signed(precision: Precision, alpha: float, call: Call, x: Operand) -> Array:
    # QuantizeLeakyRelu in optimized/integer_ops/leaky_relu.h.
    return _two_slopes(precision, call, x, 1, alpha) + call.output.zero


def _leaky_magnitude(call: Call, x: Operand) -> Array:
    # QuantizeLeakyRelu in reference/leaky_relu.h.
    alpha = call.options["alpha"]
    steps = _two_slopes(in_float64, call, x, 1, abs(alpha))
    return _leaky(steps, -1 if alpha < 0 else 1) + call.output.zero


def _leaky_q8(call: Call, x: Operand) -> Array:
    # xnn_init_qs8_lrelu_scalar_params.
    centred, above = note("accumulator", x.centred()), x.scale / call.output.scale
    slopes = np.where(centred >= 0, above, above * np.float32(call.options["alpha"]))
    return single_q8(centred, Multiplier.of(slopes)) + call.output.zero


@kernel("PRELU", types=QUANTIZED, rules=PRECISION_RULES, stacks=constants_spare_batch)
def prelu(call: Call, x: Operand, alpha: Operand) -> Pointwise:
    return Pointwise(call, (x, alpha), both_precisions(_prelu), _leaky)


def _prelu(precision: Precision, call: Call, x: Operand, alpha: Operand) -> Array:
    # reference/prelu.h.
    return _two_slopes(precision, call, x, alpha.centred(), float(alpha.scale)) + call.output.zero


def _two_slopes(
    precision: Precision, call: Call, x: Operand, slope: Array | int, slope_scale: float
) -> Array:
    """x in output steps, times slope · slope_scale where it is negative."""
    centred = x.centred()
    scales = np.where(centred >= 0, 1, slope_scale)
    multiplier = precision(Multiplier.between(x.scale, scales, call.output.scale))
    return double(note("accumulator", _leaky(centred, slope)), multiplier)
