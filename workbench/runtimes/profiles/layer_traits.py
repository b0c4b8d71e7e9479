"""The conditions on which a convolution or matrix product reaches another kernel."""

from collections.abc import Iterable, Iterator
from math import prod

from flatbuf.dtype import DType, Shape
from kernels_ref.layout.windows import Window
from kernels_ref.linear.integer import accumulator_bits
from kernels_ref.linear.layer import Layer
from kernels_ref.operand import Format

EXTREME = "extreme scales"
"""No probe has this trait: runtimes refuse such operators, or overflow on them."""
_REFUSED_FROM = 256.0
"""The multiplier at which XNNPACK's requantization ends."""
_UNDERFLOW = 2.0**-32
"""Under this multiplier, as in dead channels, every rule rounds any 32-bit sum to 0."""


def layer_types(layer: Layer) -> str:
    x, weights, y = layer.x.dtype, layer.weights.dtype, layer.call.output.dtype
    name = f"{x}" if weights is x else f"{x.bits}x{weights.bits}"
    if (x is DType.UINT8) != (weights is DType.UINT8):
        name = f"{x} by {weights}"
    if y is not x:
        name += f" to {y}"
    if layer.weights.is_quantized and layer.weights.scales.size > 1:
        name += " per-channel"
    return f"{name}, {accumulator_bits(layer)}-bit sums" if x is DType.INT16 else name


def layer_traits(layer: Layer, output: Shape) -> Iterator[str]:
    code, x, weights, y = layer.call.code, layer.x, layer.weights, layer.call.output
    if not y.is_quantized:
        return
    if code == "CONV_2D" and x.shape[3] != weights.shape[3]:
        yield "grouped"  # conv.cc falls back to the reference kernel.
    elif _is_gemv(layer, output):
        yield "one row"
    multipliers = float(x.scale) * layer.weight_scales.astype(float) / float(y.scale)
    shifts_left = x.dtype is DType.UINT8 and multipliers.max() >= 1
    if code == "DEPTHWISE_CONV_2D" and _is_fast_3x3(layer) and not shifts_left:
        yield "3x3"
    if layer.bias is None and code != "BATCH_MATMUL":
        yield "no bias"
    yield from _reasons_to_decline(layer)
    underflows = multipliers.min() < _UNDERFLOW and accumulator_bits(layer) > 32
    if underflows or multipliers.max() >= _REFUSED_FROM:
        yield EXTREME


def _reasons_to_decline(layer: Layer) -> Iterator[str]:
    """XNNPACK's, from xnnpack_delegate.cc. An int16 zero point changes LiteRT's kernel too."""
    code, x, weights, y = layer.call.code, layer.x, layer.weights, layer.call.output
    if code == "TRANSPOSE_CONV" and layer.call.options["padding"] == "SAME":
        yield from gaps(Window.of(layer.call.options, *weights.shape[1:3]))
    if not weights.is_constant or (layer.bias is not None and not layer.bias.is_constant):
        yield "computed weights"
    if code == "FULLY_CONNECTED" and weights.shape[1] * weights.dtype.bits % 8:
        yield "odd depth"
    symmetric = [weights] if x.dtype is DType.INT8 else [x, weights, y]
    if x.dtype is not DType.UINT8 and any(end.zero_points.any() for end in symmetric):
        yield "zero point"
    if weights.tensor.sparsity is not None:
        yield "sparse"
    yield from scale_axis([x, y, layer.bias, weights if weights.dtype is DType.UINT8 else None])


def gaps(window: Window) -> list[str]:
    """XNNPACK declines a stride that is longer than the window."""
    return (
        ["gaps"] if any(span.stride > span.taps for span in (window.rows, window.columns)) else []
    )


def scale_axis(ends: Iterable[Format | None]) -> list[str]:
    """XNNPACK declines a `quantized_dimension` other than 0, even where it means nothing."""
    quants = (end.tensor.quant for end in ends if end is not None)
    return ["scale axis"] if any(quant and quant.dimension for quant in quants) else []


def _is_gemv(layer: Layer, output: Shape) -> bool:
    """Whether Arm takes CustomGemv in place of ruy (cpu_backend_gemm_custom_gemv.h)."""
    if layer.call.code not in ("CONV_2D", "FULLY_CONNECTED") or layer.x.dtype.bits != 8:
        return False
    return prod(output[:-1]) == 1 and layer.channels >= 4 and prod(layer.weights.shape[1:]) >= 8


def _is_fast_3x3(layer: Layer) -> bool:
    """Fast3x3FilterKernelSupported (depthwiseconv_3x3_filter_common.h), on aarch64."""
    _, height, width, depth = layer.x.shape
    window = Window.of(layer.call.options, *layer.weights.shape[1:3])
    rows, columns = window.rows, window.columns
    if rows != columns or (rows.taps, rows.dilation) != (3, 1) or rows.stride > 2:
        return False
    if layer.x.dtype.bits != 8 or layer.channels != depth or depth % 8:
        return False
    (top, bottom), (left, right) = rows.margins(height), columns.margins(width)
    return top == left and max(bottom, right) <= top and (height == 1) == (width == 1)
