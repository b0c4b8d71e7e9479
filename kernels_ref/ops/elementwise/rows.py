"""Normalizations along the last axis: float softmax, and L2_NORMALIZATION in every type."""

from dataclasses import replace

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.bounds.roundoff import TINY, UNIT, bound_for, relative_bound, rounding_bound
from kernels_ref.bounds.sums import summed
from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.stacking import has_rows
from kernels_ref.notebook import note
from kernels_ref.numerics.fixed_point import inverse_sqrt, multiply_and_shift
from kernels_ref.operand import Call, Operand
from kernels_ref.pointwise import FLOATS
from kernels_ref.registry import FLOAT, INT8S, kernel
from kernels_ref.results import Bounded, Feeds, Variants

_SMALLEST_NORM = float(np.float32(1e-6))
_EXP_ROUNDINGS = 8
"""Vector exponentials are good to a few last bits, each worth up to two roundings."""


def row_of(x: Operand) -> Feeds:
    if not x.shape:
        raise InvalidOperator(
            f'"{x.tensor.name}" is a scalar, but this operator works along the last dimension.\n'
            "Give it at least one dimension."
        )
    return lambda index: {"input": x.values[index[:-1]]}


def real_log_softmax(x: Array) -> Array:
    shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


@kernel("SOFTMAX", "LOG_SOFTMAX", types=FLOATS, stacks=has_rows)
def float_softmax(call: Call, x: Operand) -> Bounded:
    feeds = row_of(x)
    logs = real_log_softmax(x.real() * call.options.get("beta", 1))
    shares = np.exp(logs)
    # The exponent (x − max) · beta is rounded twice and is no larger than |log|; exp turns that
    # absolute error into a relative one. The sum inherits its terms' errors, by their shares.
    own = np.where(shares > 0, 2 * np.abs(logs) + _EXP_ROUNDINGS, 0) * UNIT
    exponentials = shares / shares.max(-1, keepdims=True, initial=0)
    of_sum = (shares * own).sum(-1, keepdims=True) + _relative_error(exponentials)
    if call.code == "SOFTMAX":
        # Then a reciprocal and a product. Vector exponentials flush a little above TINY.
        value, bound = shares, shares * (own + of_sum + 2 * UNIT) + 2 * TINY
    else:
        # Then a logarithm and two subtractions, none larger than the result.
        value, bound = logs, of_sum + rounding_bound(logs, 4)
    return replace(Bounded.of(call.output, value, bound_for(x.dtype, bound)), feeds=feeds)


@kernel("L2_NORMALIZATION", types=FLOAT, stacks=has_rows)
def float_l2_normalization(call: Call, x: Operand) -> Bounded:
    feeds = row_of(x)
    value = _normalized(x.real(), _SMALLEST_NORM)
    # The root halves the error of a sum of n squares; it and the division add one rounding each.
    bound = np.abs(value) * _relative_error(x.real() ** 2) / 2 + rounding_bound(value, 2)
    return replace(Bounded.of(call.output, value, bound), feeds=feeds)


@kernel(
    "L2_NORMALIZATION",
    types=INT8S,
    rules={"double": "a fixed-point inverse square root of the row's sum of squares"},
    stacks=has_rows,
)
def l2_normalization(call: Call, x: Operand) -> Variants:
    def fixed() -> Array:
        # reference/integer_ops/l2normalization.h. The output's scale is always 1 / 128.
        centred = x.centred()
        squares = note("the row's sum of squares", np.square(centred).sum(-1, keepdims=True))
        m, shift = inverse_sqrt(squares)
        if x.dtype is DType.UINT8:  # It widens the input, where int8 adds to the shift.
            return multiply_and_shift(centred << 7, m, shift) + call.output.zero
        return multiply_and_shift(centred, m, shift + 7) + call.output.zero

    return Variants(
        call.output, {"double": fixed}, lambda: _normalized(x.real(), TINY), feeds=row_of(x)
    )


def _relative_error(terms: Array) -> Array:
    """Of each row's sum, where no term is negative."""
    total = summed(terms, terms, (-1,))
    relative = np.fmin(total.bound / total.value, relative_bound(terms.shape[-1]))
    return np.expand_dims(relative, -1)


def _normalized(x: Array, smallest: float) -> Array:
    return np.asarray(x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), smallest))
