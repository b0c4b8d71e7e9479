"""Convolutions and matrix products in every scheme, and EMBEDDING_LOOKUP."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import Array, DType, Shape
from flatbuf.model import Quant
from workbench.synthetic import draw, layers
from workbench.synthetic.case import Case, generator
from workbench.synthetic.cases.linear.shapes import GEOMETRIES
from workbench.synthetic.draw import between, chance, pick
from workbench.synthetic.layers import Geometry, Port, add_operand, layer_model

_SAMPLES = 3
_MATRICES = ("FULLY_CONNECTED", "BATCH_MATMUL")
_NEED_BIAS = ("CONV_2D", "DEPTHWISE_CONV_2D")
"""Without one, LiteRT refuses the first, and its builtin kernel crashes on the second."""
_NARROW_TYPES = {
    "CONV_2D": (*[DType.INT8] * 3, DType.INT4),
    "FULLY_CONNECTED": (*[DType.INT8] * 4, DType.INT4, DType.INT4, DType.INT2),
}
"""The types of symmetric weights, where there is more than int8."""


def integer_case(dtype: DType, geometry: Geometry, rng: Generator) -> Case:
    x, y = Port(dtype, draw.quant(rng, dtype)), _integer_output(rng, geometry, dtype)
    weights = _integer_weights(rng, geometry, dtype)
    assert x.quant and y.quant and weights.quant and weights.data is not None
    samples = draw.values(rng, dtype, (_SAMPLES, *geometry.input))
    # Aim the multiplier at the accumulators' spread, so that most outputs are not clipped. A
    # factor that is a power of two keeps the exact ties that such scales make.
    spread = _rms(samples, x.quant) * _rms(weights.data, weights.quant) * geometry.depth**0.5
    multiplier = draw.scale(rng, 2 ** (y.dtype.bits - 1) / (3 * spread))
    factor = multiplier * y.quant.scale / (x.quant.scale * weights.quant.scale.max())
    quant = replace(weights.quant, scale=weights.quant.scale * 2 ** np.round(np.log2(factor)))
    weights = replace(weights, quant=quant)
    if geometry.code == "BATCH_MATMUL":
        return _stack_case(rng, geometry, x, weights, y, samples)
    bias_type = _bias_type(rng, geometry, weights.dtype, dtype)
    offsets = rng.normal(0, spread / 2, geometry.channels).round()
    bias = Port(bias_type, Quant.of(x.quant.scale * quant.scale), offsets)
    if dtype is DType.INT16 and geometry.code != "DEPTHWISE_CONV_2D":
        geometry = geometry.with_options(quantized_bias_type=bias_type)
    # From uint8 to int16, the reference FULLY_CONNECTED crashes without a bias.
    has_bias = _has_bias(rng, geometry) or y.dtype is not dtype
    model = layer_model(geometry, x, weights, bias if has_bias else None, y)
    return Case(model, {0: samples})


def _stack_case(
    rng: Generator, geometry: Geometry, x: Port, weights: Port, y: Port, samples: Array
) -> Case:
    """BATCH_MATMUL, whose second operand may be an input too."""
    if x.dtype is DType.INT8 and chance(rng, 0.1):
        y = Port(DType.INT32)
    if chance(rng, 0.5):
        return Case(layer_model(geometry, x, weights, None, y), {0: samples})
    varying = draw.values(rng, weights.dtype, (_SAMPLES, *geometry.weights))
    model = layer_model(geometry, x, replace(weights, data=None), None, y)
    return Case(model, {0: samples, 1: varying})


def dynamic_case(geometry: Geometry, rng: Generator) -> Case:
    while _mixes_up_scales(geometry):
        geometry = GEOMETRIES["batch_matmul"](rng)
    # LiteRT refuses a single scale for a grouped or depthwise filter.
    is_grouped = geometry.code == "CONV_2D" and geometry.input[3] != geometry.weights[3]
    must = is_grouped or geometry.code == "DEPTHWISE_CONV_2D"
    dtype = pick(rng, _NARROW_TYPES.get(geometry.code, (DType.INT8,)))
    weights = _weights(
        rng, geometry.weights, dtype, geometry.channel_axis, must or chance(rng, 0.6)
    )
    if geometry.code in _MATRICES:
        geometry = geometry.with_options(asymmetric_quantize_inputs=chance(rng, 0.5))
    return _float_case(rng, geometry, weights)


def float_case(geometry: Geometry, rng: Generator) -> Case:
    """Weights in float32, or in float16 or int8 behind a DEQUANTIZE."""
    dtype = pick(rng, (DType.FLOAT32, DType.FLOAT16, DType.INT8))
    if dtype.is_float:
        weights = Port(dtype, data=draw.values(rng, dtype, geometry.weights))
    else:
        weights = _weights(rng, geometry.weights, dtype, geometry.channel_axis, chance(rng, 0.5))
    return _float_case(rng, geometry, replace(weights, unpacked=dtype is not DType.FLOAT32))


_SCHEMES: dict[str, Callable[[Geometry, Generator], Case]] = {
    "int8": partial(integer_case, DType.INT8),
    "uint8": partial(integer_case, DType.UINT8),
    "int16": partial(integer_case, DType.INT16),
    "dynamic": dynamic_case,
    "float": float_case,
}


def _layer_case(operator: str, scheme: str, rng: Generator) -> Case:
    return _SCHEMES[scheme](GEOMETRIES[operator](rng), rng)


for _operator in GEOMETRIES:
    for _scheme in _SCHEMES:
        if (_operator, _scheme) != ("batch_matmul", "uint8"):
            _register = generator(f"{_operator}_{_scheme}", weight=2 if _scheme == "int8" else 1)
            _register(partial(_layer_case, _operator, _scheme))


@generator("fully_connected_blockwise")
def blockwise_case(rng: Generator) -> Case:
    """LiteRT takes it from 4 channels up, and not in its reference kernels."""
    size, blocks = pick(rng, (32, 64)), between(rng, 1, 4)
    shape = (4 + draw.size(rng), size * blocks)
    geometry = layers.fully_connected((between(rng, 1, 9),), shape[1], shape[0])
    return _float_case(rng, geometry, _blockwise(rng, shape, blocks))


@generator("embedding_lookup")
def embedding_case(rng: Generator) -> Case:
    rows, count, blocks = between(rng, 1, 20), between(rng, 1, 9), between(rng, 1, 3)
    dtype = pick(rng, (DType.FLOAT32, DType.INT8, DType.INT8, DType.INT4))
    # LiteRT finds a row of int4 by its byte, so rows must not start inside one.
    shape = (rows, *draw.shape(rng, between(rng, 1, 2)), *[2] * (dtype is DType.INT4))
    if dtype.is_float:
        table = Port(dtype, data=draw.values(rng, dtype, shape))
    elif dtype is DType.INT4 and chance(rng, 0.5):
        shape = (rows, 32 * blocks)
        table = _blockwise(rng, shape, blocks)
    else:
        table = _weights(rng, shape, dtype, 0, chance(rng, 0.5))
    stays = dtype is DType.INT8 and table.quant and table.quant.scale.size == 1 and chance(rng, 0.5)
    y = table if stays else Port(DType.FLOAT32)
    builder = GraphBuilder()
    inputs = [
        builder.input("ids", DType.INT32, [count]),
        add_operand(builder, "table", table, shape),
    ]
    output = builder.tensor("ofm", y.dtype, (count, *shape[1:]), y.quant)
    builder.op("EMBEDDING_LOOKUP", inputs, [output])
    return Case(builder.model([output]), {0: rng.integers(0, rows, (_SAMPLES, count), np.int32)})


def _mixes_up_scales(geometry: Geometry) -> bool:
    """The builtin dynamic-range BATCH_MATMUL is wrong for stacks along two dimensions."""
    if geometry.code != "BATCH_MATMUL":
        return False
    is_deep = len(geometry.weights) == 5 and geometry.weights[0] > 1
    return is_deep or sum(size > 1 for size in geometry.output[:-2]) > 1


def _integer_output(rng: Generator, geometry: Geometry, dtype: DType) -> Port:
    if dtype is DType.UINT8 and geometry.code == "FULLY_CONNECTED" and chance(rng, 0.1):
        dtype = DType.INT16
    end = {"RELU6": 6, "RELU_N1_TO_1": 1}.get(geometry.options.get("fused_activation_function", ""))
    if end and chance(rng, 0.3):  # The end of the activation's range falls on a tie.
        return Port(
            dtype, Quant.of(end / (between(rng, 20, 127) + 0.5), draw.zero_point(rng, dtype))
        )
    return Port(dtype, draw.quant(rng, dtype, reach=end or 6))


def _integer_weights(rng: Generator, geometry: Geometry, dtype: DType) -> Port:
    shape, code = geometry.weights, geometry.code
    if dtype is DType.UINT8 or code == "BATCH_MATMUL":
        held = DType.INT8 if dtype is DType.INT16 and chance(rng, 0.5) else dtype
        # Not 0 in uint8: with an input's zero point of 0 too, ruy's NEON kernel overflows.
        zero = draw.zero_point(rng, dtype)
        zero = max(zero, 1) if dtype is DType.UINT8 else zero * chance(rng, 0.6)
        return Port(held, Quant.of(draw.scale(rng), zero), draw.values(rng, held, shape))
    held = pick(rng, _NARROW_TYPES.get(code, (DType.INT8,)))
    if (code, dtype) == ("DEPTHWISE_CONV_2D", DType.INT8) and chance(rng, 0.2):
        held = DType.INT4
    if (code, dtype) == ("FULLY_CONNECTED", DType.INT16) and chance(rng, 0.2):
        held = DType.INT16
    return _weights(rng, shape, held, geometry.channel_axis, chance(rng, 0.7))


def _weights(rng: Generator, shape: Shape, dtype: DType, axis: int, per_channel: bool) -> Port:
    """Symmetric. Small weights make small accumulators, of which many land on ties."""
    most = 1 if chance(rng, 0.2) else dtype.limits[1]
    near = draw.scale(rng, 1 / most)
    scales = near * rng.choice([1, 0.5, *rng.uniform(0.2, 1, 4)], shape[axis] if per_channel else 1)
    return Port(dtype, Quant.of(scales, 0, axis), rng.integers(-most, most + 1, shape))


def _blockwise(rng: Generator, shape: Shape, blocks: int) -> Port:
    scales = rng.uniform(0.01, 0.2, (shape[0], blocks)).astype(np.float16)
    return Port(DType.INT4, data=draw.values(rng, DType.INT4, shape), block_scales=scales)


def _has_bias(rng: Generator, geometry: Geometry) -> bool:
    return geometry.code in _NEED_BIAS or (geometry.code != "BATCH_MATMUL" and chance(rng, 0.7))


def _bias_type(rng: Generator, geometry: Geometry, weights: DType, x: DType) -> DType:
    if x is not DType.INT16:
        return DType.INT32
    may_overflow = geometry.depth > 256 or weights is DType.INT16
    is_wide = may_overflow or geometry.code == "DEPTHWISE_CONV_2D" or chance(rng, 0.5)
    return DType.INT64 if is_wide else DType.INT32


def _rms(values: Array, quant: Quant) -> float:
    return max(float(np.sqrt(np.mean((values - quant.zero_point[:1]) ** 2.0))), 1)


def _float_case(rng: Generator, geometry: Geometry, weights: Port) -> Case:
    plain = Port(DType.FLOAT32)
    offsets = draw.values(rng, DType.FLOAT32, (geometry.channels,))
    bias = replace(plain, data=offsets) if _has_bias(rng, geometry) else None
    model = layer_model(geometry, plain, weights, bias, plain)
    return Case(model, {0: np.stack([_float_input(rng, geometry.input) for _ in range(_SAMPLES)])})


def _float_input(rng: Generator, shape: Shape) -> Array:
    """Normal, of one sign, all zero, or on a grid of half steps, where quantizing meets ties."""
    x = rng.standard_normal(shape) * draw.scale(rng, 1)
    match pick(rng, ("normal", "normal", "positive", "negative", "zero", "ties", "ties")):
        case "positive":
            x = np.maximum(x, 0)
        case "negative":
            x = -np.abs(x)
        case "zero":
            x = np.zeros(shape)
        case "ties":
            low, high = pick(rng, ((-254, 254), (-256, 254), (-255, 255), (-100, 410)))
            x = rng.integers(low, high, shape).astype(np.float64)
            x[..., 0], x[..., -1] = low, high
            x *= pick(rng, (2.0**-7, 0.01))
    return x.astype(np.float32)
