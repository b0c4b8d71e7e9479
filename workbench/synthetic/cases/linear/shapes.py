"""Awkward shapes and options for the convolutions and matrix products."""

from collections.abc import Callable, Mapping

from numpy.random import Generator

from flatbuf.dtype import Shape
from kernels_ref.layout.windows import Span
from workbench.synthetic import draw, layers
from workbench.synthetic.draw import between, chance, pick
from workbench.synthetic.layers import Geometry


def _conv(rng: Generator) -> Geometry:
    rows, columns = _spans(rng)
    groups = between(rng, 2, 4) if chance(rng, 0.2) else 1
    depth, channels = (groups * draw.size(rng, 67 // groups**2) for _ in range(2))
    image = _image(rng, rows, columns, depth)
    return _activated(rng, layers.conv(image, channels, rows, columns, groups))


def _depthwise_conv(rng: Generator) -> Geometry:
    rows, columns = _spans(rng)
    multiplier = pick(rng, (1, 1, 1, 2, 3, 8))
    image = _image(rng, rows, columns, draw.size(rng, 67 // multiplier))
    return _activated(rng, layers.depthwise_conv(image, multiplier, rows, columns))


def _transpose_conv(rng: Generator) -> Geometry:
    rows, columns = _spans(rng, dilates=False)
    output = _image(rng, rows, columns, draw.size(rng, 33))
    return _activated(rng, layers.transpose_conv(output, draw.size(rng, 33), rows, columns))


def _fully_connected(rng: Generator) -> Geometry:
    rows = tuple(between(rng, 1, 5) for _ in range(pick(rng, (1, 1, 1, 2, 3))))
    depth = pick(rng, (128, 250, 1001)) if chance(rng, 0.15) else draw.size(rng)
    if draw.is_large(rng):
        rows, depth = rows[:1], draw.real_length(rng, 25088)
    return _activated(rng, layers.fully_connected(rows, depth, draw.size(rng), chance(rng, 0.4)))


def _batch_matmul(rng: Generator) -> Geometry:
    stack = [between(rng, 1, 3) for _ in range(between(rng, 0, 3))]
    x, y = (
        [1 if chance(rng, 0.2) else n for n in stack[pick(rng, (0, 0, 1, 3)) :]] for _ in range(2)
    )
    rows, depth, channels = between(rng, 1, 9), draw.size(rng), draw.size(rng)
    if draw.is_large(rng):
        depth = draw.real_length(rng, 4096)
    adj_x, adj_y = chance(rng, 0.3), chance(rng, 0.5)
    return layers.batch_matmul((*x, rows, depth), (*y, depth, channels), adj_x, adj_y)


GEOMETRIES: Mapping[str, Callable[[Generator], Geometry]] = {
    "conv": _conv,
    "depthwise_conv": _depthwise_conv,
    "transpose_conv": _transpose_conv,
    "fully_connected": _fully_connected,
    "batch_matmul": _batch_matmul,
}


def _spans(rng: Generator, dilates: bool = True) -> tuple[Span, Span]:
    padding = pick(rng, ("SAME", "VALID"))
    if chance(rng, 0.4):  # The square filters that have kernels of their own.
        span = Span(pick(rng, (1, 3, 3, 5)), pick(rng, (1, 1, 2)), 1, padding)
        return span, span
    dilations = (1, 1, 2, 3) if dilates else (1,)
    rows, columns = (
        Span(between(rng, 1, 4), pick(rng, (1, 1, 2, 3)), pick(rng, dilations), padding)
        for _ in range(2)
    )
    return rows, columns


def _image(rng: Generator, rows: Span, columns: Span, channels: int) -> Shape:
    """With SAME padding it may be smaller than the filter."""
    if draw.is_large(rng):
        return 1, draw.real_side(rng, 112), draw.real_side(rng, 112), channels
    height, width = (
        (span.reach if span.padding == "VALID" else 1) + between(rng, 0, 7)
        for span in (rows, columns)
    )
    return pick(rng, (1, 1, 2, 3)), height, width, channels


def _activated(rng: Generator, geometry: Geometry) -> Geometry:
    return geometry.with_options(fused_activation_function=draw.activation(rng))
