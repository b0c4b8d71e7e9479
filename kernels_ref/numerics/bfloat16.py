"""bfloat16, the upper half of a float32. NumPy has no such type, so it is held as its bits."""

import numpy as np

from flatbuf.dtype import Array


def from_bfloat16(bits: Array) -> Array:
    return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)


def to_bfloat16(values: Array) -> Array:
    """From float32, ties to even."""
    bits = values.view(np.uint32)
    rounded = bits + 0x7FFF + (bits >> 16 & 1) >> 16
    return np.where(np.isnan(values), bits >> 16 & 0x8000 | 0x7FC0, rounded).astype(np.uint16)


def cut_to_bfloat16(values: Array) -> Array:
    """From float32, toward zero."""
    return np.asarray(values.view(np.uint32) >> 16, np.uint16)
