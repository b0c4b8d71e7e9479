"""Tensors made from shapes and scalars, or unpacked from a sparse constant."""

import math

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.bounds.roundoff import sum_bound
from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.axes import integers
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.movement.moved import Moved
from kernels_ref.registry import kernel
from kernels_ref.results import Bounded


@kernel("SHAPE")
def shape(call: Call, x: Operand) -> Array:
    return np.array(x.shape, np.int64)


@kernel("RANK")
def rank(call: Call, x: Operand) -> Array:
    return np.array(len(x.shape))


@kernel("BROADCAST_ARGS")
def broadcast_args(call: Call, a: Operand, b: Operand) -> Array:
    return np.array(np.broadcast_shapes(integers(a), integers(b)), np.int64)


@kernel("FILL")
def fill(call: Call, sizes: Operand, value: Operand) -> Moved:
    return Moved(np.full(integers(sizes), value.values.reshape(())))


@kernel("ZEROS_LIKE", stacks=True)
def zeros_like(call: Call, x: Operand) -> Array:
    return np.zeros_like(x.values)


@kernel("RANGE")
def arange(call: Call, start: Operand, limit: Operand, delta: Operand) -> Array | Bounded:
    first, last, step = (scalar.values.item() for scalar in (start, limit, delta))
    if step == 0 or (first != last and (first < last) != (step > 0)):
        raise InvalidOperator(f"steps of {step} do not lead from {first} to {last}")
    if start.dtype.is_integer:
        return np.asarray(np.arange(first, last, step))
    # The length is worked out in float32, and each element is the one before it plus the step.
    offsets = np.arange(math.ceil(np.float32(last - first) / np.float32(step))) * step
    bound = sum_bound(abs(first) + np.abs(offsets), len(offsets))
    return Bounded.of(call.output, first + offsets, bound)


@kernel("DENSIFY")
def densify(call: Call, x: Operand) -> Moved:
    sparsity, sizes = x.tensor.sparsity, x.tensor.shape
    if sparsity is None:
        raise InvalidOperator(f'"{x.tensor.name}" is not stored as a sparse tensor')
    # Walk down the levels, keeping every stored element's coordinate at each level so far.
    levels: list[Array] = []
    count = 1
    for level in sparsity.dimensions:
        if level.segments is None or level.indices is None or level.format == "DENSE":
            children = np.full(count, level.dense_size)
            here = np.tile(np.arange(level.dense_size), count)
        else:
            children, here = np.diff(level.segments.astype(int)), level.indices.astype(int)
        levels, count = [*(np.repeat(above, children) for above in levels), here], len(here)
    # Axes past the tensor's rank count inside the blocks of the axes in `block_map`.
    order = sparsity.traversal_order
    index = [levels[order.index(axis)] for axis in range(len(sizes))]
    for inner, axis in enumerate(sparsity.block_map, len(sizes)):
        at = order.index(inner)
        index[axis] = index[axis] * sparsity.dimensions[at].dense_size + levels[at]
    dense = np.zeros(sizes, x.values.dtype)
    dense[tuple(index)] = x.values.reshape(-1)[:count]
    return Moved(dense)
