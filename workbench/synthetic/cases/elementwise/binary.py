"""Cases with two or more operands, which broadcast."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from flatbuf.dtype import Array, DType
from flatbuf.model import Quant
from workbench.synthetic import draw
from workbench.synthetic.case import Case, generator
from workbench.synthetic.cases.elementwise.parts import (
    BYTES,
    SCALED,
    SIGNED,
    Given,
    broadcasting,
    given,
    narrowed,
    one_operator,
    spanning,
)

_FUSING = ("ADD", "SUB", "MUL", "DIV")
_WIDE = (DType.FLOAT32, DType.INT32, DType.INT64)
_PLAIN_TYPES = {
    "ADD": _WIDE,
    "SUB": _WIDE,
    "MUL": _WIDE,
    "DIV": _WIDE[:2],
    "SQUARED_DIFFERENCE": _WIDE[:2],
    "POW": _WIDE[:2],
    "FLOOR_DIV": _WIDE[:2],
    "FLOOR_MOD": _WIDE,
}
_COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")


def _pair(rng: Generator, dtype: DType) -> tuple[Given, Given]:
    first, second = broadcasting(rng)
    return given(rng, dtype, first), given(rng, dtype, second)


def _fused(rng: Generator, code: str) -> dict[str, Any]:
    return {"fused_activation_function": draw.activation(rng)} if code in _FUSING else {}


def _quantized(
    rng: Generator, code: str, a: Given, b: Given, real: Callable[[Array, Array], Array]
) -> Case:
    quant = spanning(rng, a.dtype, real(a.real().reshape(-1, 1)[:64], b.real().reshape(-1)[:64]))
    return one_operator(rng, code, (a, b), a.dtype, quant, **_fused(rng, code))


def _without_zeros(x: Given) -> Given:
    return x.holding(np.where(x.values == x.zero, x.zero ^ 1, x.values))


@generator("add", weight=4)
def add(rng: Generator) -> Case:
    return _quantized(rng, "ADD", *_pair(rng, draw.pick(rng, SCALED)), np.add)


@generator("sub", weight=2)
def sub(rng: Generator) -> Case:
    return _quantized(rng, "SUB", *_pair(rng, draw.pick(rng, SCALED)), np.subtract)


@generator("add_ties", weight=2)
def add_ties(rng: Generator) -> Case:
    """Scales in small whole ratios put many results within a rounding of a tie."""
    dtype, code = draw.pick(rng, SCALED), draw.pick(rng, ("ADD", "ADD", "SUB", "MUL"))
    unit = draw.scale(rng, 0.01)
    first, second = draw.between(rng, 1, 9), draw.between(rng, 1, 9)
    output = 2 * draw.between(rng, 1, 9) * (unit * 2 ** (dtype.bits - 4) if code == "MUL" else 1)
    a, b, y = (Quant.of(unit * n, draw.zero_point(rng, dtype)) for n in (first, second, output))
    inputs = [given(rng, dtype, *x) for x in zip(broadcasting(rng), (a, b), strict=True)]
    return one_operator(rng, code, inputs, dtype, y, **_fused(rng, code))


@generator("add_shifted")
def add_shifted(rng: Generator) -> Case:
    """int16 with power-of-two scales, one of which is the output's."""
    code, exponent = draw.pick(rng, ("ADD", "SUB")), -draw.between(rng, 8, 15)
    finer = draw.between(rng, 0, 5)
    quants = [Quant.of(2.0 ** (exponent - n)) for n in rng.permutation([0, finer])]
    shapes = broadcasting(rng) if code == "SUB" else [draw.shape(rng)] * 2  # ADD would abort.
    inputs = [given(rng, DType.INT16, *x) for x in zip(shapes, quants, strict=True)]
    options: dict[str, Any] = _fused(rng, code) | {"pot_scale_int16": draw.chance(rng, 0.7)}
    return one_operator(rng, code, inputs, DType.INT16, Quant.of(2.0**exponent), **options)


@generator("mul", weight=2)
def mul(rng: Generator) -> Case:
    if draw.chance(rng, 0.1):  # The legacy LSTM's gate: Q0.15 times Q0.15, into Q0.7.
        dtype, shape = draw.pick(rng, BYTES), draw.shape(rng)
        inputs = [given(rng, DType.INT16, shape, Quant.of(2.0**-15)) for _ in range(2)]
        return one_operator(rng, "MUL", inputs, dtype, Quant.of(2.0**-7, dtype.limits[0] + 128))
    return _quantized(rng, "MUL", *_pair(rng, draw.pick(rng, SCALED)), np.multiply)


@generator("div")
def div(rng: Generator) -> Case:
    a, b = _pair(rng, draw.pick(rng, SCALED))
    # A divisor of over twice the multiplier can overflow LiteRT's shift, and hide all else.
    multiplier = draw.log_uniform(rng, 1, 2 ** (a.dtype.bits - 1))
    largest = int(2 * multiplier)
    b = _without_zeros(b.holding(b.zero + np.fmod(b.values.astype(np.int64) - b.zero, largest)))
    quant = Quant.of(a.scale / b.scale / multiplier, draw.zero_point(rng, a.dtype))
    return one_operator(rng, "DIV", (a, b), a.dtype, quant, **_fused(rng, "DIV"))


@generator("squared_difference")
def squared_difference(rng: Generator) -> Case:
    return _quantized(rng, "SQUARED_DIFFERENCE", *_pair(rng, DType.INT8), lambda a, b: (a - b) ** 2)


@generator("prelu")
def prelu(rng: Generator) -> Case:
    dtype, shape = draw.pick(rng, (*SCALED, DType.FLOAT32)), draw.shape(rng)
    slopes = DType.INT8 if dtype in SIGNED else dtype
    x = given(rng, dtype, shape)
    alpha = given(rng, slopes, narrowed(rng, shape), draw.quant(rng, slopes, 0.5))
    return one_operator(rng, "PRELU", (x, alpha), dtype, spanning(rng, dtype, x.real()))


@generator("plain_arithmetic", weight=3)
def plain_arithmetic(rng: Generator) -> Case:
    code = draw.pick(rng, list(_PLAIN_TYPES))
    a, b = _pair(rng, draw.pick(rng, _PLAIN_TYPES[code]))
    if code == "POW" and a.dtype.is_float:
        a, b = a.holding(np.abs(a.values)), b.holding(np.clip(b.values, -4, 4))
    elif code == "POW":
        b = b.holding(b.values % 5)
    elif code in ("DIV", "FLOOR_DIV", "FLOOR_MOD"):
        b = _without_zeros(b)
    return one_operator(rng, code, (a, b), a.dtype, **_fused(rng, code))


@generator("add_n")
def add_n(rng: Generator) -> Case:
    dtype, shape = draw.pick(rng, _WIDE[:2]), draw.shape(rng)
    terms = [given(rng, dtype, shape) for _ in range(draw.between(rng, 2, 6))]
    return one_operator(rng, "ADD_N", terms, dtype)


@generator("minimum_maximum")
def minimum_maximum(rng: Generator) -> Case:
    dtype = draw.pick(rng, SCALED + _WIDE)
    quant = draw.quant(rng, dtype)
    inputs = [given(rng, dtype, shape, quant) for shape in broadcasting(rng)]
    return one_operator(rng, draw.pick(rng, ("MINIMUM", "MAXIMUM")), inputs, dtype, quant)


@generator("comparison", weight=2)
def comparison(rng: Generator) -> Case:
    a, b = _pair(rng, draw.pick(rng, SCALED + _WIDE))
    if draw.chance(rng, 0.5):  # A few values on one scale, so that equal ones meet.
        a, b = (Given(x.dtype, (x.values // 1 % 4).astype(x.dtype), a.quant) for x in (a, b))
    return one_operator(rng, draw.pick(rng, _COMPARISONS), (a, b), DType.BOOL)


@generator("logical")
def logical(rng: Generator) -> Case:
    code = draw.pick(rng, ("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"))
    inputs = _pair(rng, DType.BOOL)[: 1 if code == "LOGICAL_NOT" else 2]
    return one_operator(rng, code, inputs, DType.BOOL)


@generator("select")
def select(rng: Generator) -> Case:
    code, dtype = draw.pick(rng, ("SELECT", "SELECT_V2")), draw.pick(rng, SCALED + _WIDE)
    quant, full = draw.quant(rng, dtype), draw.shape(rng)
    mask, *shapes = broadcasting(rng, 3)
    if code == "SELECT":
        mask, shapes = draw.pick(rng, (full, full[:1], ())), [full, full]
    inputs = [given(rng, DType.BOOL, mask), *(given(rng, dtype, x, quant) for x in shapes)]
    return one_operator(rng, code, inputs, dtype, quant, shape=full if code == "SELECT" else None)
