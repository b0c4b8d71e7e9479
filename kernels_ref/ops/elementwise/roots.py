"""Quantized SQRT and RSQRT."""

from functools import partial

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.errors import Unsupported
from kernels_ref.notebook import note
from kernels_ref.numerics.fixed_point import inverse_sqrt, multiply_and_shift
from kernels_ref.numerics.scales import DOUBLE_M32, Precision, both_precisions, in_float64
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.elementwise.functions import function_of
from kernels_ref.ops.elementwise.tabulated import INT16_RULES, dequantized, int16_formulas
from kernels_ref.pointwise import Formula, Pointwise
from kernels_ref.registry import kernel
from kernels_ref.rounding import Multiplier, to_integer

_FIXED = "a fixed-point inverse square root, then rounded twice"


@kernel(
    "SQRT",
    types=(DType.INT8, DType.INT16),
    rules={"double": "the root in float32, / scale; truncated, so half a step low on average"},
    stacks=True,
)
def sqrt(call: Call, x: Operand) -> Pointwise:
    return _root(call, x, {"double": _truncated_root})


@kernel(
    "RSQRT", types=(DType.INT8,), rules={"double": _FIXED, "double_m32": DOUBLE_M32}, stacks=True
)
def rsqrt(call: Call, x: Operand) -> Pointwise:
    return _root(call, x, both_precisions(_fixed_inverse_root))


@kernel(
    "RSQRT",
    types=(DType.INT16,),
    rules={rule: INT16_RULES[rule] for rule in ("double", "fma")}
    | {"fixed32": f"{_FIXED} (TFLite Micro)"},
    stacks=True,
)
def rsqrt_int16(call: Call, x: Operand) -> Pointwise:
    # A square root is correctly rounded in every C library.
    tables = {rule: int16_formulas()[rule] for rule in ("double", "fma")}
    return _root(call, x, tables | {"fixed32": partial(_fixed_inverse_root, in_float64)})


def _root(call: Call, x: Operand, formulas: dict[str, Formula]) -> Pointwise:
    if (x.values < x.zero).any():
        raise Unsupported(f'"{x.tensor.name}" holds a negative number, which has no square root')
    return Pointwise(call, (x,), formulas, function_of(call).real)


def _truncated_root(call: Call, x: Operand) -> Array:
    # SqrtEvalQuantized in elementwise.cc.
    steps = note("root / scale in float32", np.sqrt(dequantized(x)) / call.output.scale)
    return note("truncated", to_integer(np.trunc(steps))) + call.output.zero


def _fixed_inverse_root(precision: Precision, call: Call, x: Operand) -> Array:
    # RsqrtEvalQuantizedInt8 in elementwise.cc.
    centred, fraction_bits = x.centred(), 20
    m, shift = inverse_sqrt(centred)
    root = note("2^20 / √x", multiply_and_shift(np.ones_like(m), m, shift + fraction_bits))
    product = np.sqrt(x.scale, dtype=np.float64) * call.output.scale
    scales = Multiplier(np.asarray(product), np.asarray(np.sqrt(x.scale) * call.output.scale))
    m, shift = Multiplier.of(1 / precision(scales).real).fixed_point
    stored = multiply_and_shift(root, m, shift - fraction_bits) + call.output.zero
    return np.where(centred == 0, call.output.dtype.limits[1], stored)
