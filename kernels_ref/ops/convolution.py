"""CONV_2D and DEPTHWISE_CONV_2D."""

from dataclasses import dataclass, replace
from itertools import product as pairs

import numpy as np

from flatbuf.dtype import Array, Shape
from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.axes import IMAGE, require_axes
from kernels_ref.layout.stacking import one_input_varies
from kernels_ref.layout.windows import Span, Window
from kernels_ref.linear.layer import Layer
from kernels_ref.linear.product import Product, centred, tall_product
from kernels_ref.linear.schemes import layer_kernel
from kernels_ref.operand import Call, Operand

_STRIP = 1 << 17
"""Elements of patches at a time."""
_LEAST_PATCHES = 256
"""With fewer, BLAS would spend its time packing the weights."""


@dataclass(frozen=True)
class Convolution(Product):
    """Each group of output channels sees its own group of input channels."""

    window: Window
    groups: int

    range_axes = (1, 2, 3)

    @property
    def is_dense(self) -> bool:
        return self.groups == 1

    @property
    def is_pointwise(self) -> bool:
        spans = self.window.rows, self.window.columns
        return self.groups == 1 and all(span.taps == span.stride == 1 for span in spans)

    def sums(self, x: Array, columns: Array, zero: int = 0) -> Array:
        if (abreast := self._abreast(x, columns)) > 1:
            return self._banded_sums(x, columns, zero, abreast)
        taps = self.window.slide(x, zero)
        batch, height, width = taps.shape[:3]
        sums = np.empty((batch, height, width, columns.shape[1]), columns.dtype)
        # Patches are copies, many times the input's size. Strips of them stay in the cache.
        patches = sums.size if self.is_pointwise else max(_STRIP // len(columns), _LEAST_PATCHES)
        rows = max(patches // max(width, 1), 1)
        images = max(rows // max(height, 1), 1)
        for image, top in pairs(range(0, batch, images), range(0, height, rows)):
            strip = np.s_[image : image + images, top : top + rows]
            self._multiply(taps[strip], columns, zero, sums[strip])
        return sums

    def _multiply(self, taps: Array, columns: Array, zero: int, out: Array) -> None:
        depth, channels = columns.shape
        if self.groups == 1:
            tall_product(taps.reshape(-1, depth), columns, zero, out.reshape(-1, channels))
            return
        by_group = np.moveaxis(taps.reshape(*taps.shape[:5], self.groups, -1), 5, 0)
        weights = columns.reshape(depth, self.groups, -1).swapaxes(0, 1)
        sums = tall_product(by_group.reshape(self.groups, -1, depth), weights, zero)
        out[...] = sums.swapaxes(0, 1).reshape(out.shape)

    def _abreast(self, x: Array, columns: Array) -> int:
        """How many neighbouring outputs should share a patch: wide filters with few channels."""
        across = self.window.columns
        if self.groups > 1 or across.taps < 5 or (across.stride, across.dilation) != (1, 1):
            return 1
        abreast = min(across.taps - 1, 128 // max(columns.shape[1], 1), 16)
        return abreast if np.isfinite(x).all() else 1  # The band's zeros would spread a NaN.

    def _banded_sums(self, x: Array, columns: Array, zero: int, abreast: int) -> Array:
        """The same sums, from a wider filter that holds a shifted copy for each of the outputs."""
        down, across = self.window.rows, self.window.columns
        weights = columns.reshape(down.taps, across.taps, -1, columns.shape[1])
        band = np.zeros(
            (down.taps, across.taps + abreast - 1, x.shape[3], abreast, weights.shape[3])
        )
        for shift in range(abreast):
            band[:, shift : shift + across.taps, :, shift] = weights
        width = across.positions(x.shape[2])
        spare = (0, 0), (0, 0), (0, -width % abreast), (0, 0)
        padded = np.pad(self.window.pad(x, zero), spare, constant_values=zero)
        window = Window(replace(down, padding="VALID"), Span(band.shape[1], stride=abreast))
        wide = band.reshape(-1, abreast * weights.shape[3]).astype(columns.dtype)
        sums = Convolution(window, 1).sums(padded, wide, zero)
        return np.ascontiguousarray(
            sums.reshape(*sums.shape[:2], -1, weights.shape[3])[:, :, :width]
        )

    def terms(self, x: Array, columns: Array, index: Shape, fill: int) -> tuple[Array, Array]:
        *pixel, channel = index
        group = channel * self.groups // columns.shape[1]
        taps = np.split(self.window.slide(x, fill)[tuple(pixel)], self.groups, axis=-1)[group]
        return taps, columns[:, channel].reshape(taps.shape)


@dataclass(frozen=True)
class Depthwise(Convolution):
    """A convolution with one input channel to a group, too thin for a matrix product to pay."""

    channel_axis = 3

    def sums(self, x: Array, columns: Array, zero: int = 0) -> Array:
        depth_multiplier = columns.shape[1] // self.groups
        x = x if depth_multiplier == 1 else x.repeat(depth_multiplier, axis=3)
        # Margins that hold the zero point become real zeros when the input is centred.
        padded = centred(self.window.pad(x, zero), zero, columns)
        taps = self.window.unpadded().slide(padded)
        batch, height, width, *size, channels = taps.shape
        weights = columns.reshape(*size, channels)
        if self.window.columns.stride > 1:
            return np.asarray(np.einsum("nhwijc,ijc->nhwc", taps, weights))
        # The same sum over whole rows, which here lie in one piece. That long inner loop is up to
        # ten times faster than one over a few channels.
        rows = taps.transpose(0, 1, 3, 4, 2, 5).reshape(batch, height, *size, width * channels)
        sums: Array = np.einsum("nhijk,ijk->nhk", rows, np.tile(weights, width))
        return sums.reshape(batch, height, width, channels)


@layer_kernel("CONV_2D", stacks=one_input_varies)
def conv(call: Call, x: Operand, weights: Operand, bias: Operand | None = None) -> Layer:
    require_axes(x, *IMAGE)
    require_axes(weights, "output channels", "height", "width", "input channels")
    outputs, height, width, inputs = weights.shape
    groups, spare = divmod(x.shape[3], inputs)
    if spare or outputs % groups:
        raise InvalidOperator(
            f'the input has {x.shape[3]} channels, but "{weights.tensor.name}" takes {inputs} to '
            f"{outputs}. Its last dimension must be the input's channels, or those of one group, "
            "and the groups must share the output channels evenly."
        )
    product = Convolution(Window.of(call.options, height, width), groups)
    return Layer(call, product, x, weights, bias)


@layer_kernel("DEPTHWISE_CONV_2D", stacks=one_input_varies)
def depthwise_conv(call: Call, x: Operand, weights: Operand, bias: Operand | None = None) -> Layer:
    require_axes(x, *IMAGE)
    require_axes(weights, "1", "height", "width", "output channels")
    # LiteRT takes the depth multiplier from these shapes and ignores the option.
    first, height, width, outputs = weights.shape
    if first != 1 or outputs % x.shape[3]:
        raise InvalidOperator(
            f'"{weights.tensor.name}" has the shape {list(weights.shape)}; for this input it must '
            f"be [1, height, width, {x.shape[3]} × depth_multiplier]"
        )
    product = Depthwise(Window.of(call.options, height, width), x.shape[3])
    return Layer(call, product, x, weights, bias)
