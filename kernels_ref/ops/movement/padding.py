"""Borders of a constant, or of the input's mirror image."""

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.axes import integers
from kernels_ref.layout.stacking import stacks_if
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.movement.moved import Moved
from kernels_ref.registry import kernel

Margins = list[tuple[int, int]]

_leaves_batch = stacks_if(1, lambda margins: not margins[:2].any())


def margins_in(operand: Operand, rank: int) -> Margins:
    """The (before, after) pair of each of `rank` axes."""
    flat = integers(operand, 2 * rank)
    if min(flat, default=0) < 0:
        raise InvalidOperator(f'"{operand.tensor.name}" holds a negative margin: {flat}')
    return list(zip(flat[::2], flat[1::2], strict=True))


def real_zero(call: Call) -> int:
    """What the output stores for the real number 0."""
    return call.output.zero if call.output.is_quantized else 0


def padded(values: Array, margins: Margins, fill: Array | int) -> Array:
    sides = list(zip(values.shape, margins, strict=True))
    result = np.full([before + size + after for size, (before, after) in sides], fill, values.dtype)
    result[tuple(slice(before, before + size) for size, (before, _) in sides)] = values
    return result


@kernel("PAD", "PADV2", stacks=_leaves_batch)
def pad(call: Call, x: Operand, margins: Operand, value: Operand | None = None) -> Moved:
    fill = real_zero(call) if value is None else value.values.reshape(())
    return Moved(padded(x.values, margins_in(margins, len(x.shape)), fill))


@kernel("MIRROR_PAD", stacks=_leaves_batch)
def mirror_pad(call: Call, x: Operand, margins: Operand) -> Moved:
    widths = margins_in(margins, len(x.shape))
    repeats_edge = call.options["mode"] == "SYMMETRIC"
    for axis, size in enumerate(x.shape):
        if max(widths[axis]) > (most := max(size - (not repeats_edge), 0)):
            raise InvalidOperator(
                f"axis {axis} is padded by {max(widths[axis])}, but {call.options['mode']} "
                f"can mirror at most {most} of its {size} elements"
            )
    if repeats_edge:
        return Moved(np.pad(x.values, widths, "symmetric"))
    return Moved(np.pad(x.values, widths, "reflect"))
