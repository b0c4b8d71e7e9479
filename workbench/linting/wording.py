"""Phrases that several rules share."""

from collections.abc import Sequence

import numpy as np

from flatbuf.dtype import Array

_LISTED = 5


def listed(numbers: Sequence[int] | Array) -> str:
    more = ", ..." if len(numbers) > _LISTED else ""
    return ", ".join(map(str, numbers[:_LISTED])) + more


def in_channels(chosen: Array) -> str:
    """Where a mask over channels is set, with a leading space; nothing if there is only one."""
    found = np.flatnonzero(chosen)
    if chosen.size == 1:
        return ""
    if found.size == chosen.size:
        return f" in all {chosen.size:,} channels"
    if found.size == 1:
        return f" in channel {found[0]} of {chosen.size:,}"
    return f" in {found.size:,} of {chosen.size:,} channels ({listed(found)})"


def grid(scale: float, zero_point: int) -> str:
    """With the fewest digits that tell one float32 from the next."""
    return f"scale {np.float32(scale)!s} and zero point {zero_point}"


def power(bits: int) -> str:
    return f"2^{bits} = {1 << bits:,}"
