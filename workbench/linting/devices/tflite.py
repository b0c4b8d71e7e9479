"""What a release of TFLite's Interpreter, and LiteRT's CompiledModel, refuse or get wrong."""

from collections.abc import Iterator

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
from workbench.linting.devices.names import NEWEST
from workbench.linting.devices.obstacle import SHAPE_INPUTS, Obstacle, Outcome
from workbench.linting.devices.tflite_faults import faults_of, mended_in
from workbench.linting.sites import File, Node

_CUSTOM = (
    *("AudioSpectrogram", "Mfcc", "NumericVerify", "TFLite_Detection_PostProcess"),
    "Convolution2DTransposeBias",
)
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


def of_operator(node: Node, release: Release) -> Iterator[Obstacle]:
    if node.code == "CUSTOM":
        yield from _custom(node.op.custom_code or "")
        yield from faults_of(node, release)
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
    yield from faults_of(node, release)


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


def _custom(name: str) -> Iterator[Obstacle]:
    if name in _CUSTOM:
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
    return mended_in(outcome, cause, str(need.release), way)


def _too_new(node: Node, since: Release) -> Obstacle:
    version, (needed, trait) = node.op.version, needed_version(node.graph, node.op)
    way = f"convert it without {trait}"
    if needed < version:
        way = f"state version {needed}, which is all that this operator needs"
    cause = f"version {version} of {node.code} needs TFLite {since}"
    return mended_in(Outcome.REFUSED, cause, str(since), way)
