"""Sums whose terms are at hand, so that the bound can follow them and not only their number.

An addition errs by up to UNIT times the partial sum, so the worst case of n terms is n · UNIT ·
Σ|term|: past a few thousand, more than a whole term. Real kernels stay far below it, since their
partial sums are smaller and most roundings cancel. Both can be read off the terms.
"""

from math import prod

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.bounds.roundoff import PROVED_TERMS, UNIT, deep_sum_bound, likely, sum_bound
from kernels_ref.results import Estimate

_LANES = 16
"""A kernel may keep several sums side by side, each of every second, fourth… term."""
_STRETCHES = 16
"""Parts of the terms whose drifts may not cancel, since the sum's last bit differs among them."""
_MOST_STUDIED = 1 << 26
"""Windows that overlap repeat their terms. Past this many, they are not laid out."""


def summed(terms: Array, sizes: Array, axes: tuple[int, ...], extra: int = 0) -> Estimate:
    """The sum along `axes`. `extra` counts further roundings of each term, or of the sum.

    `sizes` is |terms|, which the caller may have without a copy, as both may be views.
    """
    count = prod(terms.shape[axis] for axis in axes)
    total, magnitude = (np.asarray(x.sum(axes, np.float64)) for x in (terms, sizes))
    if count <= PROVED_TERMS or not terms.size or terms.size > _MOST_STUDIED:
        return Estimate(total, deep_sum_bound(magnitude, abs(total), count, extra))
    rows = np.moveaxis(terms, axes, range(-len(axes), 0)).reshape(total.size, count)
    rows = np.pad(rows.astype(np.float32), [(0, 0), (0, -count % (_LANES * _STRETCHES))])
    reach = _reach(rows)
    # A mean may scale its terms before it adds them.
    drift = np.maximum(_drift(rows, reach), count * _drift(rows / count, reach / count))
    additions = (likely(count) * UNIT * reach + 2 * drift).reshape(total.shape)
    return Estimate(total, _narrowed(magnitude, count, extra, additions))


def running_sums(terms: Array) -> Estimate:
    """Along axis 0."""
    sums, magnitude = terms.cumsum(0, np.float64), np.abs(terms).cumsum(0, np.float64)
    if len(terms) <= PROVED_TERMS:
        return Estimate(sums, sum_bound(magnitude, len(terms)))
    counts = np.arange(1, len(terms) + 1).reshape(-1, *[1] * (terms.ndim - 1))
    reach = 2 * np.maximum.accumulate(np.abs(sums))
    drift = np.maximum.accumulate(np.abs(terms.cumsum(0, np.float32) - sums))
    return Estimate(
        sums, _narrowed(magnitude, counts, 0, likely(counts) * UNIT * reach + 2 * drift)
    )


def _narrowed(magnitude: Array, count: int | Array, extra: int, additions: Array) -> Array:
    own = sum_bound(magnitude, 1, extra) + sum_bound(np.zeros(()), count)
    return np.asarray(np.fmin(sum_bound(magnitude, count, extra), own + additions))


def _reach(rows: Array) -> Array:
    """No partial sum is larger, whichever stretch of whichever lanes it covers."""
    running = rows.reshape(len(rows), -1, _LANES).cumsum(1, np.float64)
    return np.asarray((running.max(1, initial=0) - running.min(1, initial=0)).sum(-1))


def _drift(rows: Array, reach: Array) -> Array:
    """What is left over when each term is rounded to the partial sum's last bit.

    Equal terms all round one way, and tiny ones vanish. Each last bit is tried, down to where even
    its worst case is less than what chance is allowed.
    """
    stretches = rows.reshape(len(rows), _STRETCHES, -1)
    last_bit = np.spacing(reach.astype(np.float32))[:, None, None]
    worst = np.zeros(len(rows))
    for _ in range(rows.shape[1].bit_length() // 2):
        steps = stretches / last_bit
        steps -= np.rint(steps)
        worst = np.maximum(worst, np.abs(steps.sum(-1)).sum(-1) * last_bit[:, 0, 0])
        last_bit = last_bit / 2
    return worst
