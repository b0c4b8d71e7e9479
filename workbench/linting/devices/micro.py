"""What TFLite Micro refuses or gets wrong."""

from collections.abc import Callable, Iterator

from flatbuf.dtype import DType
from flatbuf.model import Model
from flatbuf.traits import signature
from flatbuf.versions import by_code
from kernels_ref.ops.custom.detection import DETECTION
from workbench.linting.devices.micro_table import CUSTOM, SIGNATURES, resolver_method
from workbench.linting.devices.obstacle import (
    SHAPE_INPUTS,
    Limit,
    Obstacle,
    Outcome,
    keeps_several_classes,
    met,
)
from workbench.linting.sites import File, Node

LITERT_ONLY = frozenset(
    (
        *("scale-dimension", "xnnpack-multiplier", "missing-bias", "narrow-accumulator"),
        *("add-wrap", "mul-wrap", "pool-window", "power-of-two-scales", "op-version"),
    )
)
"""The rules whose faults are in LiteRT's loader or optimized kernels, which Micro does not use."""

_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
_LAYERS = "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV BATCH_MATMUL"
_FULLY_QUANTIZE = "Quantize the float model with `workbench quantize --for micro`."

_MAX_RANK = by_code(
    {
        "L2_NORMALIZATION PRELU STRIDED_SLICE": 4,
        "BATCH_MATMUL BROADCAST_TO PAD PADV2 SLICE TRANSPOSE": 5,
    }
)


def _refuses(codes: str, when: str | Callable[[Node], object], cause: str, remedy: str) -> Limit:
    return Limit(codes, when, Obstacle(Outcome.REFUSED, cause, remedy))


def _miscomputes(
    codes: str, when: str | Callable[[Node], object], cause: str, remedy: str
) -> Limit:
    return Limit(codes, when, Obstacle(Outcome.WRONG, cause, remedy))


def _changes_type(node: Node) -> bool:
    return f"{node.output.dtype} to {node.output.dtype}" not in node.traits


def _changes_scale(node: Node) -> bool:
    grids = {(v.scale, v.zero) for v in (*node.inputs, node.output) if v.tensor.is_quantized}
    return len(grids) > 1


def _is_plain_lstm(node: Node) -> bool:
    extras = (9, 10, 11, 16, 17, 20, 21, 22, 23)
    return len(node.op.inputs) == 24 and node.has_input(1) and not any(map(node.has_input, extras))


_ONE_TYPE = "Give it one type on both sides, and convert with a QUANTIZE."
_ONE_SCALE = "Give it a single scale."
_LIMITS = [
    _refuses(
        "CONV_2D FULLY_CONNECTED TRANSPOSE_CONV BATCH_MATMUL",
        _changes_type,
        "its output has another type than its input",
        _ONE_TYPE,
    ),
    _miscomputes(
        "DEPTHWISE_CONV_2D MUL",
        _changes_type,
        "its output has another type than its input",
        _ONE_TYPE,
    ),
    _miscomputes(
        _LAYERS, "sparse weights", "it reads sparse weights as dense", "Store them dense."
    ),
    _refuses(
        "FULLY_CONNECTED",
        "int8 by per-channel int4",
        "its int4 weights have a scale for each channel",
        "Use int8 weights here, or a single scale.",
    ),
    _miscomputes(
        "TRANSPOSE_CONV",
        "int16 with an int32 bias",
        "it reads an int32 bias as int64",
        "Give the layer an int64 bias.",
    ),
    _refuses("QUANTIZE", "per-channel output", "its output has several scales", _ONE_SCALE),
    _miscomputes(
        "DEQUANTIZE",
        lambda node: node.input().scale_count > 1,
        "it uses the first of the input's scales for every channel",
        f"{_ONE_SCALE} Weight-only models gain nothing on Micro: quantize fully.",
    ),
    _miscomputes(
        "EMBEDDING_LOOKUP",
        lambda node: node.input(1).scale_count > 1 and node.output.dtype.is_float,
        "it uses the first of the table's scales for every row",
        _ONE_SCALE,
    ),
    _refuses(
        "ARG_MAX ARG_MIN",
        "int64 output",
        "its output is int64",
        "Convert with `output_type=tf.int32`.",
    ),
    _refuses(
        "ARG_MAX ARG_MIN GATHER GATHER_ND PAD PADV2",
        lambda node: node.input(1).dtype is not DType.INT32,
        "its second input is not int32",
        "Store or cast it as int32.",
    ),
    _refuses(
        "CONCATENATION",
        lambda node: len(node.inputs) > 10,
        "it has over 10 inputs",
        "Join them in groups of 10.",
    ),
    _refuses(
        "CONCATENATION L2_NORMALIZATION",
        "a fused activation",
        "it has a fused activation",
        "Make the activation an operator of its own.",
    ),
    _miscomputes(
        "ADD",
        lambda node: {"int32", "a fused activation"} <= node.traits,
        "it ignores the fused activation of an int32 sum",
        "Clamp with MAXIMUM and MINIMUM.",
    ),
    _miscomputes(
        "RELU6",
        _changes_scale,
        "it ignores that the output has another scale or zero point",
        "Give both sides one scale and zero point, or fuse it into the layer before.",
    ),
    _refuses(
        "PRELU",
        lambda node: node.input(1).dtype is DType.INT16,
        "its slopes are int16",
        "Store them as int8.",
    ),
    _miscomputes("GREATER", "int16", "it compares int16 values wrongly", "Compare in int8."),
    _miscomputes(
        "SPACE_TO_BATCH_ND",
        lambda node: node.input(2).data.any(),
        "it pads with whatever its arena held",
        "Pad with a PAD before it, or give the convolution a dilation.",
    ),
    _miscomputes(
        "SPACE_TO_BATCH_ND",
        lambda node: (
            node.output.tensor.shape[0] != node.input().tensor.shape[0] * node.input(1).data.prod()
        ),
        "it goes by the output's declared batch, which is a placeholder",
        "Convert with a fixed batch of 1.",
    ),
    _refuses(
        "STRIDED_SLICE",
        lambda node: {"ellipsis_mask", "new_axis_mask", "offset"} & node.traits,
        "it ignores `ellipsis_mask`, `new_axis_mask` and `offset`, and so gets another shape",
        "Spell out each axis, and add new ones with a RESHAPE.",
    ),
    _refuses(
        _LSTM,
        lambda node: not _is_plain_lstm(node),
        "it has a coupled input gate, peepholes, a projection or layer normalization",
        "Use a plain LSTM, with all 24 inputs listed.",
    ),
    _miscomputes(
        _LSTM,
        lambda node: node.activation != "TANH",
        "it uses TANH, whatever the activation is",
        "Train with TANH.",
    ),
    _refuses(
        "RESHAPE",
        lambda node: node.input().tensor.size != node.output.tensor.size,
        "it goes by the declared shapes, which differ in size",
        "Declare each operand's real shape.",
    ),
    _refuses(
        "SVDF",
        lambda node: "float32" in node.traits and not node.has_input(3),
        "it crashes without a bias",
        "Give it a bias of zeros.",
    ),
    _refuses(
        DETECTION,
        lambda node: not all(value.dtype.is_float for value in node.inputs),
        "its boxes, scores or anchors are quantized",
        "Put a DEQUANTIZE before each.",
    ),
    _miscomputes(
        DETECTION,
        keeps_several_classes,
        "its fast NMS misplaces a box's further classes, even past the outputs' end",
        "Set `max_classes_per_detection` to 1.",
    ),
]


def of_operator(node: Node) -> Iterator[Obstacle]:
    if node.code == "CUSTOM":
        yield from _custom(node.op.custom_code or "")
    elif node.code not in SIGNATURES:
        remedy = "Build the model from other operators, or do this step in your own code."
        yield Obstacle(Outcome.REFUSED, f"it has no {node.code}", remedy)
    else:
        yield from _types(node)
        yield from _shapes(node)
    yield from met(_LIMITS, node)


def of_file(file: File) -> Iterator[Obstacle]:
    model = file.model
    remedy = "Store the constants inside the flatbuffer, as `workbench quantize` does."
    if model.external_data:
        yield Obstacle(Outcome.WRONG, "its constants lie after the flatbuffer", remedy)
    if file.has_external_constants:
        yield Obstacle(Outcome.WRONG, "it keeps constants in other files", remedy)
    if any(t.dtype is DType.STRING for graph in model.graphs for t in graph.tensors):
        yield Obstacle(Outcome.REFUSED, "it has strings", "Handle text in your own code.")


def resolver_lines(model: Model) -> list[str]:
    """C++ that registers the model's operators, and no others."""
    labels = sorted({op.label for graph in model.graphs for op in graph.ops})
    lines = [f"tflite::MicroMutableOpResolver<{len(labels)}> resolver;"]
    for label in labels:
        method = resolver_method(label)
        lines.append(f"resolver.{method}();" if method else f"// No kernel for {label!r}.")
    return lines


def _custom(name: str) -> Iterator[Obstacle]:
    if name == "ethos-u":
        remedy = "Check it for its NPU, as with `--for ethos-u55-128`."
        yield Obstacle(Outcome.REFUSED, "Vela compiled it for an Ethos-U", remedy)
    elif name not in CUSTOM:
        remedy = "Write its kernel, and register it with `resolver.AddCustom`."
        yield Obstacle(Outcome.REFUSED, "it is a custom operator, which is not built in", remedy)


def _types(node: Node) -> Iterator[Obstacle]:
    taken, given = SIGNATURES[node.code], signature(node.graph, node.op)
    if given in taken or taken == ["any type"]:
        return
    if given.startswith("float32 by "):
        # Its LSTM does not check, and reads the weights as floats.
        outcome = Outcome.WRONG if node.code == _LSTM else Outcome.REFUSED
        yield Obstacle(outcome, f"it has no dynamic-range kernels ({given})", _FULLY_QUANTIZE)
        return
    remedy = f"It takes {', '.join(taken)}."
    if "uint8" in given and node.code != "CAST":
        remedy = f"Support for uint8 was removed. {_FULLY_QUANTIZE}"
    elif node.code == "CAST":
        remedy = "It casts among float32, int8, int16, int32, uint32 and bool."
    yield Obstacle(Outcome.REFUSED, f"its {node.code} does not take {given}", remedy)


def _shapes(node: Node) -> Iterator[Obstacle]:
    # Micro plans its memory before the first run.
    for position in SHAPE_INPUTS.get(node.code, ()):
        if node.has_input(position) and not node.input(position).is_constant:
            cause = f"its input {position} decides a shape, but is not a constant"
            yield Obstacle(Outcome.REFUSED, cause, "Convert with fixed shapes and a batch of 1.")
    rank = max((value.rank for value in (*node.inputs, *node.outputs)), default=0)
    if rank > (most := _MAX_RANK.get(node.code, rank)):
        cause = f"its {node.code} takes {most} dimensions, not {rank}"
        yield Obstacle(Outcome.REFUSED, cause, "Merge neighbouring dimensions with a RESHAPE.")
