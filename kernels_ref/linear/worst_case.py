"""How large a layer's accumulator can get, proved from its real weights."""

from dataclasses import dataclass

import numpy as np

from flatbuf.dtype import Array
from flatbuf.edit import with_known_depth
from flatbuf.model import ABSENT, Graph, Model, Tensor
from kernels_ref.linear.integer import accumulator_bits, integer_bias
from kernels_ref.linear.layer import Layer
from kernels_ref.linear.schemes import LAYERS
from kernels_ref.operand import Call, Format, Operand
from kernels_ref.registry import kernels


@dataclass(frozen=True, eq=False)
class AccumulatorRange:
    """The extremes of Σ (x − zero_x) · (w − zero_w) + bias over all inputs, per output channel."""

    least: Array
    greatest: Array
    bits: int
    """The width of the accumulator that the layer's types ask for: 32 or 64."""

    @property
    def magnitude(self) -> Array:
        magnitude: Array = np.maximum(-self.least, self.greatest)
        return magnitude


def accumulator_range(model: Model, graph: Graph, index: int) -> AccumulatorRange | None:
    """None unless the operator sums products of integers.

    Weights that are not constant count as the worst that their type can hold. A bias that is not
    constant is left out. Like a kernel, this raises InvalidOperator for operands that do not fit.
    """
    kernels()
    op = graph.ops[index]
    if op.code not in LAYERS:
        return None
    graph = with_known_depth(graph, op)
    call = Call(model, graph, op, (Format(graph.tensors[op.outputs[0]]),))
    operands = [None if i == ABSENT else _operand(graph.tensors[i]) for i in op.inputs]
    layer = LAYERS[op.code](call, *operands)
    if not layer.weights.dtype.is_integer:
        return None
    if layer.x.dtype.is_float:
        # Quantized on the fly, the zero point can lie at either end. The bias is added in float.
        return AccumulatorRange(*_sums(layer, -255, 255), bits=32)
    least, greatest = _sums(layer, *layer.input_range)
    if (bias := integer_bias(layer)) is not None:
        least, greatest = least + bias, greatest + bias
    return AccumulatorRange(least, greatest, accumulator_bits(layer))


def _sums(layer: Layer, low: int, high: int) -> tuple[Array, Array]:
    least, greatest = np.concatenate([_of_tile(tile, low, high) for tile in layer.tiles()], axis=1)
    return least, greatest


def _of_tile(layer: Layer, low: int, high: int) -> tuple[Array, Array]:
    weights, product = layer.weights, layer.product
    candidates = (
        [layer.centred_weights()]
        if weights.is_constant
        else [
            np.full(weights.shape, limit - weights.zero, np.int32) for limit in weights.dtype.limits
        ]
    )
    ranges = np.array([product.sum_range(product.columns(w), low, high) for w in candidates])
    by_channel = ranges.reshape(-1, layer.channels)
    return by_channel.min(axis=0), by_channel.max(axis=0)


def _operand(tensor: Tensor) -> Operand:
    if tensor.data is not None:
        return Operand(tensor, tensor.data, is_constant=True)
    return Operand(tensor, np.broadcast_to(np.zeros((), tensor.dtype.numpy), tensor.shape))
