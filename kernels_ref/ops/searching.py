"""Operators that find elements: the largest, the distinct ones, the true ones."""

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.axes import axis_in, integers
from kernels_ref.layout.stacking import has_rows, spares_batch
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.movement.moved import Moved
from kernels_ref.ops.reduction.groups import Groups
from kernels_ref.registry import kernel
from kernels_ref.results import Exact


@kernel("ARG_MAX", "ARG_MIN", stacks=spares_batch)
def arg_extreme(call: Call, x: Operand, axis: Operand) -> Exact:
    along = axis_in(axis, len(x.shape))
    first = np.argmax if call.code == "ARG_MAX" else np.argmin  # The first of equals wins.
    result = Exact(np.asarray(first(x.values, along), call.output.dtype.numpy))
    result.feeds = Groups(x, (along,)).feeds
    return result


@kernel("TOPK_V2", stacks=has_rows)
def top_k(call: Call, x: Operand, k: Operand) -> tuple[Moved, Array]:
    count, length = integers(k, 1)[0], x.shape[-1]
    if not 0 <= count <= length:
        raise InvalidOperator(f"k is {count}, but the last axis has {length} elements")
    # Descending, with equals in their stored order and NaN last.
    reversed_order = -x.values if x.dtype.is_float else ~x.values
    order = np.argsort(reversed_order, kind="stable")[..., :count]
    return Moved(np.take_along_axis(x.values, order, -1)), order


@kernel("UNIQUE")
def unique(call: Call, x: Operand) -> tuple[Moved, Array]:
    _, first, inverse = np.unique(x.values, return_index=True, return_inverse=True)
    by_appearance = np.argsort(first)
    return Moved(x.values[first[by_appearance]]), np.argsort(by_appearance)[inverse]


@kernel("WHERE")
def where(call: Call, condition: Operand) -> Array:
    return np.argwhere(condition.values)


@kernel("BUCKETIZE", stacks=True)
def bucketize(call: Call, x: Operand) -> Array:
    boundaries = np.array(call.options["boundaries"], np.float32)
    values = x.values.astype(np.float32) if x.dtype.is_integer else x.values
    return np.asarray(np.searchsorted(boundaries, values, side="right"))
