"""Small graphs, in which delegates fuse, partition and share what they cannot in one operator."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType, Shape
from flatbuf.model import Quant, Tensor
from workbench.synthetic import draw
from workbench.synthetic.case import Case, generator


@dataclass
class _Network:
    """Grows an int8 network of image-shaped operands, each layer on an earlier operand."""

    rng: Generator
    builder: GraphBuilder = field(default_factory=GraphBuilder)
    operands: list[int] = field(default_factory=list)

    def __getitem__(self, index: int) -> Tensor:
        return self.builder.tensors[index]

    def scale(self, index: int) -> float:
        quant = self[index].quant
        assert quant
        return float(quant.scale[0])

    def near(self, index: int) -> Quant:
        """Like an operand's quantization, so that the values neither vanish nor all clip."""
        factor = draw.log_uniform(self.rng, 0.5, 2)
        return Quant.of(self.scale(index) * factor, draw.between(self.rng, -40, 40))

    def constant(self, data: Any, quant: Quant | None = None) -> int:
        return self.builder.constant(f"c{len(self.builder.tensors)}", data, quant)

    def add(
        self, code: str, inputs: list[int], shape: Shape, quant: Quant | None, **options: Any
    ) -> None:
        output = self.builder.tensor(f"t{len(self.operands)}", DType.INT8, shape, quant)
        self.builder.op(code, inputs, [output], **options)
        self.operands.append(output)


def _convolution(net: _Network, x: int) -> None:
    rng, (batch, height, width, depth) = net.rng, net[x].shape
    taps, stride, depthwise = (
        draw.between(rng, 1, 3),
        draw.between(rng, 1, 2),
        draw.chance(rng, 0.5),
    )
    channels = depth if depthwise else draw.size(rng, 19)
    shape = (1, taps, taps, depth) if depthwise else (channels, taps, taps, depth)
    terms = taps * taps * (1 if depthwise else depth)
    scales = rng.uniform(0.3, 1, channels) / (73 * np.sqrt(terms))
    weights = rng.integers(-127, 128, shape, np.int8)
    bias = rng.integers(-2000, 2000, channels, np.int32)
    inputs = [
        x,
        net.constant(weights, Quant.of(scales, 0, 3 if depthwise else 0)),
        net.constant(bias, Quant.of(scales * net.scale(x))),
    ]
    net.add(
        "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
        inputs,
        (batch, -(-height // stride), -(-width // stride), channels),
        net.near(x),
        padding="SAME",
        stride_h=stride,
        stride_w=stride,
        fused_activation_function=draw.activation(rng),
        version=3,
    )


def _binary(net: _Network, x: int) -> None:
    y = draw.pick(net.rng, [other for other in net.operands if net[other].shape == net[x].shape])
    code = draw.pick(net.rng, ("ADD", "SUB", "MUL"))
    quant = net.near(max(x, y, key=net.scale))
    if code == "MUL":
        quant = Quant.of(net.scale(x) * net.scale(y) * draw.log_uniform(net.rng, 30, 120))
    net.add(code, [x, y], net[x].shape, quant, version=2)


def _activation(net: _Network, x: int) -> None:
    code = draw.pick(net.rng, ("RELU", "RELU6", "HARD_SWISH", "QUANTIZE", "LOGISTIC", "TANH"))
    fixed = {"LOGISTIC": Quant.of(1 / 256, -128), "TANH": Quant.of(1 / 128)}
    net.add(
        code, [x], net[x].shape, fixed.get(code) or net.near(x), version=2 - (code == "HARD_SWISH")
    )


def _pool(net: _Network, x: int) -> None:
    code, taps = draw.pick(net.rng, ("MAX_POOL_2D", "AVERAGE_POOL_2D")), draw.between(net.rng, 2, 3)
    window = {"filter_height": taps, "filter_width": taps, "padding": "SAME"}
    net.add(code, [x], net[x].shape, net[x].quant, version=2, **window)


def _mean(net: _Network, x: int) -> None:
    batch, _, _, channels = net[x].shape
    inputs = [x, net.constant([1, 2])]
    net.add("MEAN", inputs, (batch, 1, 1, channels), net.near(x), keep_dims=True, version=2)


def _pad(net: _Network, x: int) -> None:
    margins = np.zeros((4, 2), np.int32)
    margins[1:3] = net.rng.integers(0, 2, (2, 2))
    shape = tuple((net[x].shape + margins.sum(axis=1)).tolist())
    net.add("PAD", [x, net.constant(margins)], shape, net[x].quant, version=2)


def _swap_axes(net: _Network, x: int) -> None:
    order = (0, *(1 + net.rng.permutation(3)).tolist())
    shape = tuple(net[x].shape[axis] for axis in order)
    net.add("TRANSPOSE", [x, net.constant(order)], shape, net[x].quant, version=2)


def _doubled(net: _Network, x: int) -> None:
    shape = (*net[x].shape[:3], 2 * net[x].shape[3])
    net.add("CONCATENATION", [x, x], shape, net[x].quant, axis=3, version=2)


_LAYERS: tuple[Callable[[_Network, int], None], ...] = (
    *(_convolution, _convolution, _convolution, _binary, _binary, _activation),
    *(_pool, _mean, _pad, _swap_axes, _doubled),
)


@generator("graph", weight=4)
def graph(rng: Generator) -> Case:
    net = _Network(rng)
    shape = (draw.between(rng, 1, 2), *rng.integers(1, 9, 2).tolist(), draw.size(rng, 19))
    quant = Quant.of(draw.log_uniform(rng, 0.01, 0.1), draw.zero_point(rng, DType.INT8))
    net.operands.append(net.builder.input("x", DType.INT8, shape, quant))
    for _ in range(draw.between(rng, 2, 6)):
        draw.pick(rng, _LAYERS)(net, draw.pick(rng, net.operands[-2:]))
    read = {index for op in net.builder.ops for index in op.inputs}
    return Case(net.builder.model([index for index in net.operands if index not in read]))
