"""Layers that LiteRT 2.4.1 computes wrongly. examples/faults has reproducers."""

from collections.abc import Iterator

from flatbuf.dtype import DType
from workbench.linting.layers import Layer
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.rules.accumulators import exceeds
from workbench.linting.sites import Node
from workbench.linting.wording import power
from workbench.support.text import dimensions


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
    "int2-convolution",
    Severity.ERROR,
    Layer,
    ("CONV_2D", "DEPTHWISE_CONV_2D"),
    remedy="Give convolutions weights of 4 bits or more.",
    is_fault=True,
)
def int2_convolution(layer: Layer) -> Iterator[Hit]:
    """A convolution has int2 weights, for which LiteRT has no kernel."""
    if layer.weights.dtype is DType.INT2:
        message = "is int2, which LiteRT refuses in a convolution, or turns into garbage or NaN"
        yield Hit(message, layer.weights)


@rule(
    "widening-output",
    Severity.ERROR,
    Layer,
    ("FULLY_CONNECTED",),
    remedy="Give the layer an int8 output, or an int16 input and an int64 bias.",
    is_fault=True,
)
def widening_output(layer: Layer) -> Iterator[Hit]:
    """An int8 FULLY_CONNECTED has an int16 output, and LiteRT reads its operands as uint8."""
    if (layer.x.dtype, layer.output.dtype) == (DType.INT8, DType.INT16):
        yield Hit("is int16 from an int8 input, for which LiteRT gives wrong values")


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
    if layer.bias:
        return
    types = layer.x.dtype, layer.output.dtype
    if layer.code == "CONV_2D":
        yield Hit("has no bias, which LiteRT refuses")
    elif (layer.code, *types) == ("DEPTHWISE_CONV_2D", DType.INT8, DType.INT8):
        yield Hit("has no bias, on which the builtin kernel can crash")
    elif (layer.code, *types) == ("FULLY_CONNECTED", DType.UINT8, DType.INT16):
        yield Hit("has no bias, on which the reference kernel crashes")
