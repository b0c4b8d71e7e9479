"""The lookup tables that quantized functions are computed with."""

from collections.abc import Callable

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.notebook import note
from kernels_ref.numerics.libm import EXACT, Libm
from kernels_ref.rounding import round_half_away, shift_ties_up, to_integer

_SEGMENTS = 512


def int16_table(
    function: Callable[[Array], Array], ends: Array, output_ends: Array, libm: Libm = EXACT
) -> Array:
    """513 samples of a function between two ends, in the ends' own float type.

    LiteRT's LUTPopulateInt16. Each sample is moved by half of the error that interpolation makes
    in the middle of its segment. The output's range is spread over 65,536 steps, not 65,535.
    """
    step = (ends[1] - ends[0]) / _SEGMENTS
    per_unit = 65536 / (output_ends[1] - output_ends[0])
    knots = libm.multiply_add(np.arange(_SEGMENTS + 1, dtype=ends.dtype), step, ends[0])
    values = function(knots)
    samples = round_half_away(values[:-1] * per_unit)
    interpolated = round_half_away(libm.multiply_add(values[1:], per_unit, samples) / 2)
    middles = round_half_away(function(knots[:-1] + step / 2) * per_unit)
    moved = samples - round_half_away((interpolated - middles) / 2)
    last = round_half_away(function(ends[1:]) * per_unit)
    # Where the function overflows, the correction is ∞ − ∞ and the sample stands as it is.
    table = np.append(np.where(np.isfinite(moved), moved, samples), last)
    return np.clip(to_integer(table), -32768, 32767)


def interpolate(table: Array, x: Array) -> Array:
    """LiteRT's LUTLookup: the top 9 bits of an int16 choose a segment, and the rest a point."""
    segment = (x >> 7) + _SEGMENTS // 2
    start = note("table entry", table[segment])
    rise = note("rise to the next entry", table[segment + 1] - start)
    return note("interpolated, ties upward", start + shift_ties_up(rise * (x & 127), 7))
