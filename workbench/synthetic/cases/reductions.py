"""Pools, reductions and resizes."""

from functools import partial

import numpy as np
from numpy.random import Generator

from flatbuf.dtype import DType, Shape
from flatbuf.model import Quant
from kernels_ref.registry import FLOAT, INT8S, INTEGERS, QUANTIZED
from workbench.synthetic import draw
from workbench.synthetic.case import Case, generator
from workbench.synthetic.draw import between, chance, pick
from workbench.synthetic.sketch import Sketch

_IMAGE_TYPES = (*INT8S, *QUANTIZED, *FLOAT)


def _image(rng: Generator, most: int = 12) -> Shape:
    return between(rng, 1, 2), between(rng, 1, most), between(rng, 1, most), draw.size(rng, 35)


def _axes(rng: Generator, rank: int) -> list[int]:
    """In any order, from either end, and now and then repeated."""
    axes = rng.choice(rank, between(rng, 1, rank), replace=chance(rng, 0.1))
    return [int(axis) - rank * chance(rng, 0.3) for axis in axes]


def _pool(code: str, types: tuple[DType, ...], rng: Generator) -> Case:
    sketch, shape, padding = Sketch(rng, types), _image(rng), pick(rng, ("SAME", "VALID"))
    if draw.is_large(rng):
        return _large_pool(code, sketch, rng)
    slack = 2 * (padding == "SAME")
    # A window taller than the image meets a fault of XNNPACK's: average_pool_tall_window.
    is_float_average = code == "AVERAGE_POOL_2D" and sketch.dtype.is_float
    return sketch.case(
        code,
        sketch.data(shape),
        padding=padding,
        filter_height=between(rng, 1, shape[1] + (0 if is_float_average else slack)),
        filter_width=between(rng, 1, shape[2] + slack),
        stride_h=between(rng, 1, 3),
        stride_w=between(rng, 1, 3),
        fused_activation_function=draw.activation(rng),
    )


def _large_pool(code: str, sketch: Sketch, rng: Generator) -> Case:
    """Over the whole image, or in a few tiles."""
    shape, tiles = draw.real_image(rng), pick(rng, (1, 1, 2, 6))
    height, width = shape[1] // tiles, shape[2] // tiles
    window = {"filter_height": height, "filter_width": width, "stride_h": height, "stride_w": width}
    return sketch.case(code, sketch.data(shape), outputs=None, padding="VALID", **window)


generator("average_pool_2d")(partial(_pool, "AVERAGE_POOL_2D", _IMAGE_TYPES))
generator("max_pool_2d")(partial(_pool, "MAX_POOL_2D", _IMAGE_TYPES))
generator("l2_pool_2d")(partial(_pool, "L2_POOL_2D", FLOAT))


def _sum(code: str, rng: Generator) -> Case:
    sketch = Sketch(rng, (*INT8S, *_IMAGE_TYPES))
    is_global_pool = chance(rng, 0.4)
    shape = _image(rng, 8) if is_global_pool else draw.shape(rng)
    if draw.is_large(rng):
        shape = draw.real_image(rng)
    axes = [1, 2] if is_global_pool else _axes(rng, len(shape))
    quant = sketch.quant
    if quant and chance(rng, 0.8):
        # Uniform inputs average to the middle of the type, so the output is centred there.
        count = np.prod([shape[axis] for axis in {axis % len(shape) for axis in axes}])
        offset = abs(sum(sketch.dtype.limits) / 2 - quant.zero_point[0]) / 2**sketch.dtype.bits
        spread = (4 * offset + count**-0.5) * (count if code == "SUM" else 1)
        scale = draw.scale(rng, quant.scale[0] * spread)
        quant = Quant.of(scale, draw.zero_point(rng, sketch.dtype))
    inputs = sketch.data(shape), sketch.integers(axes)
    output = sketch.tensor("y", sketch.dtype, (), quant)
    return sketch.case(code, *inputs, outputs=[output], keep_dims=chance(rng, 0.6))


generator("mean", weight=3)(partial(_sum, "MEAN"))
generator("sum", weight=2)(partial(_sum, "SUM"))


@generator("reduce")
def reduce(rng: Generator) -> Case:
    code = pick(rng, ("REDUCE_MAX", "REDUCE_MIN") * 2 + ("REDUCE_ANY", "REDUCE_ALL"))
    is_logical = code in ("REDUCE_ANY", "REDUCE_ALL")
    sketch = Sketch(rng, (DType.BOOL,) if is_logical else (*_IMAGE_TYPES, *INTEGERS))
    shape = draw.shape(rng, most=3)
    inputs = sketch.data(shape), sketch.integers(_axes(rng, len(shape)))
    return sketch.case(code, *inputs, keep_dims=chance(rng, 0.5))


@generator("reduce_integers")
def reduce_integers(rng: Generator) -> Case:
    """With inputs small enough that no result overflows."""
    sketch, shape = Sketch(rng, INTEGERS), (between(rng, 1, 3), between(rng, 1, 3))
    x, code = sketch.data(shape), pick(rng, ("MEAN", "SUM", "REDUCE_PROD", "CUMSUM"))
    axes = sketch.integers(between(rng, -2, 1) if code == "CUMSUM" else _axes(rng, 2))
    values = rng.integers(-9, 10, (2, *shape)).astype(sketch.dtype.numpy)
    return Case(sketch.case(code, x, axes).model, {x: values})


@generator("reduce_prod")
def reduce_prod(rng: Generator) -> Case:
    sketch = Sketch(rng, (DType.INT8, DType.INT16, DType.FLOAT32))
    count = between(rng, 2, 4 if sketch.dtype.bits != 16 else 2)
    shape, axis = (draw.size(rng), count, between(rng, 1, 3)), pick(rng, (1, -2))
    quant = sketch.quant
    if quant:
        steps = 2 ** (sketch.dtype.bits - 1)
        reach = (quant.scale[0] * steps / 1.5) ** count * rng.uniform(0.5, 2)
        quant = Quant.of(reach / steps, draw.zero_point(rng, sketch.dtype))
    inputs = sketch.data(shape), sketch.integers([axis])
    output = sketch.tensor("y", sketch.dtype, (), quant)
    return sketch.case("REDUCE_PROD", *inputs, outputs=[output], keep_dims=chance(rng, 0.5))


@generator("cumsum")
def cumsum(rng: Generator) -> Case:
    sketch = Sketch(rng, FLOAT)
    shape = (2, draw.real_length(rng)) if draw.is_large(rng) else draw.shape(rng)
    inputs = sketch.data(shape), sketch.integers(between(rng, -len(shape), len(shape) - 1))
    return sketch.case("CUMSUM", *inputs, exclusive=chance(rng, 0.5), reverse=chance(rng, 0.5))


@generator("arg_max")
def arg_max(rng: Generator) -> Case:
    sketch, shape = Sketch(rng, (*INT8S, *FLOAT, DType.INT32, DType.BOOL)), draw.shape(rng)
    axis = sketch.integers([between(rng, -len(shape), len(shape) - 1)], pick(rng, INTEGERS))
    code, index_type = pick(rng, ("ARG_MAX", "ARG_MIN")), pick(rng, INTEGERS)
    outputs = [sketch.output(index_type)]
    return sketch.case(code, sketch.data(shape), axis, outputs=outputs, output_type=index_type)


def _resize(code: str, rng: Generator) -> Case:
    sketch, shape = Sketch(rng, _IMAGE_TYPES), _image(rng)
    factor = pick(rng, (2, 3, 8))
    size = [n * factor for n in shape[1:3]] if chance(rng, 0.3) else rng.integers(1, 40, 2)
    if draw.is_large(rng):
        shape = 1, draw.real_side(rng), draw.real_side(rng), 1
        size = [draw.real_side(rng), draw.real_side(rng)]
    option = pick(rng, ({}, {"align_corners": True}, {"half_pixel_centers": True}))
    return sketch.case(code, sketch.data(shape), sketch.integers(size), outputs=None, **option)


generator("resize_bilinear", weight=2)(partial(_resize, "RESIZE_BILINEAR"))
generator("resize_nearest_neighbor")(partial(_resize, "RESIZE_NEAREST_NEIGHBOR"))
