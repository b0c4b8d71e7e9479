"""MediaPipe's transposed convolution, and its pair of pooling and unpooling."""

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.layout.axes import IMAGE, require_axes
from kernels_ref.layout.stacking import one_input_varies
from kernels_ref.layout.windows import Span, Window
from kernels_ref.linear.floating import float_layer
from kernels_ref.linear.layer import Layer
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.custom.options import window_options
from kernels_ref.ops.transpose_conv import TransposedConvolution
from kernels_ref.registry import FLOAT, kernel
from kernels_ref.results import Bounded, Variants
from kernels_ref.rounding import BASELINE

_POOL_FIELDS = ("stride_w", "stride_h", "filter_width", "filter_height", "activation")


@kernel("CUSTOM:Convolution2DTransposeBias", types={0: FLOAT, 1: FLOAT}, stacks=one_input_varies)
def transpose_conv_bias(call: Call, x: Operand, weights: Operand, bias: Operand) -> Bounded:
    """TRANSPOSE_CONV, with an output size that follows from the input's."""
    require_axes(x, *IMAGE)
    require_axes(weights, "output channels", "height", "width", "input channels")
    window = Window.of(window_options(call.op, "stride_w", "stride_h"), *weights.shape[1:3])
    declared = call.output.tensor.shape[1:3] or (0, 0)
    height, width = map(_spread, (window.rows, window.columns), x.shape[1:3], declared)
    return float_layer(Layer(call, TransposedConvolution(window, height, width), x, weights, bias))


def _spread(span: Span, length: int, declared: int) -> int:
    """Several lengths shrink to this one. XNNPACK takes the declared, if it is among them."""
    if span.positions(declared) == length:
        return declared
    return (
        length * span.stride if span.padding == "SAME" else (length - 1) * span.stride + span.taps
    )


@kernel(
    "CUSTOM:MaxPoolingWithArgmax2D",
    types=FLOAT,
    rules={
        BASELINE: "a tap's number by rows, plus 0.1 (MediaPipe's own kernel)",
        "column_bits": "a tap's number by columns, as the bits of an integer (XNNPACK)",
    },
    stacks=True,
)
def max_pool_with_taps(call: Call, x: Operand) -> list[Array | Variants]:
    """The largest value of each window, and the first tap that holds it."""
    windows = _window(call).slide(x.values, -np.inf)

    def first_largest(taps: Array) -> Array:
        return np.asarray(taps.reshape(*taps.shape[:3], -1, taps.shape[5]).argmax(3), np.int32)

    def by_rows() -> Array:
        return first_largest(windows).astype(np.float32) + np.float32(0.1)

    def by_columns() -> Array:
        return first_largest(windows.swapaxes(3, 4)).view(np.float32)

    taps = Variants(call.outputs[1], {BASELINE: by_rows, "column_bits": by_columns}, by_rows)
    return [windows.max((3, 4)), taps]


@kernel("CUSTOM:MaxUnpooling2D", types={0: FLOAT, 1: FLOAT})
def unpool(call: Call, x: Operand, taps: Operand) -> Array:
    """Each value goes back to its tap of a window of zeros. Either numbering of taps is read."""
    require_axes(x, *IMAGE)
    if taps.shape != x.shape:
        raise InvalidOperator(f'"{taps.tensor.name}" must have the shape of "{x.tensor.name}"')
    window = _window(call)
    height, width = window.rows.taps, window.columns.taps
    if (window.rows.stride, window.columns.stride) != (height, width):
        raise Unsupported("it has a reference kernel only where the stride is the window's size")
    bits = taps.values.view(np.uint32)
    number = np.where(bits < height * width, bits % height * width + bits // height, taps.values)
    if not ((number >= 0) & (number < height * width)).all():
        raise Unsupported(f'"{taps.tensor.name}" names a tap outside the window')
    places = np.arange(height * width).reshape(height, 1, width, 1)
    spread = (slice(None), slice(None), None, slice(None), None)
    windows = np.where(np.floor(number)[spread] == places, x.values[spread], 0)
    return windows.reshape(x.shape[0], x.shape[1] * height, x.shape[2] * width, x.shape[3])


def _window(call: Call) -> Window:
    options = window_options(call.op, *_POOL_FIELDS)
    if options["activation"]:
        raise Unsupported("it has no reference kernel with a fused activation")
    return Window.of(options, options["filter_height"], options["filter_width"])
