"""A convolution or matrix product with integer weights, as the rules see it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flatbuf.dtype import Array
from flatbuf.roles import LAYERS, channel_axis
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.linear.worst_case import AccumulatorRange, accumulator_range
from kernels_ref.rounding import Multiplier
from workbench.linting.sites import Node, Value

# The proof makes an array of the weights' shape, which a file can declare at no cost.
_MAX_COMPUTED_WEIGHTS = 1 << 26


@dataclass(frozen=True, eq=False)
class Layer(Node):
    @property
    def x(self) -> Value:
        return self.input(LAYERS[self.code].data)

    @property
    def weights(self) -> Value:
        return self.input(LAYERS[self.code].weights)

    @property
    def bias(self) -> Value | None:
        position = LAYERS[self.code].bias
        return self.input(position) if position and self.has_input(position) else None

    @property
    def rescales(self) -> bool:
        """False for dynamic range, whose input and output are floats, and for raw int32 sums."""
        return self.x.dtype.is_integer and self.output.dtype.bits <= 16

    @property
    def channel_axis(self) -> int:
        return channel_axis(self.op, self.weights.rank)

    @property
    def channels(self) -> int:
        return self.weights.tensor.shape[self.channel_axis]

    @property
    def weight_scales(self) -> Array:
        """One for each output channel."""
        scales = self.weights.format.scales
        if scales.size not in (1, self.channels):
            raise Unsupported(f'"{self.weights.key}" has the wrong number of scales')
        return np.broadcast_to(scales, self.channels)

    @cached_property
    def multiplier(self) -> Multiplier:
        return Multiplier.between(self.x.scale, self.weight_scales, self.output.scale)

    @cached_property
    def accumulator(self) -> AccumulatorRange:
        weights, roles = self.weights.tensor, LAYERS[self.code]
        if len(self.op.inputs) > (most := (roles.bias or roles.weights) + 1):
            raise InvalidOperator(f"it has {len(self.op.inputs)} inputs, but takes {most}")
        if not all(map(self.has_input, range(max(roles.data, roles.weights) + 1))):
            raise Unsupported("it lacks an input")
        if weights.sparsity:
            raise Unsupported("its weights are sparse")
        if weights.data is None and weights.size > _MAX_COMPUTED_WEIGHTS:
            raise Unsupported(
                f"it has over {_MAX_COMPUTED_WEIGHTS:,} weights that are not constant"
            )
        if not weights.size:
            raise Unsupported("it has no weights")
        found = accumulator_range(self.model, self.graph, self.index)
        assert found is not None
        return found

    @property
    def output_range(self) -> tuple[Array, Array]:
        """Per channel, the extremes of the ideal output before the clamp."""
        if self.bias and not self.bias.is_constant:
            raise Unsupported("its bias is not a constant")
        accumulator, real, zero = self.accumulator, self.multiplier.real, self.output.zero
        return accumulator.least * real + zero, accumulator.greatest * real + zero


def specialized(node: Node) -> Node:
    """The operator as a Layer, if it is one."""
    if node.code in LAYERS and node.has_input(1) and node.input(1).dtype.is_integer:
        return Layer(node.model, node.subgraph, node.index, node.seen)
    return node
