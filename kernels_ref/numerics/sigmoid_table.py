"""The int16 logistic and tanh of LiteRT's reference kernels and of TFLite Micro.

Both interpolate one table of 65,536 · logistic(i / 24), and give Q0.15. `multiplier` and `shift`
scale the input to steps of 1 / (3 · 4096); a multiplier of 0 stands for Q3.12 shifted left.
"""

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.notebook import note
from kernels_ref.rounding import shift_ties_up

# The entries were tuned for the least interpolation error, so no formula gives them. They are
# sigmoid_table_uint16 in LiteRT's kernels/internal/common.h, as the rise from each to the next.
# fmt: off
_RISES = (
    683, 682, 680, 680, 676, 674, 670, 667, 661, 657, 651, 645, 638, 632, 624, 616, 608, 599, 591,
    581, 572, 562, 552, 542, 532, 521, 511, 500, 489, 478, 467, 456, 446, 434, 424, 412, 402, 391,
    381, 370, 360, 349, 340, 329, 320, 310, 300, 291, 283, 273, 264, 256, 248, 240, 231, 224, 216,
    209, 202, 195, 188, 182, 175, 169, 162, 158, 151, 146, 140, 136, 130, 126, 121, 117, 112, 108,
    104, 100, 96, 93, 89, 86, 82, 79, 76, 74, 70, 68, 65, 62, 60, 58, 56, 53, 51, 49, 48, 45, 44,
    42, 40, 38, 38, 35, 34, 33, 32, 30, 29, 28, 27, 26, 24, 24, 23, 22, 20, 21, 19, 18, 18, 17, 17,
    15, 15, 15, 14, 13, 13, 12, 12, 11, 11, 11, 10, 9, 9, 9, 9, 8, 7, 8, 7, 7, 7, 6, 6, 6, 5, 6, 5,
    5, 5, 4, 4, 5, 4, 3, 4, 4, 3, 3, 3, 3, 3, 3, 3, 2, 3, 2, 2, 2, 3, 1, 2, 2, 2, 2, 1, 2, 1, 2, 1,
    1, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 0, 1, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 0, 1, 0, 1,
    0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0,
    0, 0, 0, 0, 0, 0, 0, 1,
)
# fmt: on
_TABLE = np.cumsum([32768, *_RISES])


def table_logistic(x: Array, multiplier: int, shift: int) -> Array:
    scaled = _scaled(x, multiplier, shift)
    upper = _interpolated(np.abs(scaled), 9, beyond=0x7FFF << 10)
    # Mirroring before the rounding, less one, keeps the function symmetric about one half.
    mirrored = np.where(scaled >= 0, upper, (1 << 25) - upper - 1)
    return note("/ 2^10, ties upward", shift_ties_up(mirrored, 10))


def table_tanh(x: Array, multiplier: int, shift: int) -> Array:
    """tanh(x) = 2 · logistic(2x) − 1."""
    scaled = _scaled(x, multiplier, shift)
    upper = _interpolated(np.abs(scaled), 8, beyond=0xFFFF << 8) - (1 << 23)
    mirrored = np.where(scaled >= 0, upper, -upper - 1)
    return note("/ 2^8, ties upward", shift_ties_up(mirrored, 8))


def _scaled(x: Array, multiplier: int, shift: int) -> Array:
    wide = x.astype(np.int64)
    scaled = shift_ties_up(wide * multiplier, shift) if multiplier else wide * 3 << shift
    return note("input · 3 · 4096", scaled)


def _interpolated(x: Array, bits: int, beyond: int) -> Array:
    segment = np.minimum(x >> bits, len(_RISES) - 1)
    start, rise = _TABLE[segment], _TABLE[segment + 1] - _TABLE[segment]
    inside = (start << bits) + rise * (x & (1 << bits) - 1)
    return note("interpolated", np.where(x >> bits < len(_RISES), inside, beyond))
