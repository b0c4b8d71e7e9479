"""What a release of TFLite's Interpreter, and LiteRT's CompiledModel, refuse or get wrong."""

from collections.abc import Iterator
from functools import partial

from flatbuf.dtype import DType
from flatbuf.model import ABSENT
from flatbuf.versions import (
    OUTSIDE_BUFFERS,
    Need,
    Release,
    by_code,
    first_release,
    needed_version,
    needs,
)
from flatbuf.wording import quoted
from kernels_ref.layout.windows import Window
from workbench.linting.devices.names import NEWEST
from workbench.linting.devices.obstacle import SHAPE_INPUTS, Limit, Obstacle, Outcome, met
from workbench.linting.sites import File, Node

_CUSTOM = ("AudioSpectrogram", "Mfcc", "NumericVerify", "TFLite_Detection_PostProcess")
_INLINE = "Store the constants inside the flatbuffer, as `workbench quantize` does under 2 GiB."
_MORE_SHAPE_INPUTS = {"RESHAPE": (1,), "TILE": (1,), "SLICE": (1, 2)}

# The types that even the newest release refuses.
_NO_KERNEL = {
    "ATAN2 CEIL COS FLOOR LOCAL_RESPONSE_NORMALIZATION ROUND SIN SQUARE": (
        "int8, uint8, int16, int32, int64"
    ),
    "ADD_N POW SIGN": "int8, uint8, int16, int64",
    "CUMSUM ZEROS_LIKE": "int8, uint8, int16, bool",
    "ELU": "uint8, int16, int32, int64",
    "BATCH_MATMUL EXP LOG RSQRT SQRT": "uint8, int32, int64",
    "SQUARED_DIFFERENCE": "uint8, int16, int64",
    "ABS FLOOR_DIV": "uint8, int64",
    "FLOOR_MOD NEG": "uint8",
    "REDUCE_PROD": "per-tensor uint8, bool",
    "HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX RELU_0_TO_1 RELU_N1_TO_1": "int16, int32, int64",
    "ARG_MAX ARG_MIN": "int16, int64",
    "DEPTH_TO_SPACE SPACE_TO_DEPTH": "int16, bool",
    "GELU LEAKY_RELU LOGISTIC PRELU RELU RELU6 SOFTMAX TANH": "int32, int64",
    "AVERAGE_POOL_2D MAX_POOL_2D RESIZE_BILINEAR": "int32, int64, bool",
    "DIV RESIZE_NEAREST_NEIGHBOR UNPACK": "int64",
    "ADD GREATER GREATER_EQUAL LESS LESS_EQUAL MEAN PACK REDUCE_MAX REDUCE_MIN SUM": "bool",
}
_REFUSED_TYPES = {code: row.split(", ") for code, row in by_code(_NO_KERNEL).items()}

# By a word in the trait.
_OTHER_WAYS = {
    "blockwise": "give the weights one scale for each channel",
    "by per-channel": "give this layer's weights a single scale",
    "int4": "use int8 weights",
    "int2": "use int8 weights",
    "int32 bias": "give the layer an int64 bias",
    "to int16": "use int16 for the whole model or for none of it",
    "float16": "compute in float32",
    "fused activation": "make the activation an operator of its own",
    "int64 indices": "store them as int32",
    "hidden state": "keep the LSTM in float",
    "asymmetric": "quantize the input symmetrically",
}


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


def _overruns_int4_rows(node: Node) -> bool:
    depth = node.input(1).tensor.shape[-1]
    return "float32 by per-tensor int4" in node.traits and depth > 32 and depth % 32 > 16


def _fault(outcome: Outcome, cause: str, since: str, other_way: str) -> Obstacle:
    remedy = f"Ship TFLite {since} or later, or {other_way}."
    return Obstacle(outcome, cause, remedy, Release.parse(since))


_WRAPS = "a result beyond the output's range wraps"
_WIDEN = "widen the output's range"
_SHIFTS = "XNNPACK shifts the windows where a stride skips the input's end"
_CROP = "crop the input to what the windows read"
_SHIFTED = _fault(Outcome.WRONG, _SHIFTS, "2.22", _CROP)
_CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D"

# By the first release that has them. What a trait and one release describe is in flatbuf.
_FAULTS = {
    Release(2, 7): [
        Limit("FULLY_CONNECTED", "int16 by int8", _fault(Outcome.RISKY, _WRAPS, "2.9", _WIDEN)),
        Limit(
            "SUM",
            lambda node: node.input().tensor.is_quantized and node.input().dtype.bits == 8,
            _fault(Outcome.RISKY, _WRAPS, "2.13", _WIDEN),
        ),
        Limit(
            "CONV_2D",
            _repeats_one_scale,
            _fault(Outcome.WRONG, "its weights' scales are all equal", "2.17", "store just one"),
        ),
        Limit(
            "BATCH_MATMUL",
            _is_wider_than_deep,
            _fault(Outcome.WRONG, "it has more rows or columns than depth", "2.10", "use floats"),
        ),
    ],
    Release(2, 8): [
        Limit(_CONVOLUTIONS, lambda n: n.input(1).dtype.is_float and _skips_input(n), _SHIFTED),
        Limit(
            "PRELU",
            _shares_one_slope,
            _fault(Outcome.WRONG, "it has a single slope", "2.17", "repeat it for each channel"),
        ),
    ],
    Release(2, 12): [
        Limit(
            _CONVOLUTIONS,
            lambda node: "int8 by int8" in node.traits and _skips_input(node),
            _fault(Outcome.WRONG, _SHIFTS, "2.13", _CROP),
        )
    ],
    Release(2, 13): [
        Limit(
            "BATCH_MATMUL",
            partial(_merges_adjoint_rows, dtype),
            _fault(Outcome.WRONG, "it broadcasts with `adj_x`", mended, "use a TRANSPOSE"),
        )
        for dtype, mended in (("float32", "2.19"), ("int8", "2.21"), ("int16", "2.22"))
    ],
    Release(2, 14): [
        Limit(
            "FULLY_CONNECTED",
            _overruns_int4_rows,
            _fault(Outcome.WRONG, "it overruns its int4 rows", "2.15", "use int8 weights"),
        )
    ],
    Release(2, 15): [Limit(_CONVOLUTIONS, lambda n: _is_8_bit(n) and _skips_input(n), _SHIFTED)],
    Release(2, 17): [
        Limit("CONV_2D", lambda n: "float32 by int8" in n.traits and _skips_input(n), _SHIFTED),
        Limit(
            "FULLY_CONNECTED",
            "float32 by per-tensor int4",
            _fault(Outcome.REFUSED, "its int4 weights have one scale", "2.20", "use int8 weights"),
        ),
        Limit(
            "FULLY_CONNECTED",
            lambda node: "float32 by int8" in node.traits and node.input(1).tensor.shape[0] == 1,
            _fault(Outcome.REFUSED, "it has a single unit", "2.18", "keep its weights in float"),
        ),
    ],
    Release(2, 19): [
        Limit(
            _CONVOLUTIONS,
            _unpacks_halves,
            _fault(Outcome.WRONG, "float16 weights with a float32 bias", "2.20", "use one type"),
        )
    ],
    Release(2, 21): [
        Limit(
            "BATCH_MATMUL",
            lambda node: "int8 to int8" in node.traits and node.input(1).zero,
            _fault(Outcome.WRONG, "its second input has a zero point", "2.22", "2.20"),
        )
    ],
}
REGRESSIONS = tuple(_FAULTS)
"""The oldest release, and those that have an obstacle which the one before has not."""


def of_operator(node: Node, release: Release) -> Iterator[Obstacle]:
    if node.code == "CUSTOM":
        yield from _custom(node.op.custom_code or "", release)
        return
    if refused := node.traits.intersection(_REFUSED_TYPES.get(node.code, ())):
        cause = f"no release up to LiteRT 2.4 has {node.code} for {min(refused)}"
        yield Obstacle(Outcome.REFUSED, cause, "Give this operator another type, such as float32.")
        return
    lacking = [need for need in needs(node.graph, node.op) if need.release > release]
    version, since = node.op.version, first_release(node.code, node.op.version)
    if since is None or (node.code, version) == ("BROADCAST_TO", 1):
        cause = f"no release up to LiteRT 2.4 has version {version} of {node.code}"
        remedy = "Check the version, or ship the runtime that came with the model's converter."
        yield Obstacle(Outcome.REFUSED, cause, remedy)
    elif since > release:
        # A trait that came with this version is the same obstacle, and says more.
        if same := [need for need in lacking if need.release == since]:
            lacking[lacking.index(same[0])] = same[0]._replace(is_silent=False)
        else:
            yield _too_new(node, since)
    yield from (_lacks(node, need) for need in lacking)
    if node.code == "CONV_2D" and node.op.inputs[2:] == (ABSENT,):
        yield Obstacle(Outcome.REFUSED, "its bias is -1", "Give the layer a bias of zeros.")
    begun = (fault for first, faults in _FAULTS.items() if first <= release for fault in faults)
    yield from met((fault for fault in begun if release < _mended(fault)), node)


def of_file(file: File, release: Release) -> Iterator[Obstacle]:
    if file.model.external_data and release < OUTSIDE_BUFFERS:
        cause = f"its constants lie after the flatbuffer, which needs TFLite {OUTSIDE_BUFFERS}"
        yield Obstacle(Outcome.REFUSED, cause, _INLINE, OUTSIDE_BUFFERS)
    if file.has_external_constants:
        remedy = "Run it with CompiledModel, or convert it with its constants inside."
        yield Obstacle(Outcome.REFUSED, "it keeps constants in other files", remedy)


def of_compiled_operator(node: Node) -> Iterator[Obstacle]:
    if any(value.tensor.is_variable for value in node.inputs):
        remedy = "Use the Interpreter API, or convert with the state as inputs and outputs."
        yield Obstacle(Outcome.REFUSED, "its state is in variable tensors", remedy)
    if not node.subgraph and set(node.op.outputs) & set(node.graph.outputs) and _is_dynamic(node):
        cause = "it is an output whose shape is known only at run time"
        yield Obstacle(Outcome.REFUSED, cause, "Use the Interpreter API, or give it a fixed shape.")
    yield from of_operator(node, NEWEST)


def of_compiled_file(file: File) -> Iterator[Obstacle]:
    for tensor in (file.graph.tensors[index] for index in file.graph.inputs):
        if tensor.data is not None and tensor.data.size:
            cause = f"its input {quoted(tensor.name)} also has data in the file"
            yield Obstacle(Outcome.REFUSED, cause, "Make it an input or a constant, not both.")
    for signature in file.model.signatures:
        graph = file.model.graphs[signature.graph]
        named = len(signature.inputs), len(signature.outputs)
        if named != (len(graph.inputs), len(graph.outputs)):
            cause = f"its signature {quoted(signature.key)} does not name each input and output"
            yield Obstacle(Outcome.REFUSED, cause, "Convert it again, or drop the signature.")


def _is_dynamic(node: Node) -> bool:
    if node.code == "TRANSPOSE_CONV":
        return node.has_input(0) and not node.input().is_constant
    # Elsewhere a computed shape may be worked out before the run. A fed one never is.
    positions = (SHAPE_INPUTS | _MORE_SHAPE_INPUTS).get(node.code, ())
    is_fed = any(node.has_input(at) and node.op.inputs[at] in node.graph.inputs for at in positions)
    return is_fed or node.code in ("UNIQUE", "WHERE", "SEGMENT_SUM")


def _mended(limit: Limit) -> Release:
    return limit.obstacle.since or NEWEST


def _custom(name: str, release: Release) -> Iterator[Obstacle]:
    if name == "Convolution2DTransposeBias" and release < Release(2, 17):
        cause = "XNNPACK takes this operator of MediaPipe's only from TFLite 2.17"
        yield _fault(Outcome.REFUSED, cause, "2.17", "register its kernel in your app")
    if name in (*_CUSTOM, "Convolution2DTransposeBias"):
        return
    remedy = "Register its kernel in your app, or convert it to builtin operators."
    if name.startswith("Flex"):
        remedy = "Link the Flex delegate (select TF ops), or convert it to builtin operators."
    yield Obstacle(Outcome.REFUSED, "it is a custom operator, which is not built in", remedy)


def _lacks(node: Node, need: Need) -> Obstacle:
    ways = (way for word, way in _OTHER_WAYS.items() if word in need.trait)
    is_whole = need.trait == "any type"
    way = next(ways, "replace the operator" if is_whole else "give the operator another type")
    cause = f"{node.code if is_whole else need.trait} needs TFLite {need.release}"
    outcome = Outcome.WRONG if need.is_silent else Outcome.REFUSED
    return _fault(outcome, cause, str(need.release), way)


def _too_new(node: Node, since: Release) -> Obstacle:
    version, (needed, trait) = node.op.version, needed_version(node.graph, node.op)
    way = f"convert it without {trait}"
    if needed < version:
        way = f"state version {needed}, which is all that this operator needs"
    cause = f"version {version} of {node.code} needs TFLite {since}"
    return _fault(Outcome.REFUSED, cause, str(since), way)
