"""Pools. They work on stored values, since their input and output share one scale."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from numpy.typing import DTypeLike

from flatbuf.dtype import Array, Shape
from kernels_ref.bounds.roundoff import TINY, rounding_bound
from kernels_ref.bounds.sums import summed
from kernels_ref.families import Scaling
from kernels_ref.layout.axes import IMAGE, require_axes
from kernels_ref.layout.windows import Window
from kernels_ref.notebook import note
from kernels_ref.numerics.reciprocal import RECIP_STEP, RECIP_STEP_RULE, stepped
from kernels_ref.operand import Call, Operand
from kernels_ref.registry import FLOAT, QUANTIZED, kernel
from kernels_ref.results import Bounded, Estimate, Variants
from kernels_ref.rounding import BASELINE, Multiplier, divide


@dataclass(frozen=True, eq=False)
class _Pool:
    call: Call
    x: Operand

    @cached_property
    def window(self) -> Window:
        require_axes(self.x, *IMAGE)
        options = self.call.options
        return Window.of(options, options["filter_height"], options["filter_width"])

    @cached_property
    def count(self) -> Array:
        """The taps of each window that lie inside the image. Padding is never averaged in."""
        image = (1, *self.x.shape[1:3], 1)
        return self.call.prepared(("count", image), lambda: self.total(np.ones(image), np.int64))

    def total(self, values: Array, dtype: DTypeLike) -> Array:
        totals: Array = self.window.slide(values).sum((3, 4), dtype)
        return totals

    def float_mean(self, values: Array) -> Estimate:
        # Dividing may round 1 / count as well as the product with it.
        total = summed(self.window.slide(values), self.window.slide(abs(values)), (3, 4), extra=2)
        return Estimate(total.value / self.count, total.bound / self.count + TINY)

    def bounded(self, value: Array, bound: Array | float) -> Bounded:
        variants = {BASELINE: lambda: Estimate(value, bound)}
        return Bounded(self.call.output, variants, self.call.activation, self.feeds)

    def feeds(self, index: Shape) -> dict[str, Array]:
        image, row, column, channel = index
        pixels = np.ones((1, *self.x.shape[1:3], 1), bool)
        inside = self.window.slide(pixels)[0, row, column, ..., 0]
        taps = self.window.slide(self.x.values)[image, row, column, ..., channel]
        return {"input": taps[inside]}


@kernel(
    "AVERAGE_POOL_2D",
    types=QUANTIZED,
    rules={BASELINE: "the sum of the stored values over their count, ties away from zero"},
    stacks=True,
)
def average_pool(call: Call, x: Operand) -> Variants:
    pool = _Pool(call, x)
    total = pool.total(x.values, np.int64)

    def divided() -> Array:
        mean = divide(note("sum", total), note("count", pool.count), "away")
        return note("sum / count, ties away from zero", mean)

    def real() -> Array:
        mean: Array = total / pool.count
        return (mean - x.zero) * float(x.scale) if x.is_quantized else mean

    def scaling() -> Scaling:
        limits = call.output.limits(call.activation)
        return Scaling(total, Multiplier.of(1 / pool.count), 0, limits, "pool")

    return Variants(call.output, {BASELINE: divided}, real, call.activation, pool.feeds, scaling)


@kernel(
    "MAX_POOL_2D",
    types=(*QUANTIZED, *FLOAT),
    rules={
        BASELINE: "the largest stored value",
        "even_clamp": "the activation's ends rounded with ties to even (XNNPACK)",
    },
    stacks=True,
)
def max_pool(call: Call, x: Operand) -> Variants:
    pool = _Pool(call, x)
    lowest = -np.inf if x.dtype.is_float else x.dtype.limits[0]
    # Tap by tap is several times faster than NumPy's reduction over the strided view.
    rows = reduce(np.maximum, np.moveaxis(pool.window.slide(x.values, lowest), 3, 0))
    largest = reduce(np.maximum, np.moveaxis(rows, 3, 0))
    variants, y = {BASELINE: lambda: largest}, call.output
    if y.is_quantized and (ends := y.even_limits(call.activation)) != y.limits(call.activation):
        variants["even_clamp"] = lambda: np.clip(largest, *ends)
    return Variants(y, variants, Operand(x.tensor, largest).real, call.activation, pool.feeds)


@kernel("AVERAGE_POOL_2D", types=FLOAT, stacks=True)
def float_average_pool(call: Call, x: Operand) -> Bounded:
    pool = _Pool(call, x)
    mean = pool.float_mean(x.values)
    return pool.bounded(mean.value, mean.bound)


@kernel("L2_POOL_2D", types=FLOAT, rules=RECIP_STEP_RULE, stacks=True)
def l2_pool(call: Call, x: Operand) -> Bounded:
    pool = _Pool(call, x)
    mean_square = pool.float_mean(x.real() ** 2)
    # The root falls furthest when the mean square is at the low end of its own bound.
    lowest = np.maximum(mean_square.value - mean_square.bound, 0)
    root = np.sqrt(mean_square.value)
    result = pool.bounded(root, root - np.sqrt(lowest) + rounding_bound(root, 4))
    # The root halves the error of 1 / count.
    by_step = {RECIP_STEP: lambda: stepped(result.estimate(BASELINE), root / 2)}
    return replace(result, variants={**result.variants, **by_step})
