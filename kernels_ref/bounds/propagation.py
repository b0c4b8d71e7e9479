"""Float32 arithmetic on values that are themselves known only to within a bound.

Each function gives the float64 result for the inputs' values, and a bound that covers both what
the inputs' bounds can do to it and the roundings of the step itself.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from flatbuf.dtype import Array
from kernels_ref.bounds.roundoff import UNIT, rounding_bound, sum_bound
from kernels_ref.numerics.dynamic_range import Quantizer
from kernels_ref.results import Estimate


@dataclass(frozen=True)
class Terms:
    """Part of a sum. A runtime may interleave the parts, so only `total` counts the roundings."""

    value: Array
    carried: Array | float
    """The effect of the inputs' bounds."""
    magnitude: Array
    count: int


def exactly(value: ArrayLike) -> Estimate:
    return Estimate(np.asarray(value, np.float64), 0.0)


def reach(x: Estimate) -> Array:
    """The largest magnitude that `x` can have."""
    largest: Array = np.abs(x.value) + x.bound
    return largest


def term(x: Estimate) -> Terms:
    return Terms(x.value, x.bound, reach(x), 1)


def along_last_axis(x: Estimate) -> Terms:
    parts = np.broadcast_arrays(x.value, x.bound, reach(x))
    value, carried, magnitude = (part.sum(-1, keepdims=True) for part in parts)
    return Terms(value, carried, magnitude, x.value.shape[-1])


def dot(x: Estimate, weights: Array) -> Terms:
    """x · weightsᵀ."""
    sizes = np.abs(weights).T
    carried = np.broadcast_to(x.bound, x.value.shape) @ sizes
    return Terms(x.value @ weights.T, carried, np.abs(x.value) @ sizes + carried, len(sizes))


def dynamic_range_dot(x: Estimate, weights: Array, quantize: Quantizer) -> Terms:
    """x · weightsᵀ, with each row of x first quantized to int8."""
    rows = quantize(x.value.astype(np.float32), -1)
    step, real = rows.scale.astype(np.float64), rows.real()
    moved: Array | float = 0.0
    if np.any(x.bound):
        # The ends of the range can move, which stretches the grid, and a value close enough to
        # a tie can land on another step.
        ends = np.broadcast_to(x.bound, real.shape).max(-1, keepdims=True)
        stretch = np.where(step > 0, 2 * ends / (127 * step), 0) + 4 * UNIT
        slack = np.abs(x.value - real) + x.bound + stretch * reach(x) + 256 * UNIT * step
        jump = np.where(step > 0, np.floor(slack / step + 0.5) * step, 2 * ends)
        moved = jump + stretch * (np.abs(real) + jump)
    # The products are summed in integers; a conversion and three scalings follow.
    sums = dot(Estimate(real, moved), weights)
    return Terms(sums.value, sums.carried, sums.magnitude, 4)


def total(*parts: Terms) -> Estimate:
    value, carried, magnitude = (
        np.asarray(sum(getattr(part, name) for part in parts))
        for name in ("value", "carried", "magnitude")
    )
    return Estimate(value, carried + sum_bound(magnitude, sum(part.count for part in parts)))


def product(a: Estimate, b: Estimate) -> Estimate:
    carried = np.abs(a.value) * b.bound + a.bound * reach(b)
    # Two roundings, since a constant factor may itself be a rounded product.
    return Estimate(a.value * b.value, carried + rounding_bound(reach(a) * reach(b), 2))


def negative(x: Estimate) -> Estimate:
    return Estimate(-x.value, x.bound)


def monotone(function: Callable[[Array], Array], x: Estimate, own: float = 0.0) -> Estimate:
    """A function that never turns round, computed with an absolute error of `own`."""
    value = function(x.value)
    below, above = (np.abs(function(x.value + side * x.bound) - value) for side in (-1, 1))
    return Estimate(value, np.maximum(below, above) + own)
