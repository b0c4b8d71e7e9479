"""Quantized functions that runtimes work out in float32, most of them into a table."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.notebook import note
from kernels_ref.numerics.libm import EXACT, FUSED, Libm
from kernels_ref.numerics.tables import int16_table, interpolate
from kernels_ref.operand import Call, Format, Operand
from kernels_ref.ops.elementwise.functions import GELU_CUBIC, function_of
from kernels_ref.pointwise import Formula, Pointwise
from kernels_ref.registry import INT8S, kernel
from kernels_ref.rounding import round_half_away, to_integer

Transform = Callable[[Libm, Call, Array], Array]
"""A function in float32, operation for operation as the runtime has it."""


def _ends(tensor: Format) -> Array:
    """The real numbers that the lowest and the highest stored value stand for."""
    ends: Array = (np.array(tensor.dtype.limits, np.float32) - tensor.zero) * tensor.scale
    return ends


def _gelu(libm: Libm, call: Call, x: Array) -> Array:
    # GeluTransform and GeluTransformApproximate in reference/gelu.h.
    if not call.options.get("approximate"):
        return 0.5 * x * libm.apply("erfc", x * -math.sqrt(0.5))
    cubic = libm.multiply_add(GELU_CUBIC * x * x, x, x)
    gate: Array = 1 + libm.apply("tanh", math.sqrt(2 / math.pi) * cubic)
    return 0.5 * x * gate


_TRANSFORMS: dict[str, Transform] = {
    "LOGISTIC": lambda libm, call, x: 1 / (1 + libm.apply("exp", -x)),
    "TANH": lambda libm, call, x: libm.apply("tanh", x),
    "ELU": lambda libm, call, x: np.where(x < 0, libm.apply("expm1", x), x),
    "GELU": _gelu,
    "EXP": lambda libm, call, x: libm.apply("exp", x),
    # Outside their domains, these two give an end of the output's range.
    "LOG": lambda libm, call, x: np.where(x > 0, libm.apply("log", x), _ends(call.output)[0]),
    "RSQRT": lambda libm, call, x: np.where(x > 0, 1 / np.sqrt(x), _ends(call.output)[1]),
}

_LIBMS = {
    "double": EXACT,
    "libm": Libm(local=True),
    "fma": FUSED,
    "libm_fma": Libm(local=True, fused=True),
}
_LIBM_WAYS = {
    "libm": "with the last bits of this machine's C library",
    "fma": "with each product and sum rounded together (on Arm)",
    "libm_fma": "with this machine's C library and with fused products",
}
_LIBM_RULES = {rule: f"the baseline {way}" for rule, way in _LIBM_WAYS.items()}
BYTE_RULES = {
    "double": "the function in correctly rounded float32, · (1 / scale); ties away from zero",
    **_LIBM_RULES,
}
XNNPACK_RULES = {
    "fp32": "the function in float32, · (1 / scale) + zero point; ties to even (XNNPACK)",
    **{f"fp32_{rule}": f"`fp32` {way}" for rule, way in _LIBM_WAYS.items()},
}
INT16_RULES = {
    "double": "512 interpolated segments, from correctly rounded float32",
    **_LIBM_RULES,
}


def dequantized(x: Operand) -> Array:
    return note("input in float32", x.centred(np.float32) * x.scale)


def _elu_by_exp(libm: Libm, call: Call, x: Array) -> Array:
    # TFLite Micro's elu.cc.
    return np.where(x < 0, libm.apply("exp", x) - 1, x)


def _byte_entry(transform: Transform, libm: Libm, call: Call, x: Operand) -> Array:
    # LUTPopulateInt8 in common.h.
    result = note("function in float32", transform(libm, call, dequantized(x)))
    steps = note("× (1 / scale)", result * (1 / call.output.scale))
    rounded = note("rounded, ties away from zero", to_integer(round_half_away(steps)))
    return rounded + call.output.zero


def _xnnpack_entry(libm: Libm, call: Call, x: Operand) -> Array:
    # unary_ukernel_quantized in XNNPACK's reference/unary-elementwise.cc.
    real = dequantized(x)
    if call.code == "LOGISTIC":  # This one alone is worked out in float64.
        result = function_of(call).real(real.astype(np.float64)).astype(np.float32)
    else:
        result = _TRANSFORMS[call.code](libm, call, real)
    note("function in float32", result)
    stored = libm.multiply_add(result, 1 / call.output.scale, call.output.zero)
    return to_integer(np.rint(note("× (1 / scale) + zero point", stored)))


def _int16_entry(libm: Libm, call: Call, x: Operand) -> Array:
    def table() -> Array:
        function = partial(_TRANSFORMS[call.code], libm, call)
        return int16_table(function, _ends(x), _ends(call.output), libm)

    return interpolate(call.prepared(libm, table), x.values.astype(np.int64))


def byte_formulas(call: Call) -> dict[str, Formula]:
    # Only GELU's approximation has a product and a sum to fuse.
    fuses = bool(call.options.get("approximate"))
    entry = partial(_byte_entry, _TRANSFORMS[call.code])
    return {rule: partial(entry, libm) for rule, libm in _LIBMS.items() if fuses or not libm.fused}


def int16_formulas() -> dict[str, Formula]:
    return {rule: partial(_int16_entry, libm) for rule, libm in _LIBMS.items()}


XNNPACK_FORMULAS: dict[str, Formula] = {
    rule: partial(_xnnpack_entry, libm)
    for rule, libm in zip(XNNPACK_RULES, _LIBMS.values(), strict=True)
}


@kernel("GELU", "EXP", "LOG", types=INT8S, rules=BYTE_RULES, stacks=True)
def byte_function(call: Call, x: Operand) -> Pointwise:
    return Pointwise(call, (x,), byte_formulas(call), function_of(call).real)


@kernel(
    "ELU",
    types=(DType.INT8,),
    rules=BYTE_RULES
    | XNNPACK_RULES
    | {"exp_minus_1": "as `double`, rounding e^x before the subtraction (TFLite Micro)"},
    stacks=True,
)
def elu(call: Call, x: Operand) -> Pointwise:
    formulas = byte_formulas(call) | XNNPACK_FORMULAS
    formulas["exp_minus_1"] = partial(_byte_entry, _elu_by_exp, EXACT)
    return Pointwise(call, (x,), formulas, function_of(call).real)


@kernel("GELU", "EXP", "LOG", types=(DType.INT16,), rules=INT16_RULES, stacks=True)
def int16_function(call: Call, x: Operand) -> Pointwise:
    return Pointwise(call, (x,), int16_formulas(), function_of(call).real)
