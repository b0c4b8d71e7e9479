"""MEAN, SUM and AVERAGE_POOL_2D as depthwise convolutions with equal weights."""

from math import gcd, isqrt, prod
from typing import Any

import numpy as np

from flatbuf.model import Op
from kernels_ref.layout.windows import Window
from workbench.pinning.rewriting.draft import Draft, Unfit, require_fixed_sizes
from workbench.pinning.rewriting.layers import add_layer
from workbench.pinning.rewriting.multipliers import TIE_FREE, WHOLE, Fit

_FORM = TIE_FREE.followed_by(WHOLE)
_LANES = 16
"""A reduction's channels are folded to this many, since the filter has a column for each."""
_GOOD_FIT, _WORST_FIT = 0.001, 0.01
"""Errors of the gain: a quarter of a step at most, and about that of any pinned layer."""


def reduction(draft: Draft, op: Op) -> None:
    (x, axes_index), y = op.inputs, op.outputs[0]
    shape, stored = draft.tensors[x].shape, draft.tensors[axes_index].data
    if stored is None or not shape:
        raise Unfit("its axes are not constant")
    require_fixed_sizes(draft.tensors[x])
    axes = sorted({axis % len(shape) for axis in stored.ravel().tolist()})
    if 0 in axes and -1 in (draft.tensors[x].shape_signature or ()):
        raise Unfit("it reduces an axis whose size can change")
    draft.release(axes_index)
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    outer = [axis for axis in kept if axis < max(axes, default=0)]
    order = [*outer, *axes, *kept[len(outer) :]]
    if order != sorted(order):
        gathered = _like(draft, x, y, "transposed", tuple(shape[axis] for axis in order))
        draft.op("TRANSPOSE", [x, draft.integers(y, "order", order)], [gathered])
        x = gathered
    rows, count = (prod(shape[axis] for axis in group) for group in (outer, axes))
    _reduce(draft, x, y, rows, count, divisor=count if op.code == "MEAN" else 1)


def average_pool(draft: Draft, op: Op) -> None:
    x, y, options = op.inputs[0], op.outputs[0], op.options
    require_fixed_sizes(draft.tensors[x])
    batch, height, width, channels = draft.tensors[x].shape
    taps = options["filter_height"], options["filter_width"]
    window = Window.of(options, *taps)
    if any(window.rows.margins(height) + window.columns.margins(width)):
        raise Unfit("its windows hold fewer values at the border")
    activation = {"fused_activation_function": options["fused_activation_function"]}
    if taps == (height, width):
        _reduce(draft, x, y, batch, height * width, divisor=height * width, **activation)
    else:
        strides = {name: options[name] for name in ("stride_h", "stride_w")}
        _sum(draft, x, y, (1, *taps, channels), prod(taps), **strides, **activation)


def _reduce(
    draft: Draft, x: int, y: int, rows: int, count: int, divisor: float, **options: Any
) -> None:
    """Sum the middle axis of x, taken as [rows, count, the rest]."""
    inner = draft.tensors[x].size // (rows * count)
    lanes = gcd(inner, _LANES)
    rest = inner // lanes, lanes
    folded = draft.reshape(x, _like(draft, x, y, "folded", (rows, count, *rest)))
    part = max(k for k in range(1, isqrt(count) + 1) if count % k == 0)
    if part > 1 and _fit(draft, x, y, divisor).error > _GOOD_FIT:
        # No one multiplier is small enough, so groups are averaged first.
        count, divisor = count // part, divisor / part
        means = _like(draft, x, y, "partial", (rows, count, *rest))
        folded = _sum(draft, folded, means, (1, part, 1, lanes), part, stride_h=part, stride_w=1)
    total = draft.derived(y, "total", (rows, 1, *rest))
    draft.reshape(_sum(draft, folded, total, (1, count, 1, lanes), divisor, **options), y)


def _sum(
    draft: Draft, x: int, y: int, shape: tuple[int, ...], divisor: float, **options: Any
) -> int:
    fit = _fit(draft, x, y, divisor)
    if fit.error > _WORST_FIT:
        raise Unfit("no 8-bit weight comes near enough to its gain")
    # A bias of ±1 settles exact ties as a pool mostly does: away from the stored zero.
    bias = fit.remainder * (-1 if draft.format(x).zero < 0 else 1)
    weights = np.full(shape, fit.weight)
    return add_layer(draft, "DEPTHWISE_CONV_2D", x, y, weights, fit.multiplier, bias, **options)


def _fit(draft: Draft, x: int, y: int, divisor: float) -> Fit:
    # From a gain of 256 on, every sum but zero saturates.
    return _FORM.fit(min(draft.scale(x) / draft.scale(y) / divisor, 256))


def _like(draft: Draft, x: int, y: int, role: str, shape: tuple[int, ...]) -> int:
    """Named after y, and on the grid of x."""
    return draft.derived(y, role, shape, draft.tensors[x].quant)
