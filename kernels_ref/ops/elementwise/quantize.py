"""Conversions between real numbers and stored integers, and from one scale to another."""

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Op
from kernels_ref.bounds.roundoff import rounding_bound
from kernels_ref.errors import Unsupported
from kernels_ref.notebook import note
from kernels_ref.numerics.libm import EXACT, FUSED, Libm
from kernels_ref.numerics.scales import SINGLE_Q8, single_q8
from kernels_ref.operand import Call, Operand
from kernels_ref.pointwise import Formula, Pointwise
from kernels_ref.registry import FLOAT, QUANTIZED, Returned, kernel
from kernels_ref.results import Bounded, Variants
from kernels_ref.rounding import (
    Multiplier,
    Rescale,
    double,
    double_up,
    round_half_away,
    to_integer,
)
from kernels_ref.rules import DOUBLE, DOUBLE_UP

_SUB_BYTE = (DType.INT2, DType.INT4, DType.UINT4)


def _is_per_tensor(call: Call, op: Op) -> bool:
    quants = (call.graph.tensors[index].quant for index in (*op.inputs, *op.outputs))
    return all(quant is None or quant.scale.size <= 1 for quant in quants)


class _Steps(Variants):
    """`real` is in steps already, since the scale may differ from channel to channel."""

    def ideal(self) -> Array:
        return self.real()


@kernel(
    "QUANTIZE",
    types=FLOAT,
    rules={
        "double": "x / scale in float32, ties away from zero",
        "fp32": "x · (1 / scale) in float32, ties to even (XNNPACK, NEON loop)",
        "fp32_half": "x · (1 / scale) ± 0.5 in float32, truncated (the NEON loop on 32-bit Arm)",
        "fp64": "x / scale in float64, ties away from zero (the NEON loop's leftover)",
    },
    stacks=_is_per_tensor,
)
def quantize(call: Call, x: Operand) -> Variants:
    layout = Operand(call.output.tensor, x.values)
    scale, zero = layout.per_channel(layout.scales), layout.per_channel(layout.zero_points)
    if not scale.all():
        raise Unsupported(f'"{layout.tensor.name}" has a scale of zero')
    if np.isnan(x.values).any():
        raise Unsupported(f'"{x.tensor.name}" holds NaN, which no integer stands for')

    def stored(label: str, rounded: Array) -> Array:
        return np.asarray(note(label, to_integer(rounded)) + zero)

    def divided(values: Array) -> Array:
        steps = note(f"x / scale in {values.dtype}", values / scale)
        return stored("rounded, ties away from zero", round_half_away(steps))

    def multiplied() -> Array:
        steps = note("x · (1 / scale) in float32", x.values * (1 / scale))
        return stored("rounded, ties to even", np.rint(steps))

    def truncated() -> Array:
        # RoundToNearest in optimized/optimized_ops.h: ARMv7 has no conversion that rounds.
        steps = note("x · (1 / scale) in float32", x.values * (1 / scale))
        return stored("± 0.5, truncated", np.trunc(steps + np.copysign(np.float32(0.5), steps)))

    variants = {
        "double": lambda: divided(x.values),
        "fp32": multiplied,
        "fp32_half": truncated,
        "fp64": lambda: divided(x.real()),
    }
    return _Steps(call.output, variants, lambda: x.real() / scale + zero)


@kernel(
    "QUANTIZE",
    types=(*QUANTIZED, DType.INT32),
    rules={
        "double": DOUBLE,
        "double_up": DOUBLE_UP,
        "single_q8": SINGLE_Q8,
    },
    stacks=True,
)
def requantize(call: Call, x: Operand) -> Pointwise:
    def formula(rule: Rescale) -> Formula:
        def rescaled(call: Call, x: Operand) -> Array:
            multiplier = Multiplier.between(x.scale, 1, call.output.scale)
            return rule(note("accumulator", x.centred()), multiplier) + call.output.zero

        return rescaled

    formulas = {"double": formula(double)}
    if x.dtype.bits == call.output.dtype.bits == 8:
        formulas |= {"double_up": formula(double_up), "single_q8": formula(single_q8)}
    return Pointwise(call, (x,), formulas, np.positive)


@kernel(
    "DEQUANTIZE",
    types=(*QUANTIZED, *_SUB_BYTE),
    rules={
        "double": "(x − zero) · scale, rounded once",
        "offset_last": "x · scale + (−zero · scale), rounded three times (NEON loop on x86)",
        "offset_last_fma": "`offset_last` with the product and the sum rounded together (on Arm)",
    },
    stacks=_is_per_tensor,
)
def dequantize(call: Call, x: Operand) -> Variants:
    scale = x.per_channel(x.scales)

    def offset_last(libm: Libm) -> Array:
        # ScaleWithNewZeroPoint in optimized/optimized_ops.h.
        offset = note("−zero · scale in float32", np.float32(-x.zero) * scale)
        return libm.multiply_add(x.values.astype(np.float32), scale, offset)

    variants = {"double": lambda: note("x − zero", x.centred(np.float32)) * scale}
    if scale.size == 1:
        variants["offset_last"] = lambda: offset_last(EXACT)
        variants["offset_last_fma"] = lambda: offset_last(FUSED)
    return Variants(call.output, variants, x.real)


@kernel("DEQUANTIZE", types=(DType.FLOAT16,), stacks=True)
def widen(call: Call, x: Operand) -> Array:
    return x.values.astype(np.float32)


@kernel("FAKE_QUANT", types=FLOAT, stacks=True)
def fake_quant(call: Call, x: Operand) -> Returned:
    """Rounds to a grid of 2^num_bits values, moved so that zero is one of them."""
    # NudgeQuantizationRange and FakeQuantizeArray in quantization_util.cc.
    low, high = (np.asarray(call.options[end], np.float32) for end in ("min", "max"))
    last = np.float32(2 ** call.options["num_bits"] - 1)
    scale = (high - low) / last
    zero = round_half_away(np.clip(-low / scale, 0, last))
    low, high = -zero * scale, (last - zero) * scale
    steps = round_half_away((np.clip(x.values, low, high) - low) * (1 / scale))
    product = note("steps, ties away from zero", steps) * scale
    value = (product + low).astype(np.float64)
    # A fused multiply-add skips the product's rounding.
    return Bounded.of(call.output, value, rounding_bound(product) + rounding_bound(value, 2))
