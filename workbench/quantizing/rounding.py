"""Rounds a layer's weights so that its output, and not each weight, has the least error.

This is GPTQ (Frantar et al., 2022): the terms are rounded in turn, and those that remain make up
for each error. In the form of Chee et al. (QuIP, 2023) it needs one factorization and no inverse.
The quantizer's own GPTQ takes the covariance of channels alone, which does not fit a convolution.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flatbuf.dtype import Array
from workbench.quantizing.layers import Grid, Layer, Rounded
from workbench.quantizing.moments import Moments

_SHARES = np.linspace(1, 0.3, 15, dtype=np.float32)
"""Of the min/max scale. The one that serves plain rounding best is where the trials start."""
_TRIALS = {4: (0.92, 1.0, 1.08, 1.18, 1.3), 8: (1.0,)}
"""By bits, the multiples of that scale with which the layer is rounded in full."""
_DAMPING = 0.01
_SHRINKAGE = 0.3
_LEAST_PEAK = 1e-9
_LEAST_BLOCK_SCALE = 2.0**-24
_TERMS_AT_ONCE = 64


class _Factor(NamedTuple):
    """Of one span's covariance, with its terms in `order`."""

    order: Array
    feedback: Array
    """[group, term, earlier term]: how much of the earlier one's error a term makes up for."""
    costs: Array
    """[group, term]: what a squared error costs that no later term can make up for."""
    variances: Array


def round_by_error(layer: Layer, grid: Grid, moments: Moments) -> Rounded:
    mean = moments.mean
    weights = layer.weights.reshape(len(mean), -1, mean.shape[1])
    factors, variances = [], np.empty(mean.shape, np.float32)
    for span, covariance in zip(moments.spans, moments.covariances(), strict=True):
        if layer.bias is None:  # Nothing can then take up the error's mean.
            covariance += mean[:, span, None] * mean[:, None, span]
        factor = _factor(covariance, moments.patches)
        factors.append(factor._replace(order=factor.order + span.start))
        variances[:, span] = factor.variances
    start = _plain_scales(layer.weights, variances.repeat(weights.shape[1], 0), grid)
    trials = np.stack([_storable(start * np.float32(k), grid) for k in _TRIALS[grid.bits]])
    steps, errors = _round(weights, trials, factors, grid)
    best = np.broadcast_to(_per_scale(errors[..., None], grid).argmin(0)[:, 0], errors.shape[1:])
    steps = steps[best, np.arange(len(best))]
    scales = trials[best[: len(start)], np.arange(len(start))]
    if layer.bias is None:
        return Rounded(steps, scales, None)
    lost = (layer.weights - steps * _spread(scales, steps.shape)).reshape(weights.shape)
    return Rounded(steps, scales, layer.bias + (lost @ mean[..., None]).reshape(-1))


def _factor(covariance: Array, patches: int) -> _Factor:
    terms = covariance.shape[-1]
    variances = covariance.diagonal(axis1=1, axis2=2).clip(0, None)
    # Few patches show correlations that are not there, and terms as idle that are not.
    floor = _DAMPING * variances.mean(1, keepdims=True) + (1e-4 * variances.mean() or 1)
    damped = variances * (1 + _DAMPING + _SHRINKAGE * terms / patches) + floor
    covariance[:, np.arange(terms), np.arange(terms)] = damped
    # The busiest terms go first, while there are others to make up for them. The factor that is
    # wanted is upper triangular: it is the lower one of the reversed order.
    backwards = variances.sum(0).argsort(kind="stable")
    lower = np.linalg.cholesky(covariance[:, backwards[:, None], backwards])
    pivots = lower.diagonal(axis1=1, axis2=2).copy()
    lower /= pivots[:, None]
    feedback = np.ascontiguousarray(lower[:, ::-1, ::-1].mT)
    return _Factor(backwards[::-1], feedback, pivots[:, ::-1] ** 2, variances + floor)


def _plain_scales(weights: Array, variances: Array, grid: Grid) -> Array:
    """Those with the least error if each weight is simply rounded to its nearest step."""
    low, high = _limits(grid)
    blocks = weights.reshape(len(weights), grid.scales[1], -1)
    peaks = np.abs(blocks).max(2)
    peaks = peaks if grid.scales[0] > 1 else peaks.max(keepdims=True)
    widest = np.maximum(peaks, np.float32(_LEAST_PEAK)) / high
    shares, errors = _SHARES if grid.bits < 8 else _SHARES[:1], []
    for share in shares:
        exact = blocks / (widest * share)[..., None]
        lost = np.square(exact - np.rint(exact).clip(low, high))
        errors.append(np.vecdot(lost, variances.reshape(blocks.shape)) * share**2)
    return np.asarray(widest * shares[_per_scale(np.stack(errors), grid).argmin(0)])


def _round(
    weights: Array, trials: Array, factors: Sequence[_Factor], grid: Grid
) -> tuple[Array, Array]:
    """For each trial's scales: the steps [trial, channel, term], and the error [trial, channel]."""
    (groups, rows, terms), (low, high) = weights.shape, _limits(grid)
    # The trials lie side by side as further channels, and the terms become the leading axis.
    scales = np.broadcast_to(trials, (len(trials), groups * rows, grid.scales[1]))
    scales = scales.reshape(len(trials), groups, rows, -1).transpose(1, 3, 0, 2)
    scales = scales.reshape(groups, grid.scales[1], -1)
    steps = np.empty((groups, terms, scales.shape[2]), np.int8)
    errors = np.zeros((groups, scales.shape[2]))
    for order, feedback, costs, _ in factors:
        lost = np.tile(weights.mT[:, order], len(trials))  # Each weight, until it is rounded.
        for start in range(0, len(order), _TERMS_AT_ONCE):
            run = slice(start, start + _TERMS_AT_ONCE)
            aims = lost[:, run] + feedback[:, run, :start] @ lost[:, :start]
            for k, term in enumerate(order[run], start):
                aim = aims[:, k - start] + (feedback[:, k, None, start:k] @ lost[:, start:k])[:, 0]
                scale = scales[:, term * grid.scales[1] // terms]
                steps[:, term] = nearest = np.rint(aim / scale).clip(low, high)
                lost[:, k] -= (real := nearest * scale)
                errors += costs[:, k, None] * np.square(aim - real, dtype=np.float64)
    by_trial = steps.reshape(groups, terms, len(trials), rows).transpose(2, 0, 3, 1)
    totals = errors.reshape(groups, len(trials), rows).transpose(1, 0, 2)
    return by_trial.reshape(len(trials), -1, terms), totals.reshape(len(trials), -1)


def _per_scale(errors: Array, grid: Grid) -> Array:
    """[trial, channel, block], summed over the channels if they share their scale."""
    return errors if grid.scales[0] > 1 else errors.sum(1, keepdims=True)


def _spread(scales: Array, shape: tuple[int, ...]) -> Array:
    return scales if scales.shape[1] == 1 else scales.repeat(shape[1] // scales.shape[1], 1)


def _limits(grid: Grid) -> tuple[int, int]:
    """The specification leaves out int8's lowest value."""
    high = (1 << grid.bits - 1) - 1
    return -high - (grid.bits < 8), high


def _storable(scales: Array, grid: Grid) -> Array:
    """A block's scale is stored as float16, and XNNPACK keeps only the 8 bits of a bfloat16."""
    if not grid.is_blockwise:
        return scales
    fraction, exponent = np.frexp(scales.clip(_LEAST_BLOCK_SCALE, 65280))
    return np.asarray(np.ldexp(np.rint(fraction * 256), exponent - 8).astype("f2"), np.float32)
