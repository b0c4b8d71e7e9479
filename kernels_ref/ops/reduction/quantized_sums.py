"""MEAN and SUM of quantized values. The sum is exact; runtimes differ in how they rescale it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.errors import Unsupported
from kernels_ref.layout.stacking import spares_batch
from kernels_ref.notebook import note
from kernels_ref.numerics.fixed_point import multiply_and_shift
from kernels_ref.numerics.libm import EXACT, FUSED, Libm
from kernels_ref.operand import Call, Format, Operand
from kernels_ref.ops.reduction.groups import Groups
from kernels_ref.registry import QUANTIZED, kernel
from kernels_ref.results import Variants
from kernels_ref.rounding import (
    BASELINE,
    Multiplier,
    Rescale,
    divide,
    double,
    double_up,
    round_half_away,
    to_integer,
)


@dataclass(frozen=True, eq=False)
class _Sums:
    """The sums of the stored values, and the ways to rescale them once divided by `divisor`."""

    groups: Groups
    y: Format
    divisor: int

    @property
    def x(self) -> Operand:
        return self.groups.x

    @cached_property
    def stored(self) -> Array:
        if not self.groups.count:
            raise Unsupported("its input is empty")
        return self.groups.reduce(np.add, self.x.values, dtype=np.int64)

    @property
    def centred(self) -> Array:
        return self.stored - self.groups.count * self.x.zero

    @property
    def multiplier(self) -> Multiplier:
        return Multiplier.of(float(self.x.scale) / float(self.y.scale))

    def real(self) -> Array:
        return self.centred * float(self.x.scale) / self.divisor

    def fixed_point(self) -> Array:
        # reference/reduce.h, QuantizedMeanOrSum: the divisor is folded into m, which truncates.
        m, shift = map(int, self.multiplier.fixed_point)
        room = min(self.divisor.bit_length() - 1, 32, 31 + shift)
        folded = np.asarray((m << room) // self.divisor), np.asarray(shift - room)
        centred = note("accumulator", self.centred)
        return multiply_and_shift(centred, *folded) + self.y.zero

    def offset(self, rule: Rescale) -> Array:
        # optimized/integer_ops/mean.h: the zero points become one offset, rounded on its own.
        x, y, half = self.x, self.y, np.float32(0.5)
        moved = np.float32(x.zero) * x.scale / y.scale
        offset = y.zero - int(moved + np.copysign(half, moved))
        multiplier = Multiplier.of(x.scale / (np.float32(self.divisor) * y.scale))
        rescaled = rule(note("sum of the stored values", self.stored), multiplier)
        return rescaled + note("offset for both zero points", offset)

    def float_even(self, libm: Libm) -> Array:
        # XNNPACK, operators/reduce-nd.c.
        x, y = self.x, self.y
        factor = x.scale / y.scale * (1 / np.float32(self.divisor))
        zeros = np.asarray(-self.groups.count * x.zero, np.float32)
        offset = np.float32(libm.multiply_add(zeros, factor, np.float32(y.zero)))
        return note("rounded, ties to even", np.rint(self._scaled(factor, offset, libm)))

    def float_away(self, libm: Libm) -> Array:
        # optimized/reduce.h, QuantizedMeanOrSum.
        factor = self.x.scale / self.y.scale
        offset = np.float32(-self.x.zero) * factor * np.float32(self.groups.count)
        rounded = to_integer(round_half_away(self._scaled(factor, offset, libm)))
        return note("rounded, ties away from zero", rounded) + self.y.zero

    def rescale_first(self) -> Array:
        # TFLite 2.9, reference/integer_ops/mean.h.
        rescaled = double(note("accumulator", self.centred), self.multiplier)
        mean = divide(rescaled, self.divisor, "away")
        return note("/ count, ties away from zero", mean) + self.y.zero

    def mean_first(self) -> Array:
        # TFLite 2.9, reference/reduce.h: Mean where nothing is rescaled, else QuantizedMeanOrSum.
        x, y, sums = self.x, self.y, note("sum of the stored values", self.stored)
        if (x.scale, x.zero) == (y.scale, y.zero):
            return note("/ count, toward zero", divide(sums, self.divisor, "zero"))
        mean = note("/ count in float32", sums.astype(np.float32) / np.float32(self.divisor))
        factor = note("multiplier in float32", x.scale / y.scale)
        rounded = round_half_away(mean * factor + np.float32(-x.zero) * factor)
        return note("rounded, ties away from zero", to_integer(rounded)) + y.zero

    def _scaled(self, factor: np.float32, offset: np.float32, libm: Libm) -> Array:
        sums = note("sum of the stored values", self.stored).astype(np.float32)
        note("multiplier in float32", factor)
        note("offset in float32", offset)
        return note("sum × multiplier + offset", libm.multiply_add(sums, factor, offset))


_FLOAT_RULES = {
    "fp32": "sum · multiplier + offset in float32, ties to even (XNNPACK)",
    "fp32_fma": "`fp32` with fused multiply-adds (XNNPACK on Arm)",
}


@kernel(
    "MEAN",
    types=QUANTIZED,
    rules={
        BASELINE: "the centred sum times a fixed-point multiplier that includes 1 / count",
        "offset": "the stored sum rescaled by `double`, plus a separately rounded offset",
        "offset_up": "`offset` with `double_up` (the builtin kernel's vector loop)",
        **_FLOAT_RULES,
        "mean_first": "a float32 mean, rescaled; truncated at equal scales (older releases)",
        "rescale_first": "the centred sum rescaled by `double`, then divided (older releases)",
    },
    stacks=spares_batch,
)
def mean(call: Call, x: Operand, axes: Operand) -> Variants:
    groups = Groups.of(call, x, axes)
    sums = _Sums(groups, call.output, groups.count)
    variants: dict[str, Callable[[], Array]] = {BASELINE: sums.fixed_point}
    is_pool = len(x.shape) == 4 and groups.axes == (1, 2) and groups.keep_dims
    if x.dtype.bits == 8:
        if is_pool:
            variants["offset"] = partial(sums.offset, double)
            variants["offset_up"] = partial(sums.offset, double_up)
        variants["fp32"] = partial(sums.float_even, EXACT)
        variants["fp32_fma"] = partial(sums.float_even, FUSED)
    if is_pool:
        variants["rescale_first"] = sums.rescale_first
    variants["mean_first"] = sums.mean_first
    return Variants(call.output, variants, sums.real, feeds=groups.feeds)


@kernel(
    "SUM",
    types=QUANTIZED,
    rules={
        BASELINE: "the centred sum times a fixed-point multiplier",
        "fp32_away": "sum · multiplier + offset in float32, ties away from zero",
        "fp32_away_fma": "`fp32_away` with a fused multiply-add (Arm)",
        **_FLOAT_RULES,
    },
    stacks=spares_batch,
)
def total(call: Call, x: Operand, axes: Operand) -> Variants:
    sums = _Sums(Groups.of(call, x, axes), call.output, divisor=1)
    variants: dict[str, Callable[[], Array]] = {
        BASELINE: sums.fixed_point,
        "fp32_away": partial(sums.float_away, EXACT),
        "fp32_away_fma": partial(sums.float_away, FUSED),
        "fp32": partial(sums.float_even, EXACT),
        "fp32_fma": partial(sums.float_even, FUSED),
    }
    return Variants(call.output, variants, sums.real, feeds=sums.groups.feeds)
