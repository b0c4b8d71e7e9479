"""Layers whose input and weights are both integers."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.accumulated import Accumulated
from kernels_ref.errors import InvalidOperator
from kernels_ref.linear.layer import Layer
from kernels_ref.notebook import note
from kernels_ref.rounding import BASELINE, Multiplier, shift_ties_up, single
from kernels_ref.rules import (
    DOUBLE,
    DOUBLE_UP,
    FP64,
    LAYER_RULES,
    SINGLE,
    USUAL_RULES,
    Rule,
    by_name,
    register_rule,
)


def single16(acc: Array, multiplier: Multiplier) -> Array:
    """MultiplyByQuantizedMultiplier for 64 bits (common.cc), which has no room for all of m."""
    m, shift = multiplier.fixed_point
    short = note("m in 16 bits", np.minimum(shift_ties_up(m, 16), 0x7FFF))
    bits = np.maximum(15 - note("shift", shift), 0)
    return note("/ 2^(15 − shift), ties upward", shift_ties_up(note("× m", acc * short), bits))


def single24(acc: Array, multiplier: Multiplier) -> Array:
    """xnn_qu8_requantize_rndnu: m is the significand of the float32 multiplier."""
    return single(acc, Multiplier.of(note("multiplier in float32", multiplier.real32)))


def _of_older_releases(rule: Rule) -> Rule:
    summary = f"as `{rule.name}`, with scale_x · scale_w rounded to float32 (older releases)"
    return Rule(f"{rule.name}_p32", lambda acc, m: rule(acc, m.with_float32_product), summary)


_SINGLE16 = Rule(
    "single16", single16, "as `single`, with the multiplier cut to 16 bits (64-bit accumulators)"
)
_DOUBLE32 = replace(
    DOUBLE,
    name="double32",
    summary="the usual `double`, where the baseline sums in 64 bits and is `single16`",
)
_SINGLE24 = Rule(
    "single24",
    single24,
    "as `single`, from the float32 multiplier (XNNPACK's uint8 on Arm)",
    even_clamp=True,
)
_OLDER = {rule.rescale: _of_older_releases(rule) for rule in (DOUBLE, DOUBLE_UP, SINGLE, _SINGLE16)}
_OWN = USUAL_RULES | by_name(
    *map(register_rule, (_SINGLE16, _DOUBLE32, _SINGLE24, *_OLDER.values()))
)
"""These are offered only to the layers on which LiteRT can reach them."""


def integer_layer(layer: Layer) -> Accumulated:
    call = layer.call
    multiplier, roundings = call.prepared(
        "rescaling", lambda: (_multiplier(layer), _roundings(layer))
    )
    parts = [_sums(tile) for tile in layer.tiles()]
    sums = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1, dtype=_widest(parts))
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


def _sums(layer: Layer) -> Array:
    product = layer.product
    columns = layer.weights.cached(
        layer.call, lambda: product.exact_columns(layer.centred_weights(), *layer.input_range)
    )
    return product.sums(layer.x.values, columns, layer.x.zero)


def _widest(sums: list[Array]) -> np.dtype[np.generic]:
    """NumPy would join int64 and floats as float64, which cannot hold every such integer."""
    return max((part.dtype for part in sums), key=lambda dtype: (dtype.kind == "i", dtype.itemsize))


def _multiplier(layer: Layer) -> Multiplier:
    return Multiplier.between(layer.x.scale, layer.weight_scales, layer.call.output.scale)


def _roundings(layer: Layer) -> Mapping[str, Rule]:
    rules = _rules_for_types(layer)
    is_matrix = layer.call.code in ("FULLY_CONNECTED", "BATCH_MATMUL")
    if layer.weight_scales.size == 1 and (is_matrix or layer.x.dtype is DType.UINT8):
        # These take their multiplier from GetQuantizedConvolutionMultipler (kernel_util.cc),
        # where older releases, such as 2.14, round the product of the two scales to float32.
        functions = [rule.rescale for rule in rules.values()]
        rules = rules | by_name(*(older for f, older in _OLDER.items() if f in functions))
    return rules | {name: rule for name, rule in LAYER_RULES.items() if name not in _OWN}


def _rules_for_types(layer: Layer) -> dict[str, Rule]:
    if layer.x.dtype is DType.UINT8:
        return USUAL_RULES | by_name(_SINGLE24)
    if accumulator_bits(layer) == 32:
        # TFLite Micro goes by the bias alone, and without one it sums int16 in 64 bits.
        may_be_wide = layer.x.dtype is DType.INT16 and layer.bias is None
        return USUAL_RULES | by_name(_SINGLE16) if may_be_wide else USUAL_RULES
    # The reference kernels have no doubly rounded form for 64 bits, so the baseline is single16.
    wide = by_name(replace(_SINGLE16, name=BASELINE), _SINGLE16, FP64)
    if layer.bias is not None or layer.call.code == "BATCH_MATMUL":
        return wide
    # Without a bias to settle it, the builtin FULLY_CONNECTED and older releases take 32 bits.
    return USUAL_RULES | wide | by_name(_DOUBLE32)
