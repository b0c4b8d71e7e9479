"""The piecewise linear activations: the RELU family, LEAKY_RELU, PRELU and ABS."""

from functools import partial

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.float_bounds import rounding_bound
from kernels_ref.notebook import note
from kernels_ref.operand import Call, Operand
from kernels_ref.pointwise import Formula, Pointwise, broadcast_shape, constants_spare_batch
from kernels_ref.registry import FLOAT, QUANTIZED, Returned, kernel
from kernels_ref.results import Bounded
from kernels_ref.rounding import Multiplier, Rule, double
from kernels_ref.scales import DOUBLE_M32, DOUBLE_M64, SINGLE_Q8, from_float32, single_q8

_RELUS = ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")


@kernel(*_RELUS, types=FLOAT, stacks=True)
def float_relu(call: Call, x: Operand) -> Bounded:
    return Bounded.of(call.output, x.real(), rounding_bound(x.values, 0), call.code)


@kernel(*_RELUS, types=QUANTIZED, rules={"double": DOUBLE_M32}, stacks=True)
def relu(call: Call, x: Operand) -> Pointwise:
    def rescaled(call: Call, x: Operand) -> Array:
        return _to_output(call, x, x.centred())

    return Pointwise(call, (x,), {"double": rescaled}, np.positive, call.code)


@kernel("ABS", types=(DType.INT8, DType.INT16), rules={"double": DOUBLE_M32}, stacks=True)
def absolute(call: Call, x: Operand) -> Returned:
    def rescaled(call: Call, x: Operand) -> Array:
        return _to_output(call, x, np.abs(x.centred()))

    if not x.is_quantized:
        return np.asarray(np.abs(x.values))
    return Pointwise(call, (x,), {"double": rescaled}, np.abs)


def _to_output(call: Call, x: Operand, steps: Array) -> Array:
    multiplier = Multiplier.of(x.scale / call.output.scale)
    return double(note("accumulator", steps), multiplier) + call.output.zero


def _leaky(x: Array, slope: Array | float) -> Array:
    return np.where(x >= 0, x, x * slope)


@kernel("LEAKY_RELU", "PRELU", types=FLOAT, stacks=constants_spare_batch)
def float_leaky_relu(call: Call, x: Operand, alpha: Operand | None = None) -> Bounded:
    if alpha is not None:
        broadcast_shape(x, alpha)
    value = _leaky(x.real(), call.options["alpha"] if alpha is None else alpha.real())
    return Bounded.of(call.output, value, rounding_bound(value))


@kernel(
    "LEAKY_RELU",
    types=QUANTIZED,
    rules={
        "double": DOUBLE_M32,
        "double_signed": "the same, with a negative alpha's sign applied before the rounding",
        "single_q8": SINGLE_Q8,
    },
    stacks=True,
)
def leaky_relu(call: Call, x: Operand) -> Pointwise:
    alpha = np.float32(call.options["alpha"])
    above, below = x.scale / call.output.scale, x.scale * alpha / call.output.scale

    def two_slopes(rule: Rule, below: np.float32, sign: int = 1) -> Formula:
        def formula(call: Call, x: Operand) -> Array:
            centred = note("accumulator", x.centred())
            rescaled = rule(centred, Multiplier.of(np.where(centred >= 0, above, below)))
            return np.where(centred >= 0, rescaled, sign * rescaled) + call.output.zero

        return formula

    # QuantizeLeakyRelu in reference/leaky_relu.h, and in optimized/integer_ops/leaky_relu.h.
    formulas = {"double": two_slopes(double, abs(below), -1 if alpha < 0 else 1)}
    if alpha < 0:
        formulas["double_signed"] = two_slopes(double, below)
    if x.dtype.bits == 8:
        formulas["single_q8"] = two_slopes(single_q8, above * alpha)
    return Pointwise(call, (x,), formulas, lambda real: _leaky(real, float(alpha)))


@kernel(
    "PRELU",
    types=QUANTIZED,
    rules={"double": DOUBLE_M32, "double_m64": DOUBLE_M64},
    stacks=constants_spare_batch,
)
def prelu(call: Call, x: Operand, alpha: Operand) -> Pointwise:
    formulas = {
        "double": partial(_prelu, from_float32(double)),
        "double_m64": partial(_prelu, double),
    }
    return Pointwise(call, (x, alpha), formulas, _leaky)


def _prelu(rule: Rule, call: Call, x: Operand, alpha: Operand) -> Array:
    # reference/prelu.h.
    centred = x.centred()
    slope_scale = np.where(centred >= 0, 1, alpha.scale)
    multiplier = Multiplier.between(x.scale, slope_scale, call.output.scale)
    accumulator = note("accumulator", _leaky(centred, alpha.centred()))
    return rule(accumulator, multiplier) + call.output.zero
