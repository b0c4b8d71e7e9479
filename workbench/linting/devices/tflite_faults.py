"""The faults that a range of TFLite's releases has, each found by running them."""

from collections.abc import Iterator
from functools import partial

from flatbuf.dtype import DType
from flatbuf.versions import Release
from kernels_ref.layout.windows import Window
from kernels_ref.ops.custom.detection import DETECTION
from workbench.linting.devices.names import NEWEST
from workbench.linting.devices.obstacle import Limit, Obstacle, Outcome, keeps_several_classes, met
from workbench.linting.sites import Node


def _unpacks_halves(node: Node) -> bool:
    source = node.input(1).producer
    unpacked = source and source.code == "DEQUANTIZE" and source.input().dtype is DType.FLOAT16
    return bool(unpacked) and node.input(2).is_constant


def _skips_input(node: Node) -> bool:
    """Whether SAME padding comes out negative, for a filter that is not 1 by 1."""
    taps, sizes = node.input(1).tensor.shape[1:3], node.input().tensor.shape[1:3]
    window = Window.of(node.op.options, *taps)
    return taps != (1, 1) and any(
        span.padding == "SAME" and (span.positions(size) - 1) * span.stride + span.reach < size
        for span, size in zip((window.rows, window.columns), sizes, strict=True)
    )


def _is_8_bit(node: Node) -> bool:
    return not node.traits.isdisjoint(("int8 by int8", "uint8 by uint8"))


def _repeats_one_scale(node: Node) -> bool:
    quant = node.input(1).tensor.quant
    is_hybrid = "float32 by per-channel int8" in node.traits
    return bool(is_hybrid and quant and (quant.scale == quant.scale[0]).all())


def _shares_one_slope(node: Node) -> bool:
    x, slopes = node.input().tensor, node.input(1).tensor
    return x.dtype.is_float and slopes.size == 1 and x.shape[-1:] > (1,)


def _merges_adjoint_rows(dtype: str, node: Node) -> bool:
    """The kernel joins the matrices that meet one second operand, as if `adj_x` were off."""
    x, y = (node.input(at).tensor.shape for at in (0, 1))
    return {dtype, "adj_x"} <= node.traits and min(len(x), len(y)) > 2 and x[-3] > y[-3] == 1


def _is_wider_than_deep(node: Node) -> bool:
    depth = node.input().tensor.shape[-2 if "adj_x" in node.traits else -1]
    return "float32 by int8" in node.traits and max(node.output.tensor.shape[-2:]) > depth


def _keeps_dims_in_64_bits(node: Node) -> bool:
    traits = {"int16 by per-channel int8", "int16 with an int64 bias"}
    return traits <= node.traits and len(node.output.tensor.shape) > 2


def _overruns_int4_rows(node: Node) -> bool:
    depth = node.input(1).tensor.shape[-1]
    return "float32 by per-tensor int4" in node.traits and depth > 32 and depth % 32 > 16


def mended_in(outcome: Outcome, cause: str, since: str, other_way: str) -> Obstacle:
    remedy = f"Ship TFLite {since} or later, or {other_way}."
    return Obstacle(outcome, cause, remedy, Release.parse(since))


_WRAPS = "a result beyond the output's range wraps"
_WIDEN = "widen the output's range"
_SHIFTS = "XNNPACK shifts the windows where a stride skips the input's end"
_CROP = "crop the input to what the windows read"
_SHIFTED = mended_in(Outcome.WRONG, _SHIFTS, "2.22", _CROP)
_CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D"

# By the first release that has them. What a trait and one release describe is in flatbuf.
_FAULTS = {
    Release(2, 7): [
        Limit("FULLY_CONNECTED", "int16 by int8", mended_in(Outcome.RISKY, _WRAPS, "2.9", _WIDEN)),
        Limit(
            "SUM",
            lambda node: node.input().tensor.is_quantized and node.input().dtype.bits == 8,
            mended_in(Outcome.RISKY, _WRAPS, "2.13", _WIDEN),
        ),
        Limit(
            "CONV_2D",
            _repeats_one_scale,
            mended_in(
                Outcome.WRONG,
                "it misreads weight scales that are all equal",
                "2.17",
                "store a single scale",
            ),
        ),
        Limit(
            "BATCH_MATMUL",
            _is_wider_than_deep,
            mended_in(
                Outcome.WRONG,
                "its output has more rows or columns than each sum has terms",
                "2.10",
                "keep its weights in float",
            ),
        ),
        Limit(
            DETECTION,
            keeps_several_classes,
            mended_in(
                Outcome.WRONG,
                "it overruns its outputs when it keeps several classes of a box",
                "2.8",
                "set `max_classes_per_detection` to 1",
            ),
        ),
        Limit(
            "CUSTOM:Convolution2DTransposeBias",
            "any type",
            mended_in(
                Outcome.REFUSED,
                "XNNPACK takes this operator of MediaPipe's only from TFLite 2.17",
                "2.17",
                "register its kernel in your app",
            ),
        ),
    ],
    Release(2, 8): [
        Limit(_CONVOLUTIONS, lambda n: n.input(1).dtype.is_float and _skips_input(n), _SHIFTED),
        Limit(
            "PRELU",
            _shares_one_slope,
            mended_in(
                Outcome.WRONG,
                "it reads a single slope as one for each channel",
                "2.17",
                "repeat it for each channel",
            ),
        ),
    ],
    Release(2, 12): [
        Limit(
            _CONVOLUTIONS,
            lambda node: "int8 by int8" in node.traits and _skips_input(node),
            mended_in(Outcome.WRONG, _SHIFTS, "2.13", _CROP),
        ),
        Limit(
            "FULLY_CONNECTED",
            _keeps_dims_in_64_bits,
            mended_in(
                Outcome.WRONG,
                "its 16x8 kernel misreads an output of over two axes",
                "2.19",
                "give this layer's weights a single scale",
            ),
        ),
    ],
    Release(2, 13): [
        Limit(
            "BATCH_MATMUL",
            partial(_merges_adjoint_rows, dtype),
            mended_in(
                Outcome.WRONG,
                "it mixes up rows when it broadcasts with `adj_x`",
                mended,
                "transpose its input first",
            ),
        )
        for dtype, mended in (("float32", "2.19"), ("int8", "2.21"), ("int16", "2.22"))
    ],
    Release(2, 14): [
        Limit(
            "FULLY_CONNECTED",
            _overruns_int4_rows,
            mended_in(Outcome.WRONG, "it overruns its int4 rows", "2.15", "use int8 weights"),
        )
    ],
    Release(2, 15): [Limit(_CONVOLUTIONS, lambda n: _is_8_bit(n) and _skips_input(n), _SHIFTED)],
    Release(2, 17): [
        Limit("CONV_2D", lambda n: "float32 by int8" in n.traits and _skips_input(n), _SHIFTED),
        Limit(
            "FULLY_CONNECTED",
            "float32 by per-tensor int4",
            mended_in(
                Outcome.REFUSED, "its int4 weights have one scale", "2.20", "use int8 weights"
            ),
        ),
        Limit(
            "FULLY_CONNECTED",
            lambda node: "float32 by int8" in node.traits and node.input(1).tensor.shape[0] == 1,
            mended_in(Outcome.REFUSED, "it has a single unit", "2.18", "keep its weights in float"),
        ),
    ],
    Release(2, 19): [
        Limit(
            _CONVOLUTIONS,
            _unpacks_halves,
            mended_in(Outcome.WRONG, "float16 weights with a float32 bias", "2.20", "use one type"),
        )
    ],
    Release(2, 21): [
        Limit(
            "BATCH_MATMUL",
            lambda node: "int8 to int8" in node.traits and node.input(1).zero,
            mended_in(Outcome.WRONG, "its second input has a zero point", "2.22", "stay at 2.20"),
        )
    ],
}
REGRESSIONS = tuple(_FAULTS)
"""The oldest release, and those that have an obstacle which the one before has not."""


def faults_of(node: Node, release: Release) -> Iterator[Obstacle]:
    begun = (fault for first, faults in _FAULTS.items() if first <= release for fault in faults)
    return met((fault for fault in begun if release < (fault.obstacle.since or NEWEST)), node)
