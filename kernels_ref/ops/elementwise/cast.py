"""CAST converts stored values as C does, and reads no scale."""

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.errors import Unsupported
from kernels_ref.operand import Call, Operand
from kernels_ref.registry import kernel

_OTHER_NUMBERS = (DType.BOOL, DType.BFLOAT16, DType.COMPLEX64, DType.COMPLEX128)


@kernel("CAST", stacks=True)
def cast(call: Call, x: Operand) -> Array:
    target = call.output.dtype
    for dtype in (x.dtype, target):
        if not (dtype.is_integer or dtype.is_float or dtype in _OTHER_NUMBERS):
            raise Unsupported(f"CAST has no reference kernel for {dtype}")
    values = _from_bfloat16(x.values) if x.dtype is DType.BFLOAT16 else x.values
    if values.dtype.kind == "c" and target.numpy.kind != "c":
        values = values.real
    if target is DType.BFLOAT16:
        return _to_bfloat16(values.astype(np.float32))
    if target.is_integer and values.dtype.kind == "f":
        return _saturated(values.astype(np.float64), target)
    return values.astype(target.numpy)


def _saturated(values: Array, target: DType) -> Array:
    """Truncated toward zero and held to the type's range; NaN becomes the highest value."""
    low, high = (np.array(end, target.numpy) for end in target.limits)
    # The highest 64-bit integers have no float, so the ends are put in after the conversion.
    inside = np.where((low < values) & (values < high), values, 0).astype(target.numpy)
    return np.select([values <= low, ~(values < high)], [low, high], inside)


def _from_bfloat16(bits: Array) -> Array:
    return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)


def _to_bfloat16(values: Array) -> Array:
    """The upper half of each float32, ties to even."""
    bits = values.view(np.uint32)
    rounded = bits + 0x7FFF + (bits >> 16 & 1) >> 16
    return np.where(np.isnan(values), bits >> 16 & 0x8000 | 0x7FC0, rounded).astype(np.uint16)
