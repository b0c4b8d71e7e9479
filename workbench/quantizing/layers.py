"""The layers of the float model, and new weights and biases for them in the quantizer's result."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from flatbuf.dtype import Array, DType, Shape
from flatbuf.model import Graph, Model, Op, Quant, Tensor
from flatbuf.roles import LAYERS, bias_of, channel_axis
from kernels_ref.linear.blocks import block_scales, block_size
from workbench.accuracy.reals import is_packed
from workbench.quantizing.labels import Place, place_of


@dataclass(frozen=True, eq=False)
class Layer:
    """One with float constants for its weights and for any bias."""

    place: Place
    op: Op
    shape: Shape
    weights: Array
    """[channel, term]"""
    bias: Array | None
    shares_weights: bool


@dataclass(frozen=True)
class Grid:
    """The form of a layer's stored weights."""

    bits: int
    scales: tuple[int, int]
    """Their shape: [1 or channel, 1 or block]."""
    is_blockwise: bool = False


@dataclass(frozen=True, eq=False)
class Rounded:
    steps: Array
    """[channel, term]"""
    scales: Array
    """As `Grid.scales` says."""
    bias: Array | None
    """As real numbers."""


@dataclass(frozen=True, eq=False)
class Stored:
    """A layer as the quantizer wrote it."""

    layer: Layer
    grid: Grid
    rounded: Rounded
    data: Tensor
    output: Tensor
    bias: Tensor | None


Refit = Callable[[Stored], Rounded]


def layers_of(model: Model) -> dict[Place, Layer]:
    """By the place of their output."""
    uses = Counter(
        data.ctypes.data
        for graph in model.graphs
        for op in graph.ops
        for index in graph.constants.intersection(op.inputs)
        if (data := graph.tensors[index].data) is not None
    )
    found = {}
    for at, graph in enumerate(model.graphs):
        for op in (op for op in graph.ops if op.code in LAYERS and op.code != "BATCH_MATMUL"):
            weights = _floats(graph, op.inputs[LAYERS[op.code].weights])
            bias = None if (index := bias_of(op)) is None else _floats(graph, index)
            if weights is not None and weights.ndim > 1 and (index is None or bias is not None):
                place, is_shared = (at, op.outputs[0]), uses[weights.ctypes.data] > 1
                rows, bias = _rows(op, weights), None if bias is None else bias.reshape(-1)
                found[place] = Layer(place, op, weights.shape, rows, bias, is_shared)
    return found


def refitted(quantized: Model, layers: dict[Place, Layer], refit: Refit) -> Model:
    """`quantized` still has labels for names. A layer stays if `refit` returns what it has."""
    graphs = (_Editor(graph).refitted(layers, refit) for graph in quantized.graphs)
    return replace(quantized, graphs=tuple(graphs))


def _floats(graph: Graph, index: int) -> Array | None:
    tensor = graph.tensors[index]
    is_plain = index in graph.constants and tensor.size and not tensor.sparsity
    return tensor.data if is_plain and tensor.dtype is DType.FLOAT32 else None


def _rows(op: Op, weights: Array) -> Array:
    axis = channel_axis(op, weights.ndim)
    return np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1)


def _from_rows(layer: Layer, rows: Array) -> Array:
    shape, axis = list(layer.shape), channel_axis(layer.op, len(layer.shape))
    shape.insert(0, shape.pop(axis))
    return np.ascontiguousarray(np.moveaxis(rows.reshape(shape), 0, axis))


class _Editor:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._tensors, self._ops = graph, list(graph.tensors), list(graph.ops)
        self._readers = Counter(index for op in graph.ops for index in op.inputs)

    def refitted(self, layers: dict[Place, Layer], refit: Refit) -> Graph:
        for at, op in enumerate(self._graph.ops):
            place = place_of(self._tensors[op.outputs[0]].name) if op.outputs else None
            if place in layers and (stored := self._stored(layers[place], op)):
                rounded = refit(stored)
                if rounded.steps is not stored.rounded.steps:
                    self._set_weights(at, stored, rounded)
                if rounded is not stored.rounded:
                    self._set_bias(at, stored, rounded)
        return replace(self._graph, tensors=tuple(self._tensors), ops=tuple(self._ops))

    def _reader(self, op: Op) -> tuple[int, int]:
        """The operator that reads the layer's stored weights, and their position in it."""
        position, producers = LAYERS[op.code].weights, self._graph.producers
        is_unpacked = (index := op.inputs[position]) in self._graph.folded
        return (producers[index], 0) if is_unpacked else (producers[op.outputs[0]], position)

    def _stored(self, layer: Layer, op: Op) -> Stored | None:
        graph, (reader, position) = self._graph, self._reader(op)
        weights = graph.tensors[graph.ops[reader].inputs[position]]
        if weights.data is None or not weights.quant or not is_packed(weights):
            return None
        is_blockwise = bool(block_size(weights))
        scales = block_scales(graph, weights) if is_blockwise else weights.quant.scale[:, None]
        return Stored(
            layer,
            Grid(weights.dtype.bits, (len(scales), scales.shape[1]), is_blockwise),
            Rounded(_rows(op, weights.data), scales, layer.bias),
            graph.tensors[op.inputs[LAYERS[op.code].data]],
            graph.tensors[op.outputs[0]],
            None if (index := bias_of(op)) is None else graph.tensors[index],
        )

    def _set_weights(self, at: int, stored: Stored, rounded: Rounded) -> None:
        reader, position = self._reader(self._graph.ops[at])
        weights = self._tensors[self._ops[reader].inputs[position]]
        assert weights.quant
        if blocks := (quant := weights.quant).blocks:
            scales = self._tensors[blocks.scales]
            data = rounded.scales.astype(scales.dtype.numpy).reshape(scales.shape)
            self._tensors[blocks.scales] = replace(scales, data=data)
        else:
            quant = replace(quant, scale=rounded.scales.reshape(-1))
        data = _from_rows(stored.layer, rounded.steps)
        self._set(reader, position, replace(weights, data=data, quant=quant))

    def _set_bias(self, at: int, stored: Stored, rounded: Rounded) -> None:
        position, bias = LAYERS[stored.layer.op.code].bias, stored.bias
        if position is None or bias is None or rounded.bias is None:
            return
        values = rounded.bias
        if bias.dtype.is_integer:
            scales = bias_scales(stored, rounded.scales)
            values, bias = (
                np.rint(values / scales.astype(np.float64)),
                replace(bias, quant=Quant.of(scales)),
            )
        data = values.astype(bias.dtype.numpy).reshape(bias.shape)
        self._set(at, position, replace(bias, data=data))

    def _set(self, at: int, position: int, tensor: Tensor) -> None:
        """Other readers keep the constant that they have."""
        inputs = list(self._ops[at].inputs)
        if self._readers[index := inputs[position]] > 1:
            self._readers[index] -= 1
            inputs[position] = len(self._tensors)
            self._tensors.append(replace(tensor, name=f"{tensor.name}_{at}"))
            self._ops[at] = replace(self._ops[at], inputs=tuple(inputs))
        else:
            self._tensors[index] = tensor


def bias_scales(stored: Stored, weight_scales: Array) -> Array:
    """Of an integer layer."""
    assert stored.data.quant
    return np.asarray(stored.data.quant.scale[0] * weight_scales[:, 0], np.float32)
