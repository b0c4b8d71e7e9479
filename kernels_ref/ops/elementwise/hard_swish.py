"""Quantized HARD_SWISH: x times a gate that rises from 0 at −3 to 1 at 3, all in 16 bits."""

from collections.abc import Callable
from functools import partial

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.errors import Unsupported
from kernels_ref.notebook import note
from kernels_ref.numerics.fixed_point import WORD16
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.elementwise.functions import function_of
from kernels_ref.pointwise import Pointwise
from kernels_ref.registry import INT8S, kernel
from kernels_ref.rounding import Multiplier, shift_ties_away, shift_ties_up, to_integer

Shift = Callable[[Array, int], Array]


@kernel(
    "HARD_SWISH",
    types=INT8S,
    rules={
        "double": "16-bit fixed point; the product with the gate truncated, ties away from zero",
        "double_up": "the product with the gate rounded downward, ties upward (NEON on Arm)",
    },
    stacks=True,
)
def hard_swish(call: Call, x: Operand) -> Pointwise:
    formulas = {
        "double": partial(_gated, np.trunc, shift_ties_away),  # reference/hard_swish.h.
        "double_up": partial(_gated, np.floor, shift_ties_up),  # optimized/optimized_ops.h.
    }
    return Pointwise(call, (x,), formulas, function_of(call).real)


def _gated(to_whole: np.ufunc, shifted: Shift, call: Call, x: Operand) -> Array:
    fine, fine_scale = x.centred() << 7, x.scale / 128
    m, shift = _multiplier16(fine_scale / call.output.scale)
    if shift > 0:
        raise Unsupported("the input's scale is at least 128 times the output's")
    ungated = note("x in fine output steps, ties upward", WORD16.multiply(fine, m))
    product = ungated * note("gate in Q0.15", _gate(shifted, fine, fine_scale))
    # Not rounding to nearest here offsets the upward bias of the two products before.
    gated = note("product / 2^15", to_integer(to_whole(product / 2**15)))
    return note("in steps", shifted(gated, -shift)) + call.output.zero


def _gate(shifted: Shift, fine: Array, fine_scale: np.float32) -> Array:
    """x / 3 in Q0.15, whose saturation is the clamp; then moved from [−1, 1] to [0, 1]."""
    m, shift = _multiplier16(fine_scale / np.float32(3 / 32768))
    if shift > 0:  # The last bit of the shift waits, so that only it can decide a saturation.
        third = WORD16.saturate(WORD16.multiply(WORD16.saturate(fine << shift - 1), m) << 1)
    else:
        third = shifted(WORD16.multiply(fine, m), -shift)
    return np.asarray(third + (1 << 15) >> 1)


def _multiplier16(real: np.float32) -> tuple[int, int]:
    m, shift = Multiplier.of(real).fixed_point
    return min(int(shift_ties_up(m, 16)), WORD16.largest), int(shift)
