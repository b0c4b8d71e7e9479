"""Slices, and writing into one."""

from types import EllipsisType

from flatbuf.model import Op, Options
from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.axes import integers
from kernels_ref.layout.stacking import stacks_if
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.movement.moved import Moved
from kernels_ref.registry import kernel


@kernel("SLICE")
def plain_slice(call: Call, x: Operand, begin: Operand, size: Operand) -> Moved:
    rank = len(x.shape)
    index = []
    for length, first, count in zip(
        x.shape, integers(begin, rank), integers(size, rank), strict=True
    ):
        last = length if count == -1 else first + count
        if not 0 <= first <= last <= length:
            raise InvalidOperator(
                f"a slice from {integers(begin)} of the size {integers(size)} "
                f"does not lie inside {list(x.shape)}"
            )
        index.append(slice(first, last))
    return Moved(x.values[tuple(index)])


def _takes_whole_batch(call: Call, op: Op) -> bool:
    masks = call.options
    whole = masks["begin_mask"] & masks["end_mask"]
    reshaped = masks["shrink_axis_mask"] | masks["new_axis_mask"] | masks["ellipsis_mask"]
    return bool(whole & ~reshaped & 1) and stacks_if(3, lambda steps: steps[0] == 1)(call, op)


@kernel("STRIDED_SLICE", stacks=_takes_whole_batch)
def strided_slice(call: Call, x: Operand, begin: Operand, end: Operand, strides: Operand) -> Moved:
    count = begin.values.size
    steps = integers(strides, count)
    if 0 in steps:
        raise InvalidOperator(f"the strides are {steps}; none may be 0")
    triples = zip(integers(begin), integers(end, count), steps, strict=True)
    index = [_subscript(call.options, 1 << at, *triple) for at, triple in enumerate(triples)]
    return Moved(x.values[tuple(index)])


def _subscript(
    options: Options, bit: int, first: int, last: int, step: int
) -> int | slice | EllipsisType | None:
    """The masks encode a Python subscript, so each entry is turned back into one."""
    if options["ellipsis_mask"] & bit:
        return ...
    if options["new_axis_mask"] & bit:
        return None
    start = None if options["begin_mask"] & bit else first
    if options["shrink_axis_mask"] & bit:
        return start or 0
    if options.get("offset"):
        # `last` counts from the start. A stop that crosses zero is the end of the axis.
        last += start or 0
        if (start or 0) < 0 <= last or last < 0 <= (start or 0):
            return slice(start, None, step)
    return slice(start, None if options["end_mask"] & bit else last, step)


@kernel("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(call: Call, x: Operand, update: Operand, begin: Operand) -> Moved:
    rank = len(x.shape)
    if len(update.shape) != rank or any(a > b for a, b in zip(update.shape, x.shape, strict=True)):
        raise InvalidOperator(f"the update {list(update.shape)} does not fit into {list(x.shape)}")
    index = []
    for length, size, wanted in zip(x.shape, update.shape, integers(begin, rank), strict=True):
        first = min(max(wanted, 0), length - size)  # An update that sticks out is pushed inside.
        index.append(slice(first, first + size))
    updated = x.values.copy()
    updated[tuple(index)] = update.values
    return Moved(updated)
