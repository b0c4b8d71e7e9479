"""Tensor element types, and how NumPy holds each."""

from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


class DType(StrEnum):
    """Member names are the schema's; values are what reports print."""

    FLOAT32 = "float32"
    FLOAT16 = "float16"
    FLOAT64 = "float64"
    BFLOAT16 = "bfloat16"
    FLOAT8_E4M3FN = "float8_e4m3fn"
    FLOAT8_E5M2 = "float8_e5m2"
    INT2 = "int2"
    INT4 = "int4"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT4 = "uint4"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    BOOL = "bool"
    STRING = "string"
    COMPLEX64 = "complex64"
    COMPLEX128 = "complex128"
    RESOURCE = "resource"
    VARIANT = "variant"

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The type of this tensor's arrays. Types under a byte are held one to a byte."""
        return np.dtype(_HELD_AS.get(self, self.value))

    @property
    def bits(self) -> int:
        return _SUB_BYTE.get(self) or 8 * self.numpy.itemsize

    @property
    def is_integer(self) -> bool:
        return self.startswith(("int", "uint"))

    @property
    def is_float(self) -> bool:
        return self in (DType.FLOAT16, DType.FLOAT32, DType.FLOAT64)

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The lowest and highest value of an integer type or of BOOL."""
        if self is DType.BOOL:
            return 0, 1
        if self.startswith("uint"):
            return 0, (1 << self.bits) - 1
        return -(1 << self.bits - 1), (1 << self.bits - 1) - 1


_SUB_BYTE = {DType.INT2: 2, DType.INT4: 4, DType.UINT4: 4}
_HELD_AS = {
    DType.INT2: "int8",
    DType.INT4: "int8",
    DType.UINT4: "uint8",
    DType.STRING: "object",  # of bytes
    # NumPy has no type for the rest, so their arrays hold the raw bits.
    DType.BFLOAT16: "uint16",
    DType.FLOAT8_E4M3FN: "uint8",
    DType.FLOAT8_E5M2: "uint8",
    DType.RESOURCE: "uint8",
    DType.VARIANT: "uint8",
}
