"""CAST converts stored values as C does, and reads no scale."""

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.errors import Unsupported
from kernels_ref.numerics.bfloat16 import from_bfloat16, to_bfloat16
from kernels_ref.operand import Call, Operand
from kernels_ref.registry import kernel

_OTHER_NUMBERS = (DType.BOOL, DType.BFLOAT16, DType.COMPLEX64, DType.COMPLEX128)


@kernel("CAST", stacks=True)
def cast(call: Call, x: Operand) -> Array:
    target = call.output.dtype
    for dtype in (x.dtype, target):
        if not (dtype.is_integer or dtype.is_float or dtype in _OTHER_NUMBERS):
            raise Unsupported(f"CAST has no reference kernel for {dtype}")
    values = from_bfloat16(x.values) if x.dtype is DType.BFLOAT16 else x.values
    if values.dtype.kind == "c" and target.numpy.kind != "c":
        values = values.real
    if target is DType.BFLOAT16:
        return to_bfloat16(values.astype(np.float32))
    if target.is_integer and values.dtype.kind == "f":
        return _saturated(values.astype(np.float64), target)
    return values.astype(target.numpy)


def _saturated(values: Array, target: DType) -> Array:
    """Truncated toward zero and held to the type's range; NaN becomes the highest value."""
    low, high = (np.array(end, target.numpy) for end in target.limits)
    # The highest 64-bit integers have no float, so the ends are put in after the conversion.
    inside = np.where((low < values) & (values < high), values, 0).astype(target.numpy)
    return np.select([values <= low, ~(values < high)], [low, high], inside)
