"""Blocks of pixels moved to or from the channel or batch axis."""

from math import prod

import numpy as np

from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.axes import IMAGE, integers, require_axes
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.movement.moved import Moved
from kernels_ref.ops.movement.padding import margins_in, padded, real_zero
from kernels_ref.registry import kernel


def _blocks_in(length: int, block: int, what: str) -> int:
    if block < 1 or length % block:
        raise InvalidOperator(f"{what}, {length}, does not divide into blocks of {block}")
    return length // block


def _require_image_or_line(x: Operand) -> None:
    if len(x.shape) != 3:
        require_axes(x, *IMAGE)


@kernel("SPACE_TO_DEPTH", stacks=True)
def space_to_depth(call: Call, x: Operand) -> Moved:
    require_axes(x, *IMAGE)
    (batch, height, width, depth), side = x.shape, call.options["block_size"]
    rows, columns = _blocks_in(height, side, "the height"), _blocks_in(width, side, "the width")
    blocks = x.values.reshape(batch, rows, side, columns, side, depth).swapaxes(2, 3)
    return Moved(blocks.reshape(batch, rows, columns, side * side * depth))


@kernel("DEPTH_TO_SPACE", stacks=True)
def depth_to_space(call: Call, x: Operand) -> Moved:
    require_axes(x, *IMAGE)
    (batch, rows, columns, channels), side = x.shape, call.options["block_size"]
    depth = _blocks_in(channels, side * side, "the depth")
    blocks = x.values.reshape(batch, rows, columns, side, side, depth).swapaxes(2, 3)
    return Moved(blocks.reshape(batch, rows * side, columns * side, depth))


@kernel("SPACE_TO_BATCH_ND")
def space_to_batch(call: Call, x: Operand, block: Operand, margins: Operand) -> Moved:
    _require_image_or_line(x)
    sides = integers(block, len(x.shape) - 2)
    values = padded(x.values, [(0, 0), *margins_in(margins, len(sides)), (0, 0)], real_zero(call))
    batch, *lengths, depth = values.shape
    counts = [_blocks_in(*pair, "a padded length") for pair in zip(lengths, sides, strict=True)]
    split = values.reshape(batch, *np.ravel([counts, sides], "F"), depth)
    # The place inside a block goes in front of the batch.
    moved = np.moveaxis(split, range(2, split.ndim - 1, 2), range(len(sides)))
    return Moved(moved.reshape(prod(sides) * batch, *counts, depth))


@kernel("BATCH_TO_SPACE_ND")
def batch_to_space(call: Call, x: Operand, block: Operand, crops: Operand) -> Moved:
    _require_image_or_line(x)
    sides = integers(block, len(x.shape) - 2)
    batch, *counts, depth = x.shape
    split = x.values.reshape(*sides, _blocks_in(batch, prod(sides), "the batch"), *counts, depth)
    moved = np.moveaxis(split, range(len(sides)), range(2, split.ndim - 1, 2))
    lengths = np.multiply(counts, sides).tolist()
    cuts = zip(lengths, margins_in(crops, len(sides)), strict=True)
    kept = [slice(before, max(length - after, 0)) for length, (before, after) in cuts]
    return Moved(moved.reshape(len(moved), *lengths, depth)[:, *kept])
