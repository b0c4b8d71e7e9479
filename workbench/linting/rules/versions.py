"""The operator version that each type needs: GetBuiltinOperatorVersion in op_version.cc."""

from collections.abc import Iterator

from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import Node, Value

_Versions = dict[str, int]

# By the type of the first input.
_BY_TYPE: dict[str, _Versions] = {
    "ARG_MAX ARG_MIN": {"int8": 2, "bool": 3},
    "DEPTH_TO_SPACE GREATER L2_NORMALIZATION LESS_EQUAL LOG_SOFTMAX": {"int8": 2},
    "SPACE_TO_DEPTH SPLIT_V SQUARED_DIFFERENCE SUM": {"int8": 2},
    "AVERAGE_POOL_2D BATCH_MATMUL GREATER_EQUAL LESS LOGISTIC": {"int8": 2, "int16": 3},
    "MAX_POOL_2D MEAN MIRROR_PAD REDUCE_MAX REDUCE_MIN": {"int8": 2, "int16": 3},
    "RELU6 RSQRT TANH TOPK_V2": {"int8": 2, "int16": 3},
    "BATCH_TO_SPACE_ND MAXIMUM MINIMUM RESIZE_BILINEAR": {"int8": 2, "int16": 4},
    "RESIZE_NEAREST_NEIGHBOR SPACE_TO_BATCH_ND": {"int8": 2, "int16": 4},
    "EXP FLOOR_MOD LOG REDUCE_PROD SQRT": {"int8": 2, "int16": 2},
    "ABS": {"int8": 2, "uint8": 2, "int16": 3, "int32": 5},
    "ADD": {"int8": 2, "int64": 4, "float16": 6},
    "BROADCAST_TO": {"int8": 3, "int16": 3},
    "CONCATENATION": {"int8": 2, "int16": 3, "uint32": 4, "int4": 5, "float16": 6},
    "COS SIN": {"float16": 2},
    "DEQUANTIZE": {"int8": 2, "int16": 3, "float16": 3, "int4": 6, "int2": 7, "uint4": 8},
    "DYNAMIC_UPDATE_SLICE": {"float16": 3, "int16": 4, "int4": 5, "bfloat16": 6},
    "EQUAL": {"int8": 2, "string": 3, "int16": 5},
    "FLOOR_DIV": {"float32": 2, "int8": 3, "int16": 3},
    "GATHER": {"int8": 2, "bool": 3, "int16": 4, "int4": 7},
    "GATHER_ND": {"string": 2, "int16": 3, "bool": 5},
    "GELU": {"int8": 2, "uint8": 2, "float16": 3},
    "LEAKY_RELU": {"int16": 2},
    "MUL": {"int8": 2, "int16": 4, "int64": 5, "complex64": 6, "uint32": 7, "float16": 8},
    "NOT_EQUAL": {"int8": 2, "string": 3, "int16": 4},
    "PACK": {"int8": 2, "int16": 3, "uint32": 4},
    "PAD PADV2": {"int8": 2, "int16": 3, "bool": 5},
    "RANGE": {"int64": 2},
    "RELU": {"int8": 2, "uint8": 2, "int16": 3},
    "REVERSE_V2": {"bool": 2, "int8": 3},
    "SIGN": {"int32": 2},
    "SLICE": {"int8": 2, "string": 3, "int16": 4, "uint32": 6, "int4": 7, "float16": 8},
    "SOFTMAX": {"int8": 2, "int16": 3, "float16": 4},
    "SQUEEZE": {"string": 2},
    "STRIDED_SLICE": {"int8": 2, "bool": 3, "string": 5, "uint32": 7},
    "SUB": {"int8": 2, "int64": 4},
    "TILE": {"string": 2, "int8": 3},
    "TRANSPOSE": {"int8": 2, "bool": 3, "int16": 5, "int4": 7, "bfloat16": 8, "float16": 9},
    "UNPACK": {"int8": 2, "uint8": 2, "bool": 3, "int16": 4, "float16": 5, "bfloat16": 5},
}
_BY_SECOND_TYPE: dict[str, _Versions] = {
    "EMBEDDING_LOOKUP": {"int4": 4, "int2": 5},
    "FILL": {"bool": 2, "string": 2, "int8": 3, "int16": 3, "float16": 4},
    "SPLIT": {"int8": 2, "int32": 3, "int16": 4},
    "TRANSPOSE_CONV": {"int8": 2},
}
# By the types of the input and the weights.
_BY_SCHEME: dict[str, _Versions] = {
    "CONV_2D": {
        "float32 by int8": 2,
        "int8 by int8": 3,
        "float32 by per-channel int8": 5,
        "int8 by int4": 7,
    },
    "DEPTHWISE_CONV_2D": {
        "int8 by int8": 3,
        "float32 by int8": 4,
        "float32 by per-channel int8": 6,
        "int8 by int4": 7,
    },
    "FULLY_CONNECTED": {
        "float32 by int8": 3,
        "int8 by int8": 4,
        "int16 by int16": 7,
        "int8 by int4": 10,
        "float32 by per-channel int8": 12,
        "int16 by int4": 13,
        **{f"{x} by int2": 14 for x in ("float32", "int8", "int16")},
    },
    "SVDF": {"float32 by int8": 2, "int8 by int8": 3},
    "RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN": {"float32 by int8": 2},
    "LSTM": {"float32 by int8": 3, "int16 by int8": 5},
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {"float32 by int8": 2, "int16 by int8": 5},
}
_BY_OUTPUT_TYPE: dict[str, _Versions] = {"QUANTIZE": {"int16": 2, "int4": 4, "uint4": 5}}

_TABLES = {
    code: (table, versions)
    for table in (_BY_TYPE, _BY_SECOND_TYPE, _BY_SCHEME, _BY_OUTPUT_TYPE)
    for codes, versions in table.items()
    for code in codes.split()
}


@rule(
    "op-version",
    Severity.NOTE,
    Node,
    _TABLES,
    remedy="Raise the operator's version (`version:` in a recipe). Today's LiteRT runs it anyway, "
    "but older runtimes and delegates go by the version to decline what they cannot compute.",
)
def op_version(node: Node) -> Iterator[Hit]:
    """An operator's version is lower than the one that introduced its types. A warning for
    types under 8 bits and per-channel dynamic range, which older runtimes compute wrongly."""
    versions = _TABLES[node.code][1]
    needed, types = max((versions.get(types, 0), types) for types in _types(node))
    if node.op.version < needed:
        message = f"has an operator of version {node.op.version}, but {types} needs {needed}"
        is_recent = any(word in types for word in ("per-channel", "int4", "int2"))
        severity = Severity.WARNING if is_recent else Severity.NOTE
        yield Hit(message, None, severity, version=node.op.version, expected=needed)


def _types(node: Node) -> list[str]:
    """The keys under which the operator's table may list it."""
    table = _TABLES[node.code][0]
    if table is _BY_SCHEME:
        # An LSTM's input 1 is optional.
        return _schemes(node.input(), node.input(2 if node.code.endswith("LSTM") else 1))
    if table is _BY_OUTPUT_TYPE:
        return [node.output.dtype]
    return [node.input(1 if table is _BY_SECOND_TYPE else 0).dtype]


def _schemes(x: Value, weights: Value) -> list[str]:
    per_channel = [f"{x.dtype} by per-channel {weights.dtype}"] if weights.scale_count > 1 else []
    return [f"{x.dtype} by {weights.dtype}", *per_channel]
