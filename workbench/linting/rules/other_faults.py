"""Pools, resizes and cells that LiteRT 2.4.1 computes wrongly. examples/faults has reproducers."""

from collections.abc import Iterator

from flatbuf.dtype import DType
from kernels_ref.layout.windows import Window
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import Node

_LSTMS = ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
_FORGET_PEEPHOLE, _PROJECTION = 10, 16


@rule(
    "pool-window",
    Severity.ERROR,
    Node,
    ("AVERAGE_POOL_2D",),
    remedy="Use a lower window, or run without XNNPACK.",
    is_fault=True,
)
def pool_window(node: Node) -> Iterator[Hit]:
    """A row of a strided float AVERAGE_POOL_2D touches the padding at both top and bottom, where
    XNNPACK reads the wrong rows."""
    if node.input().dtype is not DType.FLOAT32:
        return
    options, height = node.op.options, node.input().tensor.shape[1]
    span = Window.of(options, options["filter_height"], options["filter_width"]).rows
    padded, rows = sum(-(-m // span.stride) for m in span.margins(height)), span.positions(height)
    if padded > rows >= 3 and span.stride > 1:
        message = f"has a window of {span.taps} over {height} rows, which XNNPACK averages wrongly"
        yield Hit(message, window=span.taps, rows=height)


@rule(
    "resize-overrun",
    Severity.ERROR,
    Node,
    ("RESIZE_BILINEAR",),
    remedy="Enlarge by a whole power of two, or in two steps.",
    is_fault=True,
)
def resize_overrun(node: Node) -> Iterator[Hit]:
    """The rounded 10-bit step of an int8 or int16 RESIZE_BILINEAR walks past the input's end."""
    x, options = node.input(), node.op.options
    if x.dtype not in (DType.INT8, DType.INT16):
        return
    sizes = node.input(1).data.ravel().tolist()
    for before, after in zip((x.size(1), x.size(2)), sizes, strict=True):
        # ComputeInterpolationValuesInteger in reference/resize_bilinear.h.
        inset = bool(options.get("align_corners")) and after > 1
        step = (1024 * (before - inset) + (after - inset) // 2) // (after - inset)
        last = (after - 1) * step + (step // 2 - 512 if options.get("half_pixel_centers") else 0)
        if last >= 1024 * before:
            message = f"is resized from {before} to {after}, for which LiteRT reads past the end"
            yield Hit(message, x, size=before, new_size=after, position=last / 1024)


@rule(
    "single-factor-product",
    Severity.ERROR,
    Node,
    ("REDUCE_PROD",),
    remedy="Replace it with a RESHAPE and a QUANTIZE.",
    is_fault=True,
)
def single_factor_product(node: Node) -> Iterator[Hit]:
    """A quantized REDUCE_PROD over axes of length 1 changes the scale, but the builtin kernel only
    copies."""
    x, y = node.input(), node.output
    if not x.tensor.is_quantized or (x.scale, x.zero) == (y.scale, y.zero):
        return
    if all(x.size(axis) == 1 for axis in node.input(1).data.flat):
        yield Hit("is a product of one factor, which the builtin kernel does not rescale")


@rule(
    "local-response-window",
    Severity.NOTE,
    Node,
    ("LOCAL_RESPONSE_NORMALIZATION",),
    remedy="Do not take the reference kernels as the truth for this operator.",
    is_fault=True,
)
def local_response_window(node: Node) -> Iterator[Hit]:
    """The reference LOCAL_RESPONSE_NORMALIZATION leaves the last channel out of its window."""
    channels, radius = node.input().tensor.shape[-1], node.op.options["radius"]
    if channels > radius:
        message = f"sums a window of {2 * radius + 1}, but of {2 * radius} in the reference kernels"
        yield Hit(message, radius=radius, channels=channels)


@rule(
    "lstm-peephole",
    Severity.ERROR,
    Node,
    _LSTMS,
    remedy="Leave out the peepholes, or move the projection into a FULLY_CONNECTED.",
    is_fault=True,
)
def lstm_peephole(node: Node) -> Iterator[Hit]:
    """An integer LSTM has peepholes and is projected to another width, which LiteRT takes for the
    number of cells."""
    if node.input().dtype.is_integer and all(map(node.has_input, (_FORGET_PEEPHOLE, _PROJECTION))):
        outputs, cells = node.input(_PROJECTION).tensor.shape
        if outputs != cells:
            message = f"has {cells} cells, but LiteRT applies the peepholes to {outputs}"
            yield Hit(message, cells=cells, outputs=outputs)


@rule(
    "lstm-activation",
    Severity.ERROR,
    Node,
    _LSTMS,
    remedy="Set the activation; it is usually TANH.",
    is_fault=True,
)
def lstm_activation(node: Node) -> Iterator[Hit]:
    """A float LSTM has the activation NONE, and LiteRT reads a scratch buffer as its cell state."""
    if node.input().dtype.is_float and node.activation == "NONE":
        yield Hit("has the activation NONE, for which LiteRT computes garbage")
