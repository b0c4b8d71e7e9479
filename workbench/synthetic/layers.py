"""One-operator models of the layers that sum products, for the fuzzer and the probe."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import Array, DType, Shape
from flatbuf.model import ABSENT, Blocks, Model, Quant
from kernels_ref.layout.windows import Span


@dataclass(frozen=True)
class Geometry:
    """An operator with its options and the shapes of its operands."""

    code: str
    input: Shape
    weights: Shape
    output: Shape
    options: Mapping[str, Any]
    channel_axis: int = 0

    @property
    def channels(self) -> int:
        return self.output[-1]

    @property
    def depth(self) -> int:
        """The most products in one sum."""
        is_stack = self.code == "BATCH_MATMUL"
        return prod(self.weights[-2:] if is_stack else self.weights) // self.channels

    def with_options(self, **options: Any) -> "Geometry":
        return replace(self, options={**self.options, **options})


def conv(image: Shape, channels: int, rows: Span, columns: Span, groups: int = 1) -> Geometry:
    batch, height, width, depth = image
    output = (batch, rows.positions(height), columns.positions(width), channels)
    options = _strides(rows, columns)
    options |= {"dilation_h_factor": rows.dilation, "dilation_w_factor": columns.dilation}
    weights = (channels, rows.taps, columns.taps, depth // groups)
    return Geometry("CONV_2D", image, weights, output, options)


def depthwise_conv(image: Shape, multiplier: int, rows: Span, columns: Span) -> Geometry:
    like = conv(image, image[3] * multiplier, rows, columns)
    weights = (1, rows.taps, columns.taps, like.channels)
    options = {**like.options, "depth_multiplier": multiplier}
    return Geometry("DEPTHWISE_CONV_2D", image, weights, like.output, options, channel_axis=3)


def transpose_conv(output: Shape, depth: int, rows: Span, columns: Span) -> Geometry:
    image = conv(output, depth, rows, columns).output
    weights = (output[3], rows.taps, columns.taps, depth)
    return Geometry("TRANSPOSE_CONV", image, weights, output, _strides(rows, columns))


def fully_connected(rows: Shape, depth: int, channels: int, keeps_dims: bool = False) -> Geometry:
    output = (*rows, channels) if keeps_dims else (prod(rows), channels)
    options = {"keep_num_dims": keeps_dims}
    return Geometry("FULLY_CONNECTED", (*rows, depth), (channels, depth), output, options)


def batch_matmul(x: Shape, y: Shape, adj_x: bool = False, adj_y: bool = False) -> Geometry:
    """`x` is [..., row, depth] and `y` [..., depth, channel], before either is transposed."""
    output = (*np.broadcast_shapes(x[:-2], y[:-2]), x[-2], y[-1])
    x, y = ((*s[:-2], s[-1], s[-2]) if adj else s for s, adj in ((x, adj_x), (y, adj_y)))
    options = {"adj_x": adj_x, "adj_y": adj_y}
    return Geometry("BATCH_MATMUL", x, y, output, options, channel_axis=len(y) - 1 - adj_y)


def _strides(rows: Span, columns: Span) -> dict[str, Any]:
    return {"padding": rows.padding, "stride_h": rows.stride, "stride_w": columns.stride}


@dataclass(frozen=True, eq=False)
class Port:
    """One operand. Without `data` it is the layer's input or output."""

    dtype: DType
    quant: Quant | None = None
    data: Array | None = None
    block_scales: Array | None = None
    """float16, [row, block]: the operand is quantized blockwise."""
    unpacked: bool = False
    """Whether the layer gets the data as float32, through a DEQUANTIZE."""


def layer_model(geometry: Geometry, x: Port, weights: Port, bias: Port | None, y: Port) -> Model:
    """The input is tensor 0."""
    builder = GraphBuilder()
    inputs = [add_operand(builder, "ifm", x, geometry.input)]
    inputs.append(add_operand(builder, "weights", weights, geometry.weights))
    if geometry.code == "TRANSPOSE_CONV":
        inputs = [builder.constant("shape", list(geometry.output)), *reversed(inputs)]
    if bias is not None:
        inputs.append(add_operand(builder, "bias", bias, (geometry.channels,)))
    elif geometry.code == "FULLY_CONNECTED":
        inputs.append(ABSENT)
    output = builder.tensor("ofm", y.dtype, geometry.output, y.quant)
    builder.op(geometry.code, inputs, [output], **geometry.options)
    return builder.model([output])


def add_operand(builder: GraphBuilder, name: str, port: Port, shape: Shape) -> int:
    if port.data is None:
        return builder.input(name, port.dtype, shape, port.quant)
    quant = port.quant
    if port.block_scales is not None:
        scales = builder.constant(f"{name}_scales", port.block_scales)
        quant = Quant(blocks=Blocks(scales, ABSENT, shape[-1] // port.block_scales.shape[-1]))
    stored = builder.constant(name, port.data.reshape(shape), quant, port.dtype)
    if not port.unpacked:
        return stored
    unpacked = builder.tensor(f"{name}_float", DType.FLOAT32, shape)
    builder.op("DEQUANTIZE", [stored], [unpacked])
    return unpacked
