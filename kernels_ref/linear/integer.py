"""Layers whose input, weights and output are all quantized."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.accumulated import Accumulated
from kernels_ref.errors import InvalidOperator
from kernels_ref.linear.layer import Layer
from kernels_ref.notebook import note
from kernels_ref.rounding import BASELINE, RULES, Multiplier, Rule, fp64, shift_ties_up


def integer_layer(layer: Layer) -> Accumulated:
    x, call = layer.x, layer.call
    multiplier = call.prepared("multiplier", lambda: _multiplier(layer))
    low, high = (limit - x.zero for limit in x.dtype.limits)
    columns = layer.integer_columns(low, high)
    # Padding after centring makes the border a real zero.
    sums = layer.product.sums(x.centred(columns.dtype), columns)
    return Accumulated(
        call.output, sums, multiplier, _bias(layer), call.activation, _roundings(layer), layer.feeds
    )


def _bias(layer: Layer) -> Array | None:
    bias = layer.bias
    if bias is None:
        return None
    if bias.dtype not in (DType.INT32, DType.INT64):
        raise InvalidOperator(
            f'the bias "{bias.tensor.name}" is {bias.dtype}, but it is added to an integer '
            "accumulator; make it INT32, or INT64 for an INT16 input"
        )
    return bias.prepared("flat", lambda: bias.values.astype(np.int64).reshape(-1))


@dataclass(frozen=True, eq=False)
class _RoundedProduct(Multiplier):
    """A multiplier whose fixed-point form starts from scale_x · scale_w rounded to float32."""

    rounded: Multiplier

    @cached_property
    def fixed(self) -> tuple[Array, Array]:
        return self.rounded.fixed


def _multiplier(layer: Layer) -> Multiplier:
    x, w, y = layer.x.scale, layer.weight_scales, layer.call.output.scale
    multiplier = Multiplier.between(x, w, y)
    is_matrix = layer.call.code in ("FULLY_CONNECTED", "BATCH_MATMUL")
    if w.size == 1 and (is_matrix or layer.x.dtype is DType.UINT8):
        # GetQuantizedConvolutionMultipler in kernel_util.cc.
        rounded = Multiplier.between(x * w, 1, y)
        return _RoundedProduct(multiplier.real, multiplier.real32, rounded)
    return multiplier


def single16(acc: Array, multiplier: Multiplier) -> Array:
    """MultiplyByQuantizedMultiplier for 64 bits (common.cc), which has no room for all of m."""
    m, shift = multiplier.fixed
    short = note("m in 16 bits", np.minimum(shift_ties_up(m, 16), 0x7FFF))
    product = note("× m", acc * short)
    bits = np.maximum(15 - note("shift", shift), 0)
    return note("/ 2^(15 − shift), ties upward", shift_ties_up(product, bits))


def _roundings(layer: Layer) -> Mapping[str, Rule]:
    if layer.x.dtype is not DType.INT16:
        return RULES
    if layer.bias is not None and layer.bias.dtype is DType.INT64:
        return {BASELINE: single16, "fp64": fp64}
    return {**RULES, "single16": single16}
