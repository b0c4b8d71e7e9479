"""What the quantization specification asks of a layer's weights and bias."""

from collections.abc import Iterator

import numpy as np

from flatbuf.dtype import DType
from flatbuf.roles import LAYERS
from kernels_ref.errors import InvalidOperator, Unsupported
from workbench.linting.layers import Layer
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.wording import in_channels
from workbench.support.text import count

# BATCH_MATMUL treats both inputs as activations.
_WEIGHTED = tuple(code for code in LAYERS if code != "BATCH_MATMUL")
# Far above float32's rounding of the product, and above that of scales printed with six digits.
_BIAS_TOLERANCE = 1e-4
# In output steps. GetQuantizedConvolutionMultipler in kernel_util.cc.
_REFUSED_GAP = 0.02


@rule(
    "invalid-layer",
    Severity.ERROR,
    Layer,
    remedy="Correct the operand that the message names.",
)
def invalid_layer(layer: Layer) -> Iterator[Hit]:
    """The shapes or types of a quantized layer's input, weights and bias contradict each other."""
    try:
        _ = layer.accumulator
    except InvalidOperator as error:
        yield Hit(f"cannot be computed: {error}")


@rule(
    "weight-dimension",
    Severity.ERROR,
    Layer,
    remedy="Quantize along the output channels. Kernels apply scale k to output channel k, "
    "whatever quantized_dimension says.",
)
def weight_dimension(layer: Layer) -> Iterator[Hit]:
    """Per-channel scales run along another dimension than the output channels."""
    quant, axis = layer.weights.tensor.quant, layer.channel_axis
    if quant and quant.scale.size > 1 and quant.dimension != axis:
        message = f"has its scales along dimension {quant.dimension}, its channels along {axis}"
        yield Hit(message, layer.weights, dimension=quant.dimension, expected=axis)


@rule(
    "weight-zero-point",
    Severity.ERROR,
    Layer,
    _WEIGHTED,
    remedy="Quantize signed weights symmetrically. Most kernels refuse or ignore their zero point.",
    is_fault=lambda layer: layer.code in ("DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"),
)
def weight_zero_point(layer: Layer) -> Iterator[Hit]:
    """Signed weights have a zero point other than 0."""
    weights = layer.weights
    if weights.dtype.limits[0] < 0 and (shifted := weights.format.zero_points != 0).any():
        first = weights.format.zero_points[shifted][0]
        message = f"has the zero point {first}{in_channels(shifted)}, where 0 is required"
        yield Hit(message, weights, zero_point=first, channels=np.flatnonzero(shifted))


@rule(
    "weight-range",
    Severity.WARNING,
    Layer,
    _WEIGHTED,
    remedy="Keep int8 weights within -127 to 127. Kernels may add two products in 16 bits, which "
    "(-128) * (-128) overflows.",
    # Arm's fault needs two such products side by side, which is too rare to blame on sight.
    is_fault=lambda layer: layer.code == "FULLY_CONNECTED" and layer.x.dtype.is_float,
    rank_by="count",
)
def weight_range(layer: Layer) -> Iterator[Hit]:
    """Int8 weights hold -128, which the specification leaves out, and meet 8-bit inputs."""
    weights = layer.weights
    if weights.dtype is not DType.INT8 or not weights.is_constant or layer.x.dtype is DType.INT16:
        return
    if lowest := np.count_nonzero(weights.data == -128):
        total = count(weights.data.size, "weight")
        yield Hit(f"holds -128 in {lowest:,} of {total}", weights, count=lowest)


@rule(
    "bias-scale",
    Severity.ERROR,
    Layer,
    remedy="Quantize the bias with input scale * weight scale. Kernels add it to the accumulator "
    "as it is stored, whatever its scale says.",
    rank_by="ratio",
)
def bias_scale(layer: Layer) -> Iterator[Hit]:
    """A bias's scale is over 0.01% from input scale * weight scale, or LiteRT would refuse it.
    A warning if it has no scale and LiteRT accepts that."""
    bias = layer.bias
    if not bias or not layer.rescales or not bias.dtype.is_integer:
        return
    if bias.scale_count not in (0, 1, layer.channels):
        raise Unsupported(f'"{bias.key}" has the wrong number of scales')
    expected = layer.x.scale * layer.weight_scales.astype(np.float64)
    # LiteRT reads a missing scale as 0.
    actual = np.broadcast_to(bias.format.scales if bias.scale_count else 0.0, expected.shape)
    gap = np.abs(actual - expected)
    is_checked = layer.x.dtype is DType.UINT8 or (
        layer.code == "FULLY_CONNECTED" and layer.weights.scale_count == 1
    )
    refused = is_checked & (gap > _REFUSED_GAP * layer.output.scale)
    if not (wrong := (gap > _BIAS_TOLERANCE * expected) | refused).any():
        return
    worst = np.nanargmax(gap / expected)
    has = f"has the scale {actual[worst]:.6g}" if bias.scale_count else "has no scale"
    per_channel = max(bias.scale_count, layer.weights.scale_count) > 1
    message = f"{has}, but input scale * weight scale is {expected[worst]:.6g}"
    message += f"; they differ{in_channels(wrong)}" if per_channel else ""
    figures = {"scale": actual[worst], "expected": expected[worst]}
    if bias.is_constant and bias.scale_count:
        steps = (np.abs(bias.data.reshape(-1).astype(np.float64)) * gap).max() / layer.output.scale
        message += f". That moves the output by up to {steps:.3g} steps"
        figures["max_steps"] = steps
    message += ". LiteRT's own kernels refuse the layer" if refused.any() else ""
    severity = Severity.ERROR if bias.scale_count or refused.any() else Severity.WARNING
    yield Hit(message, bias, severity, ratio=actual[worst] / expected[worst], **figures)


@rule(
    "bias-zero-point",
    Severity.ERROR,
    Layer,
    remedy="Set it to 0 and quantize the bias again.",
)
def bias_zero_point(layer: Layer) -> Iterator[Hit]:
    """An integer bias has a zero point other than 0."""
    bias = layer.bias
    if bias and bias.tensor.is_quantized and (shifted := bias.format.zero_points != 0).any():
        first = bias.format.zero_points[shifted][0]
        message = f"has the zero point {first}{in_channels(shifted)}, where 0 is required"
        yield Hit(message, bias, zero_point=first)
