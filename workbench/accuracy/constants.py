"""A quantized operator's constants beside its float partner's, and how far rounding moves them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import ABSENT, Graph, Tensor
from flatbuf.roles import LAYERS, bias_of, channel_axis
from kernels_ref.errors import Unsupported
from kernels_ref.linear.blocks import block_size
from kernels_ref.operand import Operand
from workbench.accuracy.pairing import Pair
from workbench.accuracy.reals import is_real, real_constant

HUGE = 100
"""A constant this large may stand for infinity, as a mask's fill does."""


@dataclass(frozen=True, eq=False)
class ConstantPair:
    """The arrays have a row for each output channel of a layer's weights, and else one row."""

    index: int
    float_index: int
    stored: Tensor
    is_weights: bool
    is_bias: bool
    ours: Array
    theirs: Array
    steps: Array

    @property
    def coarse_steps(self) -> Array:
        """At least those of min/max scales, since finer ones buy their precision by clipping."""
        if not self.stored.dtype.is_integer or self.is_bias:
            return self.steps
        has_one_scale = not self.stored.quant or self.stored.quant.scale.size == 1
        peaks = np.abs(self.theirs).max(None if has_one_scale else 1, keepdims=True)
        return np.asarray(np.maximum(self.steps, peaks / (2 ** (self.stored.dtype.bits - 1) - 1)))

    @property
    def was_clipped(self) -> bool:
        """Whether a huge constant was cut to a range before it was quantized."""
        is_huge = np.abs(self.theirs).max() >= max(HUGE, 2 * np.abs(self.ours).max())
        return bool(is_huge and not (self.is_weights or self.is_bias))


def stored_form(graph: Graph, index: int) -> Tensor:
    """A constant as the file has it, behind any DEQUANTIZE or DENSIFY."""
    while index in graph.folded:
        index = graph.ops[graph.producers[index]].inputs[0]
    return graph.tensors[index]


def steps_of(graph: Graph, index: int, real: Array) -> Array:
    """For each element of a constant, the distance to the next value that could be stored."""
    tensor = stored_form(graph, index)
    if tensor.dtype.is_float:
        return np.asarray(np.spacing(np.abs(real).astype(tensor.dtype.numpy)), np.float64)
    ones = Operand(tensor, np.ones(real.shape))
    if block_size(tensor):
        return np.abs(real_constant(graph, ones))
    return np.broadcast_to(ones.per_channel(ones.scales), real.shape).astype(np.float64)


def constant_pairs(pair: Pair) -> Iterator[ConstantPair]:
    step, partner = pair.step, pair.partners[0]
    roles = LAYERS.get(step.op.code)
    for position, (index, float_index) in enumerate(pair.operands):
        if ABSENT in (index, float_index) or index not in step.constants:
            continue
        first, second = step.constants[index], partner.constants.get(float_index)
        if not (second and is_real(second.tensor) and first.values.size == second.values.size > 0):
            continue
        try:
            ours = real_constant(step.graph, first)
            theirs = real_constant(partner.graph, second).reshape(ours.shape)
            arrays = ours, theirs, steps_of(step.graph, index, ours)
        except Unsupported:
            continue
        is_weights = bool(roles and position == roles.weights and ours.ndim > 1)
        axis = channel_axis(step.op, ours.ndim) if is_weights else None
        stored, is_bias = stored_form(step.graph, index), index == bias_of(step.op)
        rows = (_rows(array, axis) for array in arrays)
        yield ConstantPair(index, float_index, stored, is_weights, is_bias, *rows)


def _rows(values: Array, axis: int | None) -> Array:
    if axis is None:
        return values.reshape(1, -1)
    return np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
