"""Cases with one operand: activations, functions, normalizations and conversions."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from flatbuf.dtype import DType
from flatbuf.model import Quant
from kernels_ref.ops.elementwise.functions import FUNCTIONS
from workbench.synthetic import draw
from workbench.synthetic.case import Case, generator
from workbench.synthetic.cases.elementwise.parts import (
    BYTES,
    SAMPLES,
    SCALED,
    SIGNED,
    Given,
    given,
    one_operator,
    spanning,
)

_RECTIFIERS = {
    "RELU": SCALED,
    "RELU6": SCALED,
    "RELU_N1_TO_1": BYTES,
    "RELU_0_TO_1": BYTES,
    "ABS": SIGNED,
}
_FUNCTIONS = {
    "HARD_SWISH": BYTES,
    "GELU": SCALED,
    "ELU": (DType.INT8,),
    "EXP": SIGNED,
    "LOG": SIGNED,
    "SQRT": SIGNED,
    "RSQRT": SIGNED,
}
_REQUANTIZED = {
    DType.INT8: SCALED,
    DType.UINT8: SCALED,
    DType.INT16: (*SIGNED, DType.INT32),
    DType.INT32: SIGNED,
}
_CAST_TYPES = (*SCALED[1:], DType.BOOL, DType.INT32, DType.INT64, DType.UINT32, DType.FLOAT32)


def _input(rng: Generator, dtype: DType) -> Given:
    return given(rng, dtype, draw.shape(rng))


def _rows(rng: Generator, dtype: DType) -> Given:
    if not draw.is_large(rng):
        return _input(rng, dtype)
    if dtype.bits == 8:  # Longer or flatter rows meet a fault of the reference kernels'.
        quant = Quant.of(0.25, draw.zero_point(rng, dtype))
        return given(rng, dtype, (1, draw.real_length(rng, 2048)), quant)
    return given(rng, dtype, (1, draw.real_length(rng)))


def _options(rng: Generator, code: str) -> dict[str, Any]:
    if code == "LEAKY_RELU":
        return {"alpha": draw.pick(rng, (0.01, 0.2, 0.25, -0.5, rng.uniform(-2, 2)))}
    if code == "SOFTMAX":
        return {"beta": draw.pick(rng, (1.0, 1.0, draw.log_uniform(rng, 0.1, 10)))}
    return {"approximate": draw.chance(rng, 0.5)} if code == "GELU" else {}


def _spanning_unit(dtype: DType, low: int) -> Quant:
    """The fixed quantization of [0, 1) or [−1, 1); int16 is symmetric in both cases."""
    if dtype is DType.INT16:
        return Quant.of(2.0**-15)
    return Quant.of((1 - low) / 256, dtype.limits[0] - 128 * low)


@generator("relu", weight=2)
def relu(rng: Generator) -> Case:
    code = draw.pick(rng, list(_RECTIFIERS))
    x = _input(rng, draw.pick(rng, _RECTIFIERS[code]))
    quant = x.quant if draw.chance(rng, 0.2) else spanning(rng, x.dtype, x.real())
    return one_operator(rng, code, [x], x.dtype, quant)


@generator("neg_abs")
def neg_abs(rng: Generator) -> Case:
    code = draw.pick(rng, ("NEG", "NEG", "ABS"))
    x = _input(rng, draw.pick(rng, (*SIGNED, DType.INT32)))
    x = x.holding(np.maximum(x.values, -x.dtype.limits[1]))  # LiteRT's NEG wraps the lowest value.
    return one_operator(rng, code, [x], x.dtype, x.quant)


@generator("leaky_relu", weight=2)
def leaky_relu(rng: Generator) -> Case:
    x = _input(rng, draw.pick(rng, SCALED))
    quant = x.quant if draw.chance(rng, 0.2) else spanning(rng, x.dtype, x.real())
    return one_operator(rng, "LEAKY_RELU", [x], x.dtype, quant, **_options(rng, "LEAKY_RELU"))


@generator("function", weight=4)
def function(rng: Generator) -> Case:
    code = draw.pick(rng, list(_FUNCTIONS))
    x = _input(rng, draw.pick(rng, _FUNCTIONS[code]))
    if code in ("SQRT", "RSQRT"):
        x = x.holding(x.zero + x.values.astype(np.int64) % (x.dtype.limits[1] - x.zero + 1))
    with np.errstate(all="ignore"):
        quant = spanning(rng, x.dtype, FUNCTIONS[code].real(x.real()))
    return one_operator(rng, code, [x], x.dtype, quant, **_options(rng, code))


@generator("logistic_tanh", weight=2)
def logistic_tanh(rng: Generator) -> Case:
    code, x = draw.pick(rng, ("LOGISTIC", "TANH")), _input(rng, draw.pick(rng, SCALED))
    if x.dtype is DType.INT16 and draw.chance(rng, 0.3):
        x = replace(x, quant=Quant.of(2.0 ** -draw.between(rng, 11, 12)))
    return one_operator(rng, code, [x], x.dtype, _spanning_unit(x.dtype, -(code == "TANH")))


@generator("float_function", weight=3)
def float_function(rng: Generator) -> Case:
    code = draw.pick(rng, list({**FUNCTIONS, **_RECTIFIERS, "LEAKY_RELU": ()}))
    x = _input(rng, DType.FLOAT32)
    if code in ("SQRT", "RSQRT", "LOG"):
        x = x.holding(np.abs(x.values))
    elif code in ("FLOOR", "CEIL", "ROUND", "SIGN") and draw.chance(rng, 0.5):
        x = x.holding(np.round(2 * x.values) / 2)
    return one_operator(rng, code, [x], x.dtype, **_options(rng, code))


@generator("softmax", weight=3)
def softmax(rng: Generator) -> Case:
    x = _rows(rng, draw.pick(rng, (*SCALED, DType.FLOAT32)))
    dtype, quant = x.dtype, x.quant and _spanning_unit(x.dtype, 0)
    if x.dtype.bits == 8 and draw.chance(rng, 0.2):
        dtype, quant = DType.INT16, Quant.of(2.0**-16, -32768)
    return one_operator(rng, "SOFTMAX", [x], dtype, quant, **_options(rng, "SOFTMAX"))


@generator("log_softmax")
def log_softmax(rng: Generator) -> Case:
    x = _rows(rng, draw.pick(rng, (*BYTES, DType.FLOAT32)))
    quant = x.quant and Quant.of(1 / 16, x.dtype.limits[1])
    return one_operator(rng, "LOG_SOFTMAX", [x], x.dtype, quant)


@generator("l2_normalization")
def l2_normalization(rng: Generator) -> Case:
    x = _rows(rng, draw.pick(rng, (*BYTES, DType.FLOAT32)))
    if x.quant and draw.chance(rng, 0.3):  # Short vectors, down to the zero vector.
        x = x.holding(np.clip(x.zero + rng.integers(-1, 2, x.values.shape), *x.dtype.limits))
    quant = x.quant and _spanning_unit(x.dtype, -1)
    return one_operator(rng, "L2_NORMALIZATION", [x], x.dtype, quant)


def _per_channel(rng: Generator, dtype: DType, x: Given) -> Quant:
    axis = draw.between(rng, 0, x.values.ndim - 2)
    channels = range(x.values.shape[axis + 1])
    scales = [draw.scale(rng, 2.0 ** (2 - dtype.bits)) for _ in channels]
    return Quant.of(scales, [draw.zero_point(rng, dtype) for _ in channels], axis)


@generator("quantize", weight=2)
def quantize(rng: Generator) -> Case:
    dtype, x = draw.pick(rng, SCALED), _input(rng, DType.FLOAT32)
    quant = spanning(rng, dtype, x.values)
    if draw.chance(rng, 0.15):
        quant = _per_channel(rng, dtype, x)
    elif quant and draw.chance(rng, 0.6):  # On a tie, or a last bit to either side.
        ties = (np.floor(x.values / quant.scale[0]) + 0.5) * quant.scale[0]
        x = x.holding(np.nextafter(ties, ties * rng.integers(3, size=ties.shape, dtype=np.int8)))
    return one_operator(rng, "QUANTIZE", [x], dtype, quant)


@generator("requantize", weight=2)
def requantize(rng: Generator) -> Case:
    x = _input(rng, draw.pick(rng, (*SCALED, DType.INT32)))
    dtype = draw.pick(rng, _REQUANTIZED[x.dtype])
    if x.dtype is DType.INT32:
        wide = rng.integers(-(1 << 20), 1 << 20, x.values.shape, np.int32)
        x = Given(x.dtype, wide, Quant.of(draw.scale(rng, 1e-5)))
    quant = spanning(rng, dtype, x.real()) or Quant.of(draw.scale(rng, x.scale / 64))
    return one_operator(rng, "QUANTIZE", [x], dtype, quant)


@generator("dequantize")
def dequantize(rng: Generator) -> Case:
    x = _input(rng, draw.pick(rng, (*SCALED, DType.FLOAT16)))
    if x.dtype.bits == 8 and draw.chance(rng, 0.25):
        x = replace(x, quant=_per_channel(rng, x.dtype, x))
    return one_operator(rng, "DEQUANTIZE", [x], DType.FLOAT32)


@generator("fake_quant")
def fake_quant(rng: Generator) -> Case:
    x, bits = _input(rng, DType.FLOAT32), draw.between(rng, 2, 16)
    low, high = -draw.log_uniform(rng, 0.01, 10), draw.log_uniform(rng, 0.01, 10)
    return one_operator(rng, "FAKE_QUANT", [x], x.dtype, min=low, max=high, num_bits=bits)


@generator("cast")
def cast(rng: Generator) -> Case:
    source, target = draw.pick(rng, _CAST_TYPES), draw.pick(rng, _CAST_TYPES)
    x = Given(source, draw.values(rng, source, (SAMPLES, *draw.shape(rng))))
    if source.is_float:
        x = x.holding(x.values * draw.log_uniform(rng, 1, 1e10))
    return one_operator(rng, "CAST", [x], target)
