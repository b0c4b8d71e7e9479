"""Layers whose input and weights are both integers."""

from collections.abc import Mapping

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.accumulated import Accumulated
from kernels_ref.errors import InvalidOperator
from kernels_ref.linear.layer import Layer
from kernels_ref.notebook import note
from kernels_ref.rounding import (
    BASELINE,
    RULE_SUMMARIES,
    RULES,
    Multiplier,
    Rule,
    double,
    double_up,
    fp64,
    shift_ties_up,
    single,
)


def single16(acc: Array, multiplier: Multiplier) -> Array:
    """MultiplyByQuantizedMultiplier for 64 bits (common.cc), which has no room for all of m."""
    m, shift = multiplier.fixed
    short = note("m in 16 bits", np.minimum(shift_ties_up(m, 16), 0x7FFF))
    bits = np.maximum(15 - note("shift", shift), 0)
    return note("/ 2^(15 − shift), ties upward", shift_ties_up(note("× m", acc * short), bits))


def single24(acc: Array, multiplier: Multiplier) -> Array:
    """xnn_qu8_requantize_rndnu: m is the significand of the float32 multiplier."""
    return single(acc, Multiplier.of(note("multiplier in float32", multiplier.real32)))


_P32 = {"double": double, "double_up": double_up, "single": single, "single16": single16}

INTEGER_RULES = {
    **RULE_SUMMARIES,
    "single16": "as `single`, with the multiplier cut to 16 bits (64-bit accumulators)",
    "double32": "the usual `double`, where the baseline sums in 64 bits and is `single16`",
    "single24": "as `single`, from the float32 multiplier (XNNPACK's uint8 on Arm)",
    **{
        f"{name}_p32": f"as `{name}`, with scale_x · scale_w rounded to float32 (older releases)"
        for name in _P32
    },
}


def integer_layer(layer: Layer) -> Accumulated:
    call = layer.call
    multiplier, roundings = call.prepared(
        "rescaling", lambda: (_multiplier(layer), _roundings(layer))
    )
    columns = layer.weights.prepared(call, lambda: _columns(layer))
    sums = layer.product.sums(layer.x.values, columns, layer.x.zero)
    bias = integer_bias(layer)
    return Accumulated(call.output, sums, multiplier, bias, call.activation, roundings, layer.feeds)


def raw_sums(layer: Layer) -> Array:
    """The product of the stored values, without zero points or scales: an int32 output."""
    columns = layer.product.exact_columns(layer.weights.values, *layer.x.dtype.limits)
    return layer.product.sums(layer.x.values, columns)


def integer_bias(layer: Layer) -> Array | None:
    bias = layer.bias
    if bias is None:
        return None
    if not bias.dtype.is_integer or bias.dtype.bits < 16:
        raise InvalidOperator(
            f'the bias "{bias.tensor.name}" is {bias.dtype}, but it is added to an integer '
            "accumulator; make it INT32, or INT64 for an INT16 input"
        )
    return bias.prepared("flat", lambda: bias.values.astype(np.int64).reshape(-1))


def accumulator_bits(layer: Layer) -> int:
    """A 16-bit input is summed in 64 bits, unless the bias's type, real or declared, says 32."""
    if layer.x.dtype is not DType.INT16:
        return 32
    bias = layer.bias.dtype.name if layer.bias else layer.call.options.get("quantized_bias_type")
    return 32 if bias == "INT32" and layer.weights.dtype.bits <= 8 else 64


def _columns(layer: Layer) -> Array:
    return layer.product.exact_columns(layer.centred_weights(), *layer.input_range)


def _multiplier(layer: Layer) -> Multiplier:
    return Multiplier.between(layer.x.scale, layer.weight_scales, layer.call.output.scale)


def _roundings(layer: Layer) -> Mapping[str, Rule]:
    rules, x, w = _rules_for_types(layer), layer.x, layer.weight_scales
    is_matrix = layer.call.code in ("FULLY_CONNECTED", "BATCH_MATMUL")
    if w.size > 1 or not (is_matrix or x.dtype is DType.UINT8):
        return rules
    # These layers take their multiplier from GetQuantizedConvolutionMultipler (kernel_util.cc),
    # where older releases, such as 2.14, round the product of the two scales to float32.
    rounded = Multiplier.between(x.scale * w, 1, layer.call.output.scale)
    older = {
        f"{name}_p32": _with(rule, rounded) for name, rule in _P32.items() if rule in rules.values()
    }
    return {**rules, **older}


def _rules_for_types(layer: Layer) -> Mapping[str, Rule]:
    if layer.x.dtype is DType.UINT8:
        return {**RULES, "single24": single24}
    if accumulator_bits(layer) == 32:
        return RULES
    # The reference kernels have no doubly rounded form for 64 bits, so the baseline is single16.
    wide = {BASELINE: single16, "single16": single16, "fp64": fp64}
    if layer.bias is not None or layer.call.code == "BATCH_MATMUL":
        return wide
    # Without a bias to settle it, the builtin FULLY_CONNECTED and older releases take 32 bits.
    return {**RULES, **wide, "double32": double}


def _with(rule: Rule, multiplier: Multiplier) -> Rule:
    return lambda acc, _: rule(acc, multiplier)
