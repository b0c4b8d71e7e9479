"""Valid models that LiteRT 2.4.1 computes wrongly. examples/faults has a reproducer of each."""

from collections.abc import Iterator

from flatbuf.dtype import DType
from kernels_ref.registry import INT8S
from workbench.linting.layers import Layer
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.rules.accumulators import exceeds
from workbench.linting.sites import Node
from workbench.linting.wording import power
from workbench.text import dimensions

_INT16_LOW, _INT16_HIGH = DType.INT16.limits


@rule(
    "add-wrap",
    Severity.ERROR,
    Node,
    ("ADD",),
    remedy="Widen the output's range. Its scale is over a hundred times finer than an input's.",
    is_fault=True,
    rank_by="bound",
)
def add_wrap(node: Node) -> Iterator[Hit]:
    """An 8-bit ADD can pass 16 bits before its clamp, where the builtin kernel wraps."""
    a, b, y = node.input(0), node.input(1), node.output
    # AddElementwiseInt8 takes 16 values at a time; its uint8 and broadcast siblings take 8.
    width = 16 if y.dtype is DType.INT8 and a.tensor.shape == b.tensor.shape else 8
    if y.dtype not in INT8S or y.tensor.size < width:
        return
    low, high = (
        round((first * a.scale + second * b.scale) / y.scale) + y.zero
        for first, second in zip(a.extremes, b.extremes, strict=True)
    )
    if low < _INT16_LOW or high > _INT16_HIGH:
        bound = max(low, high, key=abs)
        message = f"can reach {bound:,} before the clamp, which the builtin kernel wraps at 16 bits"
        yield Hit(message, bound=abs(bound), limit=1 << 15)


@rule(
    "softmax-depth",
    Severity.WARNING,
    Node,
    ("SOFTMAX",),
    remedy="If nearly equal logits can occur, use the optimized kernels, or compute the SOFTMAX in "
    "float.",
    is_fault=True,
    rank_by="depth",
)
def softmax_depth(node: Node) -> Iterator[Hit]:
    """An 8-bit SOFTMAX has rows of 512 or more. The reference kernels and TFLite Micro abort when
    a row's exponentials add up to that."""
    x = node.input()
    # reference/softmax.h divides by 2^(23 + floor(log2 sum)), and asserts that this fits 31 bits.
    if node.output.dtype in INT8S and x.dtype in INT8S and (depth := x.tensor.shape[-1]) >= 512:
        message = (
            f"has rows of {depth:,}; the reference kernels and TFLite Micro abort if about 512 of "
            "a row's values are equal to its largest"
        )
        yield Hit(message, depth=depth, limit=512)


@rule(
    "narrow-accumulator",
    Severity.ERROR,
    Layer,
    ("FULLY_CONNECTED",),
    remedy="Give the layer an int64 bias, even one of zeros.",
    is_fault=True,
    rank_by="bound",
)
def narrow_accumulator(layer: Layer) -> Iterator[Hit]:
    """A 16x8 FULLY_CONNECTED without a bias needs 64 bits, but the builtin kernel sums in 32."""
    is_16x8 = (layer.x.dtype, layer.weights.dtype) == (DType.INT16, DType.INT8)
    if is_16x8 and not layer.bias and layer.accumulator.bits == 64 and exceeds(layer, 31).any():
        bound = int(layer.accumulator.magnitude.max())
        message = f"can reach {bound:,} in its accumulator; the builtin kernel wraps at {power(31)}"
        yield Hit(message, bound=bound, limit=1 << 31)


@rule(
    "dynamic-matmul-stack",
    Severity.ERROR,
    Layer,
    ("BATCH_MATMUL",),
    remedy="Reshape the operands so that they have one leading dimension.",
    is_fault=True,
)
def dynamic_matmul_stack(layer: Layer) -> Iterator[Hit]:
    """A dynamic-range BATCH_MATMUL has two leading dimensions over 1, and LiteRT pairs its rows
    with the wrong scales."""
    if not layer.x.dtype.is_float:
        return
    is_asymmetric = layer.op.options.get("asymmetric_quantize_inputs")
    for value in (layer.x, layer.weights) if is_asymmetric else (layer.x,):
        shape = value.tensor.shape
        if sum(size > 1 for size in shape[:-2]) > 1:
            yield Hit(
                f"has the shape {dimensions(shape)}, in which LiteRT mixes up the rows", value
            )


@rule(
    "int4-misread",
    Severity.ERROR,
    Node,
    ("DEPTHWISE_CONV_2D", "EMBEDDING_LOOKUP"),
    remedy="Store it as int8, or pad the table's rows to an even length.",
    is_fault=True,
)
def int4_misread(node: Node) -> Iterator[Hit]:
    """LiteRT misreads packed int4 values: in a DEPTHWISE_CONV_2D of int16, and in an
    EMBEDDING_LOOKUP with rows of odd length."""
    packed = node.input(1)
    if packed.dtype is not DType.INT4:
        return
    if node.code == "EMBEDDING_LOOKUP":
        rows = packed.tensor.shape[0]
        if rows > 1 and (length := packed.tensor.size // rows) % 2:
            message = f"has int4 rows of {length}, and LiteRT reads every odd row half a byte early"
            yield Hit(message, packed, length=length)
    elif node.input().dtype is DType.INT16:
        yield Hit("is int4, but with an int16 input LiteRT reads it as int8, past its end", packed)


@rule(
    "missing-bias",
    Severity.ERROR,
    Layer,
    ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"),
    remedy="Give the layer a bias of zeros.",
    is_fault=lambda layer: layer.code != "CONV_2D",
)
def missing_bias(layer: Layer) -> Iterator[Hit]:
    """A quantized layer has no bias, where one of LiteRT's kernels cannot do without."""
    if layer.bias or not layer.rescales:
        return
    types = layer.x.dtype, layer.output.dtype
    if layer.code == "CONV_2D":
        yield Hit("has no bias, which LiteRT refuses")
    elif (layer.code, *types) == ("DEPTHWISE_CONV_2D", DType.INT8, DType.INT8):
        yield Hit("has no bias, on which the builtin kernel can crash")
    elif (layer.code, *types) == ("FULLY_CONNECTED", DType.UINT8, DType.INT16):
        yield Hit("has no bias, on which the reference kernel crashes")
