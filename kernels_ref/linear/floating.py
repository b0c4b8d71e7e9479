"""Layers with a float input: plain float, and dynamic range, where the weights are integers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.bounds.roundoff import PROVED_TERMS, deep_sum_bound, sum_bound
from kernels_ref.errors import InvalidOperator
from kernels_ref.fast.pieces import plus_per_channel
from kernels_ref.linear.blocks import block_scales, block_size
from kernels_ref.linear.layer import Layer
from kernels_ref.notebook import is_open, note
from kernels_ref.numerics.bfloat16 import cut_to_bfloat16, from_bfloat16, to_bfloat16
from kernels_ref.numerics.dynamic_range import (
    QUANTIZER_SUMMARIES,
    QUANTIZERS,
    Axes,
    QuantizedInput,
    Quantizer,
)
from kernels_ref.results import Bounded, Estimate, LazyEstimate
from kernels_ref.rounding import BASELINE

_OF_XNNPACK = ("asymmetric_even", "asymmetric_fp32")
_TO_BFLOAT16 = {"bf16": to_bfloat16, "bf16_cut": cut_to_bfloat16}
"""XNNPACK's math_cvt_bf16_fp32, today and in TFLite 2.21."""

DYNAMIC_RULES = {
    **QUANTIZER_SUMMARIES,
    **{f"{name}_pixel": f"as `{name}`, with a range for each pixel" for name in _OF_XNNPACK},
    **{f"{name}_bf16": f"as `{name}`, with block scales in bfloat16" for name in _OF_XNNPACK},
    **{f"{name}_bf16_cut": "as its `_bf16`, but truncated (TFLite 2.21)" for name in _OF_XNNPACK},
}


@dataclass(frozen=True, eq=False)
class _Dequantized:
    columns: Array
    reach: Array
    """Σ|w| per channel, for the weights as a kernel may hold them."""

    @property
    def nbytes(self) -> int:
        return self.columns.nbytes


def float_layer(layer: Layer) -> Bounded:
    tiles, call = layer.tiles(), layer.call
    value = _joined([_float_value(tile) for tile in tiles])
    estimate = LazyEstimate(value, lambda: _float_bound(tiles, value))
    return Bounded(call.output, {BASELINE: lambda: estimate}, call.activation, layer.feeds)


def _float_value(layer: Layer) -> Array:
    product, weights = layer.product, layer.weights
    columns = weights.cached(layer.call, lambda: product.columns(weights.real()))
    value = note("Σ x · w", product.sums(layer.x.values, columns))
    return plus_per_channel(value.copy() if is_open() else value, _bias(layer))


def _float_bound(tiles: list[Layer], value: Array) -> Array:
    bias = _joined([np.broadcast_to(_bias(tile), tile.channels) for tile in tiles])
    magnitude = plus_per_channel(_joined([_magnitude(t) for t in tiles]).astype(float), abs(bias))
    # Any order of summation, with the bias as one more term. Weights that a DEQUANTIZE unpacked
    # may themselves be two roundings away from ours.
    terms = tiles[0].product.columns(tiles[0].weights.values).shape[-2] + 1
    if terms <= PROVED_TERMS:
        return sum_bound(magnitude, terms, extra=2)
    return deep_sum_bound(magnitude, np.abs(value - bias) + np.abs(bias), terms, extra=2)


def _magnitude(layer: Layer) -> Array:
    """Σ|x · w|. It only sizes a bound, so float32 is precise enough wherever it stays finite."""
    product, weights = layer.product, layer.weights
    columns = weights.cached(
        (layer.call, "sizes"), lambda: np.abs(product.columns(weights.values), dtype=np.float32)
    )
    sizes = np.abs(layer.x.values)
    magnitude = product.sums(sizes, columns)
    if not np.isfinite(magnitude.max(initial=0)):
        return product.sums(sizes, columns.astype(np.float64))
    return magnitude


def _joined(tiles: list[Array]) -> Array:
    return tiles[0] if len(tiles) == 1 else np.concatenate(tiles, axis=-1)


def dynamic_range_layer(layer: Layer) -> Bounded:
    """Each variant is one way to quantize the input. The baseline repeats LiteRT's own."""
    call, axes = layer.call, layer.product.range_axes
    ways = {name: partial(_estimate, layer, how, axes) for name, how in QUANTIZERS.items()}
    for name in _OF_XNNPACK:
        if layer.product.is_pointwise:
            # XNNPACK rewrites such a convolution as FULLY_CONNECTED, where each pixel is a row.
            ways[f"{name}_pixel"] = partial(_estimate, layer, QUANTIZERS[name], -1)
        for form in _TO_BFLOAT16 if block_size(layer.weights.tensor) else ():
            ways[f"{name}_{form}"] = partial(ways[name], bfloat16=form)
    variants: dict[str, Callable[[], Estimate]] = {name: cache(way) for name, way in ways.items()}
    baseline = variants["asymmetric_away" if _is_asymmetric(layer) else "symmetric"]
    return Bounded(call.output, {BASELINE: baseline, **variants}, call.activation, layer.feeds)


def _is_asymmetric(layer: Layer) -> bool:
    options = layer.call.options
    if layer.call.code == "CONV_2D":
        is_grouped = layer.weights.shape[3] != layer.x.shape[3]
        return is_grouped or np.unique(layer.weight_scales).size > 1
    if layer.call.code in ("FULLY_CONNECTED", "BATCH_MATMUL"):
        return bool(options.get("asymmetric_quantize_inputs") or block_size(layer.weights.tensor))
    return True


def _estimate(layer: Layer, quantize: Quantizer, axes: Axes, bfloat16: str = "") -> Estimate:
    x = quantize(layer.x.values, axes)
    note("input scale", x.scale)
    tiles = [_tile_estimate(tile, x, bfloat16) for tile in layer.tiles()]
    bounds = [np.broadcast_to(tile.bound, tile.value.shape) for tile in tiles]
    return Estimate(_joined([tile.value for tile in tiles]), _joined(bounds))


def _tile_estimate(layer: Layer, x: QuantizedInput, bfloat16: str) -> Estimate:
    weights = layer.weights.cached((layer.call, bfloat16), lambda: _dequantized(layer, bfloat16))
    bias = _bias(layer)
    value = note("Σ x · w", layer.product.sums(x.real(), weights.columns)) + bias
    magnitude, terms = _float_part(layer, x, weights)
    # The bias and a zero point's correction are two more terms. Each is converted and scaled.
    return Estimate(value, sum_bound(magnitude + np.abs(bias), terms + 2, extra=4))


def _float_part(layer: Layer, x: QuantizedInput, weights: _Dequantized) -> tuple[Array, int]:
    """Σ|term| and the number of terms, for what kernels add up in float and not in integers."""
    depth = weights.columns.shape[-2]
    if layer.call.code == "TRANSPOSE_CONV":  # HybridTransposeConv scales each single product.
        return layer.product.sums(np.abs(x.real()), np.abs(weights.columns)), depth
    # Some kernels sum the stored values and take the zero point off in float, so every input
    # counts as |stored| + |zero point| ≤ 256 steps.
    if size := block_size(layer.weights.tensor):
        # XNNPACK gives an all-zero row the scale 1 and a zero point, which leaves noise.
        return 256 * np.where(x.scale == 0, 1, x.scale) * weights.reach, depth // size
    return 256 * x.scale * weights.reach, 1


def _dequantized(layer: Layer, bfloat16: str) -> _Dequantized:
    weights, columns = layer.weights, layer.product.columns
    # Early converters stored symmetric int8 weights under the type uint8.
    is_legacy = weights.dtype is DType.UINT8
    steps = columns(weights.values.view(np.int8) if is_legacy else layer.centred_weights())
    if size := block_size(weights.tensor):
        graph = layer.call.graph
        scales = block_scales(graph, graph.tensors[layer.call.op.inputs[1]])
        if weights.shape[:-1] != scales.shape[:-1]:  # A tile.
            scales = scales[layer.first_channel :][: layer.channels]
        if bfloat16:
            scales = from_bfloat16(_TO_BFLOAT16[bfloat16](scales))
        scales = columns(scales.repeat(size, -1))
    else:
        scales = layer.weight_scales
    # Weights under a byte are packed with an offset of up to 8, added and then taken off again.
    held = np.abs(steps, dtype=np.int32) + (16 if weights.dtype.bits < 8 else 0)
    if size:
        reach = (held * np.abs(scales, dtype=np.float64)).sum(axis=-2, keepdims=steps.ndim > 2)
    else:
        reach = held.sum(axis=-2, keepdims=steps.ndim > 2) * np.abs(scales, dtype=np.float64)
    return _Dequantized(steps * scales.astype(np.float64), reach)


def _bias(layer: Layer) -> Array:
    bias = layer.bias
    if bias is None:
        return np.zeros(())
    if not bias.dtype.is_float:
        raise InvalidOperator(
            f'the bias "{bias.tensor.name}" is {bias.dtype}, but the input is float; '
            "make it FLOAT32, also when the weights are quantized"
        )
    return bias.real().reshape(-1)
