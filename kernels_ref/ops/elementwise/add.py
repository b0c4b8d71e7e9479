"""Quantized ADD and SUB: both inputs are brought to one fine scale, summed, and rescaled."""

from collections.abc import Callable
from functools import partial

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.layout.stacking import constants_spare_batch
from kernels_ref.notebook import note
from kernels_ref.numerics.scales import power_of_two
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.elementwise.broadcast_runs import RUNS_RULE, with_runs
from kernels_ref.ops.elementwise.plain import plain_integers
from kernels_ref.pointwise import Formula, Pointwise, check_same_type
from kernels_ref.registry import INT8S, QUANTIZED, Returned, kernel
from kernels_ref.rounding import (
    Multiplier,
    double,
    high_multiply,
    shift_ties_away,
    shift_ties_up,
    to_integer,
)

_SIGNS = {"ADD": 1, "SUB": -1}
_RULES = {
    "double": "each input and then the sum rescaled in fixed point; int16 with power-of-two "
    "scales and `pot_scale_int16` is only shifted",
    "shift_first": "each input shifted before its multiplication, so rounded once (NEON loop)",
    "shift_down": "each input's shift rounds downward (NEON loop for uint8 or a broadcast scalar)",
    **RUNS_RULE,
    "single_q20": "21-bit multipliers with one shift, rounded once; ties upward (XNNPACK)",
    "rescaled": "int16 with power-of-two scales, rescaled like any other (TFLite Micro)",
}

Aligner = Callable[[Array, Multiplier, int], Array]
"""x · 2^headroom · multiplier, as an integer."""


@kernel("ADD", "SUB", types=QUANTIZED, rules=_RULES, stacks=constants_spare_batch)
def add(call: Call, a: Operand, b: Operand) -> Returned:
    check_same_type(a, b)
    if a.dtype is DType.INT16 and not a.is_quantized:
        return plain_integers(call, a, b)
    real = np.add if call.code == "ADD" else np.subtract
    result = Pointwise(call, (a, b), _formulas(call, a, b), real, call.activation, {"single_q20"})
    if call.code == "ADD" and a.dtype in INT8S:
        return with_runs(result, a, b)
    return result


def _formulas(call: Call, a: Operand, b: Operand) -> dict[str, Formula]:
    reference = partial(_rescaled_sum, align_twice)
    if _only_shifts(call, a, b):
        return {"double": _shifted_sum, "rescaled": reference}
    formulas: dict[str, Formula] = {"double": reference}
    if call.code == "ADD":
        formulas["shift_first"] = partial(_rescaled_sum, _align_shift_first)
        formulas["shift_down"] = partial(_rescaled_sum, _align_shift_down)
    if a.dtype is not DType.INT16:
        formulas["single_q20"] = _single_q20
    return formulas


def common_scale(a: Operand, b: Operand) -> float:
    """Twice the larger scale, so that neither input's multiplier exceeds one half."""
    return 2 * float(max(a.scale, b.scale))


def _rescaled_sum(align: Aligner, call: Call, a: Operand, b: Operand) -> Array:
    # LiteRT's reference/integer_ops/add.h.
    headroom = 15 if a.dtype is DType.INT16 else 20
    scale = common_scale(a, b)
    first = align(a.centred(), Multiplier.of(float(a.scale) / scale), headroom)
    note("first input on the common scale", first)
    second = align(b.centred(), Multiplier.of(float(b.scale) / scale), headroom)
    note("second input on the common scale", second)
    total = note("accumulator", first + _SIGNS[call.code] * second)
    to_output = Multiplier.of(scale / 2**headroom / float(call.output.scale))
    return double(total, to_output) + call.output.zero


def align_twice(x: Array, multiplier: Multiplier, headroom: int) -> Array:
    return double(x << headroom, multiplier)


def _align_shift_first(x: Array, multiplier: Multiplier, headroom: int) -> Array:
    # AddElementwiseInt8 and AddElementwiseInt16 in optimized/integer_ops/add.h.
    m, shift = multiplier.fixed_point
    return high_multiply(note("shifted, rounding downward", x << headroom >> -shift), m)


def _align_shift_down(x: Array, multiplier: Multiplier, headroom: int) -> Array:
    # AddScalarBroadcast there, and the uint8 AddElementwise in optimized/optimized_ops.h.
    m, shift = multiplier.fixed_point
    return note("× m / 2^31, ties upward", high_multiply(x << headroom, m)) >> -shift


def _single_q20(call: Call, a: Operand, b: Operand) -> Array:
    # XNNPACK's xnn_init_qs8_add_minmax_scalar_params and qs8-vadd.
    ratios = np.array([a.scale, b.scale]) / call.output.scale
    shift = note("shift", int(np.clip(21 - np.frexp(ratios.max())[1], 0, 62)))
    first, second = to_integer(np.rint(np.ldexp(ratios, shift)))
    note("first multiplier", first)
    note("second multiplier", second)
    total = note("accumulator", a.centred() * first + _SIGNS[call.code] * b.centred() * second)
    return note("/ 2^shift, ties upward", shift_ties_up(total, shift)) + call.output.zero


def _only_shifts(call: Call, a: Operand, b: Operand) -> bool:
    if a.dtype is not DType.INT16 or not call.options.get("pot_scale_int16"):
        return False
    first, second, output = (power_of_two(x.scale) for x in (a, b, call.output))
    return first is not None and second is not None and max(first, second) == output


def _shifted_sum(call: Call, a: Operand, b: Operand) -> Array:
    # The int16 Add in reference/add.h, and Sub16 in reference/reference_ops.h.
    first, second = (
        shift_ties_away(x.centred(), round(np.log2(call.output.scale / x.scale))) for x in (a, b)
    )
    note("first input shifted, ties away from zero", first)
    note("second input shifted, ties away from zero", second)
    return np.asarray(first + _SIGNS[call.code] * second)
