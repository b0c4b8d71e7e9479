"""Reductions that do not rescale: of floats, of plain integers, and extremes of any type."""

from dataclasses import replace

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.bounds.roundoff import TINY, deep_sum_bound, rounding_bound
from kernels_ref.bounds.sums import running_sums, summed
from kernels_ref.layout.axes import axis_in, integers
from kernels_ref.layout.stacking import spares_batch
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.movement.gathering import checked_indices, coordinates
from kernels_ref.ops.reduction.groups import Groups
from kernels_ref.registry import FLOAT, INTEGERS, kernel
from kernels_ref.results import Bounded, Exact, Result
from kernels_ref.rounding import divide


def _exact(call: Call, groups: Groups, values: Array) -> Exact:
    result = Exact(np.asarray(values, call.output.dtype.numpy))
    result.feeds = groups.feeds
    return result


@kernel("REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL", stacks=spares_batch)
def extreme(call: Call, x: Operand, axes: Operand) -> Exact:
    groups = Groups.of(call, x, axes)
    low, high = (-np.inf, np.inf) if x.dtype.is_float else x.dtype.limits
    if call.code in ("REDUCE_MAX", "REDUCE_ANY"):
        return _exact(call, groups, groups.reduce(np.maximum, x.values, initial=low))
    return _exact(call, groups, groups.reduce(np.minimum, x.values, initial=high))


@kernel("MEAN", "SUM", types=FLOAT, stacks=spares_batch)
def float_sum(call: Call, x: Operand, axes: Operand) -> Bounded:
    groups = Groups.of(call, x, axes)
    divisor = groups.count if call.code == "MEAN" else 1
    # A mean may round 1 / count as well as the product with it.
    total = summed(x.values, np.abs(x.values), groups.axes, extra=2)
    value, bound = (np.reshape(part, groups.shape) / divisor for part in (total.value, total.bound))
    return replace(Bounded.of(call.output, value, bound + TINY), feeds=groups.feeds)


@kernel("MEAN", "SUM", types=INTEGERS, stacks=spares_batch)
def integer_sum(call: Call, x: Operand, axes: Operand) -> Exact:
    groups = Groups.of(call, x, axes)
    total = groups.reduce(np.add, x.values, dtype=np.int64)
    if call.code == "MEAN":
        total = divide(total, groups.count, "zero")  # As C does.
    return _exact(call, groups, total)


@kernel("REDUCE_PROD", types=(*FLOAT, *INTEGERS), stacks=spares_batch)
def product(call: Call, x: Operand, axes: Operand) -> Result:
    groups = Groups.of(call, x, axes)
    if x.dtype.is_integer:
        return _exact(call, groups, groups.reduce(np.multiply, x.values))
    value = groups.reduce(np.multiply, x.real())
    bounded = Bounded.of(call.output, value, rounding_bound(value, groups.count))
    return replace(bounded, feeds=groups.feeds)


@kernel("CUMSUM", types=(*FLOAT, *INTEGERS), stacks=spares_batch)
def cumulative_sum(call: Call, x: Operand, axis: Operand) -> Array | Bounded:
    along = axis_in(axis, len(x.shape))
    direction = -1 if call.options["reverse"] else 1

    def placed(sums: Array) -> Array:
        if call.options["exclusive"]:
            sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
        return np.moveaxis(sums[::direction], 0, along)

    terms = np.moveaxis(x.values, along, 0)[::direction]
    if x.dtype.is_integer:
        return placed(terms.cumsum(0))
    sums = running_sums(terms)
    return Bounded.of(call.output, placed(sums.value), placed(np.asarray(sums.bound)))


@kernel("SCATTER_ND")
def scatter(call: Call, indices: Operand, updates: Operand, shape: Operand) -> Array | Bounded:
    sizes = tuple(integers(shape))
    return _sums_at(call, coordinates(indices, sizes), updates, sizes)


@kernel("SEGMENT_SUM")
def segment_sum(call: Call, x: Operand, segments: Operand) -> Array | Bounded:
    count = max(integers(segments, x.shape[0]), default=-1) + 1
    return _sums_at(call, (checked_indices(segments, count),), x, (count, *x.shape[1:]))


def _sums_at(
    call: Call, index: tuple[Array, ...], terms: Operand, shape: tuple[int, ...]
) -> Array | Bounded:
    def gathered(values: Array) -> Array:
        sums = np.zeros(shape, values.dtype)
        np.add.at(sums, index, values)
        return sums

    if terms.dtype is not DType.FLOAT32:
        return gathered(terms.values)
    values = terms.real()
    total, magnitude, counts = map(gathered, (values, np.abs(values), np.ones_like(values)))
    return Bounded.of(call.output, total, deep_sum_bound(magnitude, np.abs(total), counts))
