"""RFFT2D and the parts of a complex number, which converters emit for an audio front end."""

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.bounds.roundoff import rounding_bound
from kernels_ref.layout.axes import integers
from kernels_ref.operand import Call, Operand
from kernels_ref.registry import FLOAT, kernel
from kernels_ref.results import Bounded

_COMPLEX = (DType.COMPLEX64, DType.COMPLEX128)
_BUTTERFLY_ERROR = 2.0**-46
"""A few float64 roundings at each of up to 28 levels, as a share of Σ|x|."""


@kernel("RFFT2D", types=FLOAT)
def rfft2d(call: Call, x: Operand, lengths: Operand) -> Bounded:
    """rfft2d.cc crops or pads the last two axes, transforms in float64, and rounds once."""
    rows, columns = integers(lengths, 2)
    cropped = x.real()[..., :rows, :columns]
    value = np.fft.rfft2(cropped, (rows, columns))
    magnitude = np.abs(cropped).sum((-2, -1), keepdims=True)
    return Bounded.of(call.output, value, rounding_bound(value) + _BUTTERFLY_ERROR * magnitude)


@kernel("COMPLEX_ABS", types=_COMPLEX, stacks=True)
def complex_abs(call: Call, x: Operand) -> Bounded:
    value = np.abs(x.values.astype(np.complex128))
    # Two squares, their sum and its root, or a C library's hypot, which does no worse.
    return Bounded.of(call.output, value, rounding_bound(value, 3))


@kernel("REAL", "IMAG", types=_COMPLEX, stacks=True)
def complex_part(call: Call, x: Operand) -> Array:
    return x.values.real if call.code == "REAL" else x.values.imag
