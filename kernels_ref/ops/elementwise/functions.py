"""Functions of one real number, and their float kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.bounds.roundoff import TINY, UNIT, bound_for, rounding_bound
from kernels_ref.numerics.libm import erfc
from kernels_ref.numerics.reciprocal import RECIP_STEP, RECIP_STEP_RULE, stepped
from kernels_ref.operand import Call, Operand
from kernels_ref.pointwise import FLOATS
from kernels_ref.registry import INTEGERS, kernel
from kernels_ref.results import Bounded, Estimate
from kernels_ref.rounding import BASELINE

Real = Callable[[Array], Array]

GELU_CUBIC = 0.044715


def _logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _gelu(x: Array) -> Array:
    return x / 2 * erfc(-x / math.sqrt(2))


def _approximate_gelu(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + GELU_CUBIC * x**3))))


@dataclass(frozen=True)
class Function:
    """A real function, and how far a float32 kernel may be from it, in units of roundoff."""

    real: Real
    relative: int = 0
    """Units of the result."""
    absolute: Callable[[Array], Array | float] = lambda x: 0
    """Units of 1, where a kernel's method has an error that the result does not scale."""
    quotient: Callable[[Array, Array], Array] | None = None
    """From x and the result, the part of it that Eigen's kernel gets by a division."""


def _gate_error(x: Array) -> Array:
    """For x times a gate in [0, 1], which is reached by cancellation near its ends."""
    return np.asarray(6 * np.abs(x))


def _logistic_tail(x: Array) -> Array:
    """Below −9 the reference kernel returns e^x, which is too large by about e^2x.

    XNNPACK's e^x is s + (t·s)·p with p < 1.2, so a t·s that is flushed to zero costs 1.2 TINY.
    """
    return np.where(x < -9, (np.exp(2 * x) + 0.2 * TINY) / UNIT, 0)


# Runtimes use polynomial and rational approximations of their own, good to a few last bits, and
# a last bit is worth up to two units.
FUNCTIONS = {
    "ABS": Function(np.abs),
    "NEG": Function(np.negative),
    "SIGN": Function(np.sign),
    "FLOOR": Function(np.floor),
    "CEIL": Function(np.ceil),
    "ROUND": Function(np.rint),
    "SQUARE": Function(np.square, 1),
    "SQRT": Function(np.sqrt, 8),
    "RSQRT": Function(lambda x: 1 / np.sqrt(x), 8),
    "ELU": Function(lambda x: np.where(x < 0, np.expm1(x), x), 8),
    "TANH": Function(np.tanh, 12, quotient=lambda x, y: y),
    # XNNPACK computes 2^(x · log2 e), so the exponent is rounded twice.
    "EXP": Function(np.exp, 8, lambda x: 2 * np.abs(x) * np.exp(x)),
    "LOGISTIC": Function(_logistic, 12, _logistic_tail, lambda x, y: y),
    # Reducing the argument to a short interval makes an error that stays near the roots.
    "LOG": Function(np.log, 8, lambda x: 4),
    "SIN": Function(np.sin, 0, lambda x: 8),
    "COS": Function(np.cos, 0, lambda x: 8),
    "HARD_SWISH": Function(lambda x: x * np.clip(x + 3, 0, 6) / 6, 2, _gate_error),
    "GELU": Function(_gelu, 2, _gate_error),
}
_APPROXIMATE_GELU = Function(_approximate_gelu, 2, _gate_error, lambda x, y: y - x / 2)


def function_of(call: Call) -> Function:
    return _APPROXIMATE_GELU if call.options.get("approximate") else FUNCTIONS[call.code]


_DIVIDING = ("TANH", "LOGISTIC", "GELU")


@kernel(*_DIVIDING, types=FLOATS, rules=RECIP_STEP_RULE, stacks=True)
@kernel(*(code for code in FUNCTIONS if code not in _DIVIDING), types=FLOATS, stacks=True)
def float_function(call: Call, x: Operand) -> Bounded:
    function, real = function_of(call), x.real()
    value = function.real(real)
    bound = rounding_bound(value, function.relative) + UNIT * function.absolute(real)
    exact = Estimate(value, bound_for(x.dtype, bound))
    variants = {BASELINE: lambda: exact}
    if (quotient := function.quotient) and x.dtype is DType.FLOAT32:
        variants[RECIP_STEP] = lambda: stepped(exact, quotient(real, value))
    return Bounded(call.output, variants)


@kernel("ABS", "NEG", "SIGN", types=(*INTEGERS, DType.FLOAT64), stacks=True)
def exact_function(call: Call, x: Operand) -> Array:
    return FUNCTIONS[call.code].real(x.values)
