"""Several tensors into one, and one into several."""

from functools import partial

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Op
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.layout.axes import axis_in, checked_axis, integers
from kernels_ref.layout.stacking import is_constant, stacks_if
from kernels_ref.notebook import note
from kernels_ref.numerics.libm import EXACT, FUSED, Libm
from kernels_ref.operand import Call, Format, Operand
from kernels_ref.ops.movement.moved import Moved, itself
from kernels_ref.registry import kernel
from kernels_ref.results import Variants
from kernels_ref.rounding import BASELINE, round_half_away


def _joins_within_samples(call: Call, op: Op) -> bool:
    parts = [call.graph.tensors[index] for index in op.inputs]
    rank = len(parts[0].shape) + (call.code == "PACK")
    constant = any(is_constant(call.graph, index) for index in op.inputs)
    constant |= not all(part.size for part in parts)
    return call.options["axis"] not in (0, -rank) and not constant


@kernel(
    "CONCATENATION",
    rules={
        BASELINE: "a copy; uint8 of another scale is rescaled in float32, ties away from zero",
        "fp32_away_fma": "uint8 rescaled with a fused multiply-add (Arm)",
    },
    stacks=_joins_within_samples,
)
def concatenation(call: Call, *parts: Operand) -> Moved | Variants:
    if call.activation != "NONE":
        raise Unsupported("no runtime applies a fused activation to a concatenation")
    # Scalars are joined as vectors of one element.
    arrays = [np.atleast_1d(part.values) for part in parts]
    axis = checked_axis(call.options["axis"], arrays[0].ndim)
    if len({(array.ndim, array.shape[:axis], array.shape[axis + 1 :]) for array in arrays}) > 1:
        raise InvalidOperator(
            f"the shapes {', '.join(str(list(part.shape)) for part in parts)} "
            f"may differ only along axis {axis}"
        )
    stored, y = np.concatenate(arrays, axis), call.output
    if y.dtype != "uint8" or not y.is_quantized or all(_same_grid(part, y) for part in parts):
        return Moved(stored)

    def rescaled(libm: Libm) -> Array:
        # reference/concatenation.h, ConcatenationWithScaling.
        steps = np.concatenate([_in_steps(part, y, libm) for part in parts], axis)
        rounded = round_half_away(note("value × multiplier + offset, in float32", steps))
        return note("rounded, ties away from zero", rounded) + y.zero

    def real() -> Array:
        return np.concatenate([part.real() for part in parts], axis)

    variants = {BASELINE: partial(rescaled, EXACT), "fp32_away_fma": partial(rescaled, FUSED)}
    return Variants(y, variants, real, feeds=itself(stored))


def _same_grid(x: Format, y: Format) -> bool:
    return bool(x.scale == y.scale and x.zero == y.zero)


def _in_steps(x: Operand, y: Format, libm: Libm) -> Array:
    if _same_grid(x, y):
        return x.centred(np.float32)
    factor = x.scale * (1 / y.scale)
    return libm.multiply_add(x.values.astype(np.float32), factor, -x.zero * factor)


@kernel("PACK", stacks=_joins_within_samples)
def pack(call: Call, *parts: Operand) -> Moved:
    if len({part.shape for part in parts}) > 1:
        shapes = ", ".join(str(list(part.shape)) for part in parts)
        raise InvalidOperator(f"the shapes {shapes} must all be the same")
    axis = checked_axis(call.options["axis"], len(parts[0].shape) + 1)
    return Moved(np.stack([part.values for part in parts], axis))


@kernel("UNPACK", stacks=lambda call, op: call.options["axis"] > 0)
def unpack(call: Call, x: Operand) -> list[Moved]:
    axis = checked_axis(call.options["axis"], len(x.shape))
    return [Moved(part.squeeze(axis)) for part in _cut(call, x, axis, [1] * len(call.outputs))]


@kernel("SPLIT", stacks=stacks_if(0, lambda axis: axis[0] > 0))
def split(call: Call, axis: Operand, x: Operand) -> list[Moved]:
    along, count = axis_in(axis, len(x.shape)), len(call.outputs)
    return [Moved(part) for part in _cut(call, x, along, [x.shape[along] // count] * count)]


@kernel("SPLIT_V", stacks=stacks_if(2, lambda axis: axis[0] > 0))
def split_v(call: Call, x: Operand, sizes: Operand, axis: Operand) -> list[Moved]:
    along, lengths = axis_in(axis, len(x.shape)), integers(sizes, len(call.outputs))
    if lengths.count(-1) == 1:
        lengths[lengths.index(-1)] = x.shape[along] - (sum(lengths) + 1)
    return [Moved(part) for part in _cut(call, x, along, lengths)]


def _cut(call: Call, x: Operand, axis: int, lengths: list[int]) -> list[Array]:
    if sum(lengths) != x.shape[axis] or min(lengths) < 0:
        raise InvalidOperator(
            f"axis {axis} of {list(x.shape)} cannot be cut into {len(call.outputs)} outputs "
            f"of the sizes {lengths}"
        )
    return np.split(x.values, np.cumsum(lengths[:-1], dtype=int), axis)
