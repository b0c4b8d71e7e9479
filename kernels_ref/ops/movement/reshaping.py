"""The same elements in another shape or order, or repeated."""

from math import prod

import numpy as np

from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.axes import axes_in, axis_in, checked_axis, integers
from kernels_ref.layout.stacking import spares_batch, stacks_if
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.movement.moved import Moved
from kernels_ref.registry import kernel


@kernel("RESHAPE")
def reshape(call: Call, x: Operand, shape: Operand | None = None) -> Moved:
    if shape is not None and len(shape.shape) == 1 and shape.dtype == "int32":
        sizes = integers(shape)
    else:
        # Old converters wrote a scalar's shape as [0].
        stored = list(call.options.get("new_shape") or ())
        sizes = [] if stored == [0] else stored
    known = prod(size for size in sizes if size != -1)
    if sizes.count(-1) == 1:
        # An empty dimension says nothing about the free one, so the others decide.
        free = prod(filter(None, x.shape)) // prod(size for size in sizes if size not in (0, -1))
        free = x.values.size // known if known else free
        resolved = [free if size == -1 else size for size in sizes]
    else:
        resolved = sizes
    if prod(resolved) != x.values.size or min(resolved, default=0) < 0:
        raise InvalidOperator(
            f"the {x.values.size} elements of {list(x.shape)} do not fill the new shape {sizes}"
        )
    return Moved(x.values.reshape(resolved))


@kernel("SQUEEZE")
def squeeze(call: Call, x: Operand) -> Moved:
    axes = {checked_axis(axis, len(x.shape)) for axis in call.options.get("squeeze_dims") or ()}
    if any(x.shape[axis] != 1 for axis in axes):
        raise InvalidOperator(
            f"the dimensions {sorted(axes)} of {list(x.shape)} must have size 1 to be squeezed"
        )
    return Moved(x.values.squeeze(tuple(axes) or None))


@kernel("EXPAND_DIMS", stacks=stacks_if(1, lambda axis: axis[0] > 0 or axis[0] == -1))
def expand_dims(call: Call, x: Operand, axis: Operand) -> Moved:
    return Moved(np.expand_dims(x.values, axis_in(axis, len(x.shape) + 1)))


@kernel("TRANSPOSE", stacks=stacks_if(1, lambda order: order[0] == 0))
def transpose(call: Call, x: Operand, order: Operand) -> Moved:
    rank = len(x.shape)
    axes = [checked_axis(axis, rank) for axis in integers(order, rank)]
    if len(set(axes)) < rank:
        raise InvalidOperator(f"the order {axes} must name each axis once")
    return Moved(x.values.transpose(axes).copy())


@kernel("REVERSE_V2", stacks=spares_batch)
def reverse(call: Call, x: Operand, axes: Operand) -> Moved:
    return Moved(np.flip(x.values, axes_in(axes, len(x.shape))))


@kernel("REVERSE_SEQUENCE")
def reverse_sequence(call: Call, x: Operand, lengths: Operand) -> Moved:
    axes = call.options["batch_dim"], call.options["seq_dim"]
    rows = np.moveaxis(x.values, axes, (0, 1))
    ends, steps = np.array(integers(lengths, len(rows)))[:, None], np.arange(rows.shape[1])
    picked = rows[np.arange(len(rows))[:, None], np.where(steps < ends, ends - 1 - steps, steps)]
    return Moved(np.moveaxis(picked, (0, 1), axes))


@kernel("TILE", stacks=stacks_if(1, lambda counts: counts[0] == 1))
def tile(call: Call, x: Operand, counts: Operand) -> Moved:
    return Moved(np.tile(x.values, integers(counts, len(x.shape))))


@kernel("BROADCAST_TO")
def broadcast_to(call: Call, x: Operand, shape: Operand) -> Moved:
    sizes = integers(shape)
    pairs = zip(reversed(x.shape), reversed(sizes), strict=False)
    if len(x.shape) > len(sizes) or any(have not in (1, want) for have, want in pairs):
        raise InvalidOperator(f"{list(x.shape)} cannot be broadcast to {sizes}")
    return Moved(np.broadcast_to(x.values, sizes))


@kernel("BITCAST")
def bitcast(call: Call, x: Operand) -> Moved:
    # A narrower type adds a last axis, and a wider one consumes it.
    source, target = x.dtype.numpy, call.output.dtype.numpy
    if target.itemsize > source.itemsize:
        return Moved(np.ascontiguousarray(x.values).view(target).squeeze(-1))
    parts = np.ascontiguousarray(x.values[..., None]).view(target)
    return Moved(parts if target.itemsize < source.itemsize else parts.squeeze(-1))
