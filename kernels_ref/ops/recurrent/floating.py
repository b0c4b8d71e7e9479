"""What the recurrent operators share when their input is float: activations and weights."""

from collections.abc import Mapping

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.bounds.propagation import Terms, dot, dynamic_range_dot, monotone
from kernels_ref.bounds.roundoff import UNIT
from kernels_ref.numerics.dynamic_range import QUANTIZER_SUMMARIES, QUANTIZERS, Quantizer
from kernels_ref.numerics.reciprocal import stepped
from kernels_ref.operand import Call, Operand, activation_range
from kernels_ref.ops.elementwise.functions import FUNCTIONS
from kernels_ref.results import Estimate
from kernels_ref.rounding import BASELINE

_SYMMETRIC, _ASYMMETRIC = ("symmetric",), ("asymmetric", "asymmetric_away")

DYNAMIC_RULES = {name: QUANTIZER_SUMMARIES[name] for name in (*_SYMMETRIC, *_ASYMMETRIC)}


def quantizers(call: Call, weights: Operand) -> Mapping[str, Quantizer | None]:
    """How each rule treats what is multiplied by `weights`. With float weights it is left alone."""
    if weights.dtype.is_float:
        return {BASELINE: None}
    names = _ASYMMETRIC if call.options.get("asymmetric_quantize_inputs") else _SYMMETRIC
    return {BASELINE: QUANTIZERS[names[0]], **{name: QUANTIZERS[name] for name in names}}


def real_weights(weights: Operand) -> Array:
    def dequantized() -> Array:
        if weights.dtype is DType.UINT8:  # Early converters stored int8 weights under this type.
            return weights.values.view(np.int8) * float(weights.scale)
        return weights.real()

    return weights.prepared("real", dequantized)


def weighted(x: Estimate, weights: Operand, quantize: Quantizer | None) -> Terms:
    if quantize is None:
        return dot(x, real_weights(weights))
    return dynamic_range_dot(x, real_weights(weights), quantize)


def activated(x: Estimate, activation: str, by_step: bool = False) -> Estimate:
    if activation in ("TANH", "LOGISTIC"):
        function = FUNCTIONS[activation]  # At most 1, so its relative error is absolute too.
        exact = monotone(function.real, x, function.relative * UNIT)
        return stepped(exact, exact.value) if by_step else exact
    return clamped(x, *activation_range(activation))


def clamped(x: Estimate, low: float, high: float) -> Estimate:
    return monotone(lambda value: np.clip(value, low, high), x)
