"""Arithmetic on two or more tensors without a scale: floats, and plain integers."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.bounds.roundoff import bound_for, rounding_bound, sum_bound
from kernels_ref.errors import Unsupported
from kernels_ref.layout.stacking import constants_spare_batch
from kernels_ref.operand import Call, Operand, activation_range
from kernels_ref.pointwise import FLOATS, broadcast_shape, check_same_type
from kernels_ref.registry import FLOAT, INTEGERS, QUANTIZED, kernel
from kernels_ref.results import Bounded, Variants, regardless_of_scales

Binary = Callable[[Array, Array], Array]


def squared_difference(a: Array, b: Array) -> Array:
    return np.asarray(np.square(a - b))


def _truncated_quotient(a: Array, b: Array) -> Array:
    return np.asarray((a - np.fmod(a, b)) // b)


# Each function, and the float32 roundings that its result may have met.
_FUNCTIONS: dict[str, tuple[Binary, int]] = {
    "ADD": (np.add, 1),
    "SUB": (np.subtract, 1),
    "MUL": (np.multiply, 1),
    "DIV": (np.divide, 4),  # NEON multiplies by a reciprocal whose last Newton step has three.
    "SQUARED_DIFFERENCE": (squared_difference, 3),  # Squaring doubles the difference's error.
    "POW": (np.power, 2),  # C libraries keep powf within one last bit.
    "FLOOR_DIV": (lambda a, b: np.floor(a / b), 1),
    "FLOOR_MOD": (np.mod, 1),
    "MAXIMUM": (np.maximum, 0),
    "MINIMUM": (np.minimum, 0),
}
_INTEGERS: dict[str, Binary] = {code: function for code, (function, _) in _FUNCTIONS.items()} | {
    "DIV": _truncated_quotient,
    "FLOOR_DIV": np.floor_divide,
}
_DIVISIONS = ("DIV", "FLOOR_DIV", "FLOOR_MOD")


@kernel(*_FUNCTIONS, types=FLOATS, stacks=constants_spare_batch)
def plain_floats(call: Call, a: Operand, b: Operand) -> Bounded:
    check_same_type(a, b)
    broadcast_shape(a, b)
    function, roundings = _FUNCTIONS[call.code]
    value = function(a.real(), b.real())
    bound = bound_for(a.dtype, rounding_bound(value, roundings))
    return Bounded.of(call.output, value, bound, call.activation)


# These four work on the stored integers, whatever their scales.
@kernel(
    "MAXIMUM", "MINIMUM", "FLOOR_DIV", "FLOOR_MOD", types=QUANTIZED, stacks=constants_spare_batch
)
def stored_values(call: Call, a: Operand, b: Operand) -> Array | Variants:
    stored = plain_integers(call, a, b)
    if call.code in _DIVISIONS:
        return stored
    return regardless_of_scales(call.output, stored, (a, b), _INTEGERS[call.code])


@kernel(*_INTEGERS, types=(*INTEGERS, DType.UINT32), stacks=constants_spare_batch)
def plain_integers(call: Call, a: Operand, b: Operand) -> Array:
    """Integers without a scale wrap around, as they do in NumPy and TensorFlow."""
    check_same_type(a, b)
    broadcast_shape(a, b)
    if call.code in _DIVISIONS and not b.values.all():
        raise Unsupported(f'the divisor "{b.tensor.name}" holds a zero')
    if call.code == "POW" and (b.values < 0).any():
        raise Unsupported(f'the integer exponent "{b.tensor.name}" holds a negative value')
    result = _INTEGERS[call.code](a.values, b.values)
    if call.activation == "NONE":
        return result
    low, high = np.clip(activation_range(call.activation), *a.dtype.limits).tolist()
    return np.asarray(np.clip(result, int(low), min(int(high), a.dtype.limits[1])))


@kernel("ADD_N", types=(*FLOAT, DType.INT32), stacks=constants_spare_batch)
def add_n(call: Call, *terms: Operand) -> Array | Bounded:
    check_same_type(*terms)
    broadcast_shape(*terms)
    if not call.output.dtype.is_float:
        return reduce(np.add, (x.values for x in terms))
    reals = [x.real() for x in terms]
    magnitude = reduce(np.add, map(np.abs, reals))
    return Bounded.of(call.output, reduce(np.add, reals), sum_bound(magnitude, len(terms)))
