"""TRANSPOSE_CONV: each input pixel spreads over the window that a convolution would gather."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from flatbuf.dtype import Array, Shape
from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.axes import IMAGE, require_axes
from kernels_ref.layout.stacking import one_input_varies
from kernels_ref.layout.windows import Span, Window
from kernels_ref.linear.layer import Layer
from kernels_ref.linear.product import Product, centred
from kernels_ref.linear.schemes import layer_kernel
from kernels_ref.operand import Call, Operand


@dataclass(frozen=True)
class TransposedConvolution(Product):
    """`window` slides over the output, which is `height` by `width`."""

    window: Window
    height: int
    width: int

    range_axes = (1, 2, 3)

    def sums(self, x: Array, columns: Array, zero: int = 0) -> Array:
        batch, height, width, depth = x.shape
        taps, channels = self._by_tap(columns), columns.shape[1]
        sums = np.zeros((batch, self.height, self.width, channels), columns.dtype)
        pixels = centred(x, zero, columns).reshape(-1, depth)
        for i, j in np.ndindex(taps.shape[:2]):
            rows, onto_rows = _spread(self.window.rows, i, height, self.height)
            across, onto_across = _spread(self.window.columns, j, width, self.width)
            products = (pixels @ taps[i, j]).reshape(batch, height, width, channels)
            sums[:, onto_rows, onto_across] += products[:, rows, across]
        return sums

    def terms(self, x: Array, columns: Array, index: Shape, fill: int) -> tuple[Array, Array]:
        image, row, column, channel = index
        rows, i = _sources(self.window.rows, row, x.shape[1], self.height)
        across, j = _sources(self.window.columns, column, x.shape[2], self.width)
        return x[image][np.ix_(rows, across)], self._by_tap(columns)[..., channel][np.ix_(i, j)]

    def sum_range(self, columns: Array, low: int, high: int) -> tuple[Array, Array]:
        # Only the taps that lie a whole number of strides apart ever meet in one output.
        taps, down, across = (
            self._by_tap(columns),
            self.window.rows.stride,
            self.window.columns.stride,
        )
        phases = [
            taps[i::down, j::across].reshape(-1, columns.shape[1])
            for i, j in np.ndindex(min(down, len(taps)), min(across, taps.shape[1]))
        ]
        ranges = np.array([Product.sum_range(self, phase, low, high) for phase in phases])
        return ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)

    def _by_tap(self, columns: Array) -> Array:
        """[tap row, tap column, input channel, output channel]."""
        window = self.window
        return columns.reshape(window.rows.taps, window.columns.taps, -1, columns.shape[1])


def _spread(span: Span, tap: int, inputs: int, outputs: int) -> tuple[slice, slice]:
    """The inputs that land inside the output through this tap, and where they land."""
    offset = tap - span.margins(outputs)[0]
    first = max(-(offset // span.stride), 0)
    count = max(min(inputs, -((offset - outputs) // span.stride)) - first, 0)
    start = first * span.stride + offset
    return slice(first, first + count), slice(start, start + count * span.stride, span.stride)


def _sources(span: Span, position: int, inputs: int, outputs: int) -> tuple[Array, Array]:
    """The inputs that land on one output position, and the tap through which each does."""
    taps = position + span.margins(outputs)[0] - np.arange(inputs) * span.stride
    sources = np.flatnonzero((taps >= 0) & (taps < span.taps))
    return sources, taps[sources]


@layer_kernel("TRANSPOSE_CONV", stacks=partial(one_input_varies, at=2))
def transpose_conv(
    call: Call, output_shape: Operand, weights: Operand, x: Operand, bias: Operand | None = None
) -> Layer:
    require_axes(x, *IMAGE)
    require_axes(weights, "output channels", "height", "width", "input channels")
    outputs, height, width, inputs = weights.shape
    if inputs != x.shape[3]:
        raise InvalidOperator(
            f'the input has {x.shape[3]} channels, but "{weights.tensor.name}" takes {inputs}; '
            "its shape must be [output channels, height, width, input channels]"
        )
    shape = output_shape.values.reshape(-1).tolist()
    if output_shape.is_constant and (len(shape) != 4 or shape[3] != outputs or min(shape) < 1):
        raise InvalidOperator(
            f'"{output_shape.tensor.name}" holds {shape}; the first input must be the '
            f"output's shape, [batch, height, width, {outputs}]"
        )
    product = TransposedConvolution(Window.of(call.options, height, width), shape[1], shape[2])
    return Layer(call, product, x, weights, bias)
