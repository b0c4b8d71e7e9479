"""A constant's values and the bytes that store them."""

from itertools import pairwise

import numpy as np

from flatbuf.dtype import Array, DType


def pack(values: Array, dtype: DType) -> Array:
    """The stored bytes, as a flat uint8 array that shares memory with `values` where it can."""
    if dtype is DType.STRING:
        return _pack_strings(values)
    held = np.ascontiguousarray(values, dtype.numpy).reshape(-1).view(np.uint8)
    if dtype.bits >= 8:
        return held
    per_byte = 8 // dtype.bits
    packed = np.zeros(-(-held.size // per_byte), np.uint8)
    for place in range(per_byte):  # the first value takes the lowest bits
        part = held[place::per_byte] & (1 << dtype.bits) - 1
        packed[: part.size] |= part << place * dtype.bits
    return packed


def unpack(stored: Array, dtype: DType) -> Array:
    """Every value in the bytes, flat. Raises ValueError if they cannot be values of this type."""
    if dtype is DType.STRING:
        return _unpack_strings(stored)
    if stored.size % dtype.numpy.itemsize:
        raise ValueError(f"{stored.size:,} bytes are not a whole number of {dtype} values")
    if dtype.bits >= 8:
        return stored.view(dtype.numpy)
    values = np.empty((stored.size, 8 // dtype.bits), dtype.numpy)
    for place in range(values.shape[1]):
        # Up to the top of the byte and down again, which extends the sign of a signed type.
        raised = stored << 8 - (place + 1) * dtype.bits
        values[:, place] = raised.view(dtype.numpy) >> 8 - dtype.bits
    return values.reshape(-1)


def stored_size(count: int, dtype: DType) -> int:
    """The bytes that `count` values of a fixed-width type take."""
    return -(-count * dtype.bits // 8)


def _pack_strings(values: Array) -> Array:
    """The count, the offset of each string and of the end, then the text."""
    strings = [item.encode() if isinstance(item, str) else bytes(item) for item in values.flat]
    offsets = np.cumsum([4 * (len(strings) + 2), *map(len, strings)])
    header = np.array([len(strings), *offsets], "<i4").tobytes()
    return np.frombuffer(header + b"".join(strings), np.uint8)


def _unpack_strings(stored: Array) -> Array:
    words = stored[: stored.size // 4 * 4].view("<i4")
    if not words.size or not 0 <= words[0] <= words.size - 2:
        raise ValueError("its count of strings does not fit its size")
    offsets = words[1 : int(words[0]) + 2].astype(np.int64)
    if offsets[0] < 0 or offsets[-1] > stored.size or (np.diff(offsets) < 0).any():
        raise ValueError("the offsets of its strings are out of order or past its end")
    text = stored.tobytes()
    strings = (text[start:stop] for start, stop in pairwise(offsets))
    return np.fromiter(strings, object, offsets.size - 1)
