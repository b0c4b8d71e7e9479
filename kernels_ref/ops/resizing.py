"""Resizing an image. Like the pools, it works on stored values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from flatbuf.dtype import Array, DType, Shape
from kernels_ref.bounds.roundoff import UNIT, sum_bound
from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.axes import IMAGE, integers, require_axes
from kernels_ref.notebook import note
from kernels_ref.numerics.libm import EXACT, FUSED, Libm
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.movement.moved import itself
from kernels_ref.registry import FLOAT, QUANTIZED, kernel
from kernels_ref.results import Bounded, LazyEstimate, Variants
from kernels_ref.rounding import BASELINE, round_half_away, shift_ties_away, shift_ties_up

_HALF = np.float32(0.5)


@dataclass(frozen=True)
class _Taps:
    """For each output position, the two inputs around it and the weight of the second."""

    low: Array
    high: Array
    weight: Array


@dataclass(frozen=True)
class _Axis:
    """Where along the input each output position lies, in each kernel's own arithmetic."""

    before: int
    after: int
    align_corners: bool
    half_pixel: bool

    @property
    def spans(self) -> tuple[int, int]:
        inset = self.align_corners and self.after > 1
        return self.before - inset, self.after - inset

    @property
    def step32(self) -> np.float32:
        return np.float32(self.spans[0]) / np.float32(self.spans[1])

    @property
    def outputs32(self) -> Array:
        return np.arange(self.after, dtype=np.float32)

    def exact(self) -> _Taps:
        half = self.half_pixel / 2
        return self._inside((np.arange(self.after) + half) * np.divide(*self.spans) - half)

    def float32(self, libm: Libm) -> _Taps:
        # reference/resize_bilinear.h, ComputeInterpolationValues.
        half = _HALF * self.half_pixel
        at = libm.multiply_add(self.outputs32 + half, self.step32, -half)
        low = np.maximum(np.floor(at), 0)
        return _Taps(self._index(low), self._index(np.ceil(at)), at - low)

    def ten_bits(self) -> _Taps:
        # The step is rounded before it is multiplied, so positions drift along the axis.
        step = (1024 * self.spans[0] + self.spans[1] // 2) // self.spans[1]
        at = np.arange(self.after) * step + (step // 2 - 512) * self.half_pixel
        low = np.maximum(at >> 10, 0)
        return _Taps(self._index(low), self._index(at + 1023 >> 10), at - 1024 * low)

    def eleven_bits(self, libm: Libm) -> _Taps:
        # XNNPACK, indirection.c.
        offset = (_HALF * self.step32 - _HALF) * self.half_pixel
        taps = self._inside(libm.multiply_add(self.outputs32, self.step32, offset))
        return replace(taps, weight=np.rint(taps.weight * 2048).astype(np.int64))

    def nearest(self) -> Array:
        at = (self.outputs32 + _HALF * self.half_pixel) * self.step32
        return self._index(round_half_away(at) if self.align_corners else np.floor(at))

    def nearest_sixteen_bits(self) -> Array:
        # optimized_ops.h, ResizeNearestNeighbor.
        return self._index(np.arange(self.after) * ((self.before << 16) // self.after + 1) >> 16)

    def _inside(self, at: Array) -> _Taps:
        at = np.clip(at, 0, self.before - 1)
        return _Taps(self._index(at), self._index(np.ceil(at)), at - np.floor(at))

    def _index(self, at: Array) -> Array:
        return np.clip(at, 0, self.before - 1).astype(np.int64)


@dataclass(frozen=True, eq=False)
class _Resize:
    x: Operand
    rows: _Axis
    columns: _Axis

    @classmethod
    def of(cls, call: Call, x: Operand, size: Operand) -> "_Resize":
        require_axes(x, *IMAGE)
        sizes = integers(size, 2)
        if min(sizes) < 1:
            raise InvalidOperator(f"the new size is {sizes}; both numbers must be at least 1")
        modes = call.options["align_corners"], call.options["half_pixel_centers"]
        return cls(x, _Axis(x.shape[1], sizes[0], *modes), _Axis(x.shape[2], sizes[1], *modes))

    def pick(self, rows: Array, columns: Array) -> Array:
        return self.x.values[:, rows[:, None], columns]

    def corners(self, place: Callable[[_Axis], _Taps]) -> tuple[list[Array], Array, Array]:
        """The four neighbours in reading order, and the weights of the lower and the right two."""
        rows, columns = place(self.rows), place(self.columns)
        picked = [
            self.pick(row, column)
            for row in (rows.low, rows.high)
            for column in (columns.low, columns.high)
        ]
        return picked, rows.weight[:, None, None], columns.weight[:, None]

    def blend(self, place: Callable[[_Axis], _Taps], one: int = 1) -> Array:
        """The interpolation without rounding, for weights in units of 1 / `one`."""
        rows, columns = place(self.rows), place(self.columns)
        down = note("weight of the lower row", rows.weight[:, None, None])
        right = note("weight of the right column", columns.weight[:, None])
        x = self.x.values
        across = x.take(columns.low, 2) * (one - right) + x.take(columns.high, 2) * right
        upper, lower = across.take(rows.low, 1), across.take(rows.high, 1)
        return note("weighted sum", np.asarray(upper * (one - down) + lower * down))

    def ten_bits(self) -> Array:
        total = self.blend(_Axis.ten_bits, 1 << 10)
        return note("/ 2^20, ties away from zero", shift_ties_away(total, 20))

    def eleven_bits(self, libm: Libm) -> Array:
        total = self.blend(lambda axis: axis.eleven_bits(libm), 1 << 11)
        return note("/ 2^22, ties upward", shift_ties_up(total, 22))

    def float32(self, libm: Libm, *, weights_first: bool) -> Array:
        """The order of the float32 operations decides ties, so it is each kernel's own."""
        corners, down, right = self.corners(lambda axis: axis.float32(libm))
        a, b, c, d = (corner.astype(np.float32) for corner in corners)
        up, left = 1 - down, 1 - right
        if weights_first:  # optimized/resize_bilinear.h, ResizeBilinearGenericSmallChannel.
            terms = [(a, up * left), (b, up * right), (c, down * left), (d, down * right)]
        else:  # reference/resize_bilinear.h, ResizeBilinear.
            terms = [(a * up, left), (c * down, left), (b * up, right), (d * down, right)]
        total = np.multiply(*terms[1])
        for value, weight in (terms[0], *terms[2:]):
            total = libm.multiply_add(value, weight, total)
        rounded: Array = np.trunc(note("weighted sum in float32", total) + _HALF)
        return note("+ 0.5, truncated", rounded)

    def real(self, stored: Array) -> Array:
        return Operand(self.x.tensor, stored).real()

    def feeds(self, index: Shape) -> dict[str, Array]:
        neighbours = [corner[index] for corner in self.corners(_Axis.exact)[0]]
        return {"input": np.reshape(neighbours, (2, 2))}


@kernel(
    "RESIZE_BILINEAR",
    types=QUANTIZED,
    rules={
        BASELINE: "10-bit positions, which drift along a long axis; for uint8, float32",
        "fp32_up_fma": "uint8 in float32 with fused multiply-adds (Arm)",
        "weights_first": "uint8 in float32, with the two weights multiplied first",
        "weights_first_fma": "`weights_first` with fused multiply-adds (Arm)",
        "q11": "float32 positions, 11-bit weights, ties upward (XNNPACK)",
        "q11_fma": "`q11` with positions from a fused multiply-add (XNNPACK on Arm)",
    },
    stacks=True,
)
def bilinear(call: Call, x: Operand, size: Operand) -> Variants:
    resize = _Resize.of(call, x, size)
    variants: dict[str, Callable[[], Array]] = {BASELINE: resize.ten_bits}
    if x.dtype is DType.UINT8:
        variants = {
            BASELINE: partial(resize.float32, EXACT, weights_first=False),
            "fp32_up_fma": partial(resize.float32, FUSED, weights_first=False),
            "weights_first": partial(resize.float32, EXACT, weights_first=True),
            "weights_first_fma": partial(resize.float32, FUSED, weights_first=True),
        }
    if x.dtype.bits == 8:
        variants["q11"] = partial(resize.eleven_bits, EXACT)
        variants["q11_fma"] = partial(resize.eleven_bits, FUSED)
    return Variants(
        call.output, variants, lambda: resize.real(resize.blend(_Axis.exact)), feeds=resize.feeds
    )


@kernel("RESIZE_BILINEAR", types=FLOAT, stacks=True)
def float_bilinear(call: Call, x: Operand, size: Operand) -> Bounded:
    resize = _Resize.of(call, x, size)
    estimate = LazyEstimate(resize.blend(_Axis.exact), partial(_bilinear_bound, resize))
    return Bounded(call.output, {BASELINE: lambda: estimate}, feeds=resize.feeds)


def _bilinear_bound(resize: _Resize) -> Array:
    x = resize.x
    # A position is rounded at most four times, each by UNIT · length, and moving it by one pixel
    # changes the result by at most twice the largest value within reach. That reach is one pixel
    # more than the four neighbours, since a rounded position may cross into the next cell.
    magnitude = np.pad(np.abs(x.real()), [(0, 0), (1, 1), (1, 1), (0, 0)])
    tall = np.maximum.reduce([magnitude[:, k : k + x.shape[1]] for k in range(3)])
    largest = np.maximum.reduce([tall[:, :, k : k + x.shape[2]] for k in range(3)])
    drift = 4 * UNIT * (x.shape[1] + x.shape[2])
    # Half-pixel borders weigh one value by up to 1.5 and −0.5 on each axis: Σ|weight| ≤ 4.
    bound = 2 * drift * largest + sum_bound(4 * largest, 4, extra=3)
    return np.asarray(bound.take(resize.columns.exact().low, 2).take(resize.rows.exact().low, 1))


@kernel(
    "RESIZE_NEAREST_NEIGHBOR",
    rules={
        BASELINE: "positions in float32",
        "q16": "positions from a 16-bit fixed-point step, which can pick other pixels",
    },
    stacks=True,
)
def nearest(call: Call, x: Operand, size: Operand) -> Variants:
    resize = _Resize.of(call, x, size)
    rows, columns = resize.rows, resize.columns
    picked = resize.pick(rows.nearest(), columns.nearest())
    variants = {BASELINE: lambda: picked}
    if x.dtype.bits == 8 and not (rows.align_corners or rows.half_pixel):
        variants["q16"] = lambda: resize.pick(
            rows.nearest_sixteen_bits(), columns.nearest_sixteen_bits()
        )
    return Variants(call.output, variants, lambda: resize.real(picked), feeds=itself(picked))
