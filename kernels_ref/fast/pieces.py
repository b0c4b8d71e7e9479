"""Cuts a large array into pieces that stay in the cache while many passes go over them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from flatbuf.dtype import Array

_PIECE = 65536
# NumPy pays for every row, so rows of a few channels are laid side by side.
_ROW = 2048


@dataclass(frozen=True)
class Pieces:
    """An array seen as rows of `width` elements, each row a whole number of pixels."""

    channels: int
    width: int
    slices: tuple[slice, ...]

    def rows(self, values: Array) -> Array:
        return values.reshape(-1, self.width)

    def spread(self, per_channel: Array, dtype: DTypeLike) -> Array:
        """One value, or one per channel, as one per column."""
        row = np.empty((self.width // self.channels, self.channels), dtype)
        row[:] = per_channel
        return row.reshape(-1)

    def gather(self, per_column: Array) -> Array:
        """The reverse of `spread`: one column per channel, to be reduced along the rows."""
        return per_column.reshape(*per_column.shape[:-1], -1, self.channels)


@lru_cache(maxsize=1024)
def pieces_of(size: int, channels: int) -> Pieces:
    pixels = size // channels
    abreast = next(n for n in range(max(1, _ROW // channels), 0, -1) if pixels % n == 0)
    rows, step = pixels // abreast, max(1, _PIECE // (abreast * channels))
    slices = tuple(slice(start, start + step) for start in range(0, rows, step))
    return Pieces(channels, abreast * channels, slices)


def plus_per_channel(values: Array, per_channel: Array) -> Array:
    """The sum, in the memory of `values` where it can be."""
    if not (values.ndim and values.size):
        return np.asarray(values + per_channel)
    pieces = pieces_of(values.size, values.shape[-1])
    rows = pieces.rows(values)
    rows += pieces.spread(per_channel, values.dtype)
    return rows.reshape(values.shape)
