"""Quantized LOGISTIC and TANH."""

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.notebook import note
from kernels_ref.numerics.fixed_point import WORD16, WORD32, Word
from kernels_ref.numerics.scales import power_of_two
from kernels_ref.numerics.sigmoid_table import table_logistic, table_tanh
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.elementwise.functions import function_of
from kernels_ref.ops.elementwise.tabulated import (
    BYTE_RULES,
    XNNPACK_FORMULAS,
    XNNPACK_RULES,
    byte_formulas,
)
from kernels_ref.pointwise import Formula, Pointwise
from kernels_ref.registry import INT8S, kernel
from kernels_ref.rounding import Multiplier, double, shift_ties_away


@kernel(
    "LOGISTIC",
    "TANH",
    types=INT8S,
    rules=BYTE_RULES | XNNPACK_RULES | {"fixed32": "gemmlowp's 32-bit function (TFLite Micro)"},
    stacks=True,
)
def sigmoid(call: Call, x: Operand) -> Pointwise:
    formulas = byte_formulas(call) | XNNPACK_FORMULAS
    # The fixed-point kernel reads no output scale, so it is right only for the usual one.
    usual = (1 / 256, -128) if call.code == "LOGISTIC" else (1 / 128, 0)
    if x.dtype is DType.INT8 and (float(call.output.scale), call.output.zero) == usual:
        formulas["fixed32"] = _fixed32
    return Pointwise(call, (x,), formulas, function_of(call).real)


@kernel(
    "LOGISTIC",
    "TANH",
    types=(DType.INT16,),
    rules={
        "double": "an interpolated table of 256 values of the logistic function",
        "fixed16": "gemmlowp's 16-bit function, for an input in Q3.12 (or Q4.11, for TANH)",
    },
    stacks=True,
)
def sigmoid_int16(call: Call, x: Operand) -> Pointwise:
    formulas: dict[str, Formula] = {"double": _interpolated}
    if _shift_to_q3(call, x) is not None:
        formulas["fixed16"] = _fixed16
    return Pointwise(call, (x,), formulas, function_of(call).real)


def _shift_to_q3(call: Call, x: Operand) -> int | None:
    exponent = power_of_two(x.scale)
    shifts = (0, 1) if call.code == "TANH" else (0,)
    return exponent + 12 if exponent is not None and exponent + 12 in shifts else None


def _interpolated(call: Call, x: Operand) -> Array:
    # TanhPrepare and SigmoidPrepare in activations.cc.
    function = table_tanh if call.code == "TANH" else table_logistic
    if (shift := _shift_to_q3(call, x)) is not None:
        return function(x.values, 0, shift)
    multiplier, shift = float(x.scale) * 3 * 4096, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    return function(x.values, note("multiplier, truncated", int(multiplier)), note("shift", shift))


def _gemmlowp(call: Call, word: Word, x: Array, integer_bits: int) -> Array:
    function = word.tanh if call.code == "TANH" else word.logistic
    return note("function in Q0", function(note(f"input in Q{integer_bits}", x), integer_bits))


def _fixed16(call: Call, x: Operand) -> Array:
    # The int16 Logistic and Tanh in optimized/optimized_ops.h.
    return _gemmlowp(call, WORD16, WORD16.saturate(x.centred() << (_shift_to_q3(call, x) or 0)), 3)


def _fixed32(call: Call, x: Operand) -> Array:
    # The int8 functions in reference/integer_ops/logistic.h and tanh.h.
    centred, to_q4 = x.centred(), Multiplier.of(float(x.scale) * 2**27)
    result = _gemmlowp(call, WORD32, double(centred, to_q4), 4)
    steps = shift_ties_away(result, 24 if call.code == "TANH" else 23)
    stored = note("in steps, ties away from zero", steps) + call.output.zero
    radius = int(np.ldexp(15, 27 - int(to_q4.fixed_point[1])))
    return np.select([centred <= -radius, centred >= radius], [-128, 127], stored)
