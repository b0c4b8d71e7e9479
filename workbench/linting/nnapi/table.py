"""NNAPIDelegateKernel::Validate (delegates/nnapi/nnapi_delegate.cc) as a table.

It assumes the delegate's default options, under which an accelerator counts as specified from
API 29 on.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from flatbuf.dtype import DType
from kernels_ref.registry import INT8S
from workbench.linting.nnapi.conditions import (
    Condition,
    constant,
    fits_int32,
    gives,
    grids_differ,
    has_empty_split,
    hybrid,
    input_counts,
    is_last_axis,
    known_gap,
    lstm,
    option,
    rank_to_4,
    takes,
    when,
)
from workbench.linting.nnapi.levels import LEVEL_6, LEVEL_7, NEVER
from workbench.linting.sites import Node


class Row(NamedTuple):
    since: int
    last_version: int | None
    conditions: tuple[Condition, ...]


def _row(since: int, last_version: int | None, *conditions: Condition) -> Row:
    return Row(since, last_version, conditions)


def _scales_up(node: Node) -> bool:
    if node.input().dtype is not DType.UINT8 or node.input(1).scale_count > 1:
        return False
    return bool(np.float32(node.input().scale * node.input(1).scale) >= node.output.scale)


def _is_dilated(node: Node) -> bool:
    return any(node.op.options[f"dilation_{axis}_factor"] != 1 for axis in "hw")


def _has_wide_window(node: Node) -> bool:
    window = prod(node.op.options[f"filter_{side}"] for side in ("height", "width"))
    return node.input().dtype in INT8S and window > 256


def _shape(node: Node, at: int = 0) -> tuple[int, ...]:
    return node.input(at).tensor.shape


def _is_shapeless(node: Node) -> bool:
    return len(node.op.inputs) == 1 and tuple(node.op.options.get("new_shape") or ()) in ((), (0,))


def _crops(node: Node) -> bool:
    crops = node.input(2)
    return not crops.is_constant or crops.data.size != 4 or bool(crops.data.any())


def _layer_types(node: Node) -> list[tuple[str, int]]:
    dtype = node.input().dtype
    return [] if dtype in (DType.FLOAT32, DType.UINT8) else [(f"{dtype} input", 29)]


def _dequantize(node: Node) -> list[tuple[str, int]]:
    x = node.input()
    if x.dtype is DType.FLOAT16:
        return [("a float16 input", 30)]
    needs = [*takes({"uint8": 27, "int8": 29})(node)]
    if x.dtype is DType.INT8 and x.scale_count == 1 and x.zero:
        needs.append(("int8 with a zero point", 30))
    if node.op.version > 2:
        needs.append((f"version {node.op.version}", NEVER))
    return needs


_FLOAT, _HALF, _BOOL = {"float32": 27}, {"float16": 27}, {"bool": 27}
_INT32, _INT64 = {"int32": 27}, {"int64": 27}
_BYTES = {"uint8": 27, "int8": 27}
_BYTES_FROM_29 = {"uint8": 29, "int8": 29}
_USUAL = _FLOAT | _BYTES
_NUMBERS = _USUAL | _INT32
_CAST = _NUMBERS | {"int8": 30}

_ACTIVATED = when("a fused activation", lambda n: n.activation != "NONE")
_INT32_ACTIVATED = when(
    "a fused activation on int32",
    lambda n: n.input().dtype is DType.INT32 and n.activation != "NONE",
)
_ARITHMETIC = takes(_USUAL | {"int32": 30}), _INT32_ACTIVATED, rank_to_4(2)
_LAYER = _layer_types, when("a uint8 multiplier of 1 or more", _scales_up, 29)
_DILATED = when("dilation", _is_dilated, 29)
_SIXTEEN_BY_EIGHT = known_gap("16x8 convolution", lambda n: n.output.dtype is DType.INT16)
_RESIZE = (
    input_counts(2),
    constant(1, "size"),
    option("align_corners", 30),
    option("half_pixel_centers", 30),
)
_SCALAR_OUTPUT = when("a scalar output", lambda n: n.output.rank == 0)
_EMPTY = when("an empty input", lambda n: 0 in _shape(n))

_ROWS = {
    "ADD": _row(27, 2, *_ARITHMETIC),
    "MUL": _row(27, 3, *_ARITHMETIC, known_gap("version 3", lambda n: n.op.version == 3)),
    "SUB": _row(28, 3, takes(_FLOAT | _BYTES_FROM_29 | {"int32": 30}), *_ARITHMETIC[1:]),
    "DIV": _row(28, 1, takes(_FLOAT), rank_to_4(2)),
    "SQUARED_DIFFERENCE": _row(
        28, 2, takes(_FLOAT | {"uint8": 29, "int8": 30, "int32": 30}), rank_to_4(2)
    ),
    "MAXIMUM MINIMUM": _row(
        29,
        3,
        takes(_NUMBERS),
        when("a computed scalar", lambda n: any(not (v.rank or v.is_constant) for v in n.inputs)),
    ),
    "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL": _row(29, 2, takes(_NUMBERS | _BOOL)),
    "LOGICAL_AND LOGICAL_NOT LOGICAL_OR": _row(29, 1, takes(_BOOL)),
    "SELECT": _row(
        29,
        2,
        takes(_NUMBERS, at=1),
        when("a condition of another shape", lambda n: _shape(n) != _shape(n, 1)),
    ),
    # Layers
    "CONV_2D": _row(
        27,
        5,
        *_LAYER,
        _DILATED,
        hybrid(29),
        input_counts(3),
        when("per-channel quantization", lambda n: n.input(1).scale_count > 1, 29),
        when("grouped convolution", lambda n: _shape(n)[3] != _shape(n, 1)[3], 29),
        _SIXTEEN_BY_EIGHT,
    ),
    "DEPTHWISE_CONV_2D": _row(27, 3, *_LAYER, _DILATED, _SIXTEEN_BY_EIGHT),
    "TRANSPOSE_CONV": _row(29, 4, constant(0, "shape"), constant(1, "filter"), _SIXTEEN_BY_EIGHT),
    "FULLY_CONNECTED": _row(
        27,
        5,
        *_LAYER,
        hybrid(29),
        option("keep_num_dims", 30),
        when("int16 output", lambda n: n.output.dtype is DType.INT16),
        known_gap("per-channel quantization", lambda n: n.input(1).scale_count > 1),
    ),
    "BATCH_MATMUL": _row(
        LEVEL_6,
        2,
        takes(_FLOAT | _INT32 | {"int8": 27}),
        rank_to_4(),
        when("a mix of input types", lambda n: n.input().dtype != n.input(1).dtype),
        when("broadcasting", lambda n: _shape(n)[:-2] != _shape(n, 1)[:-2]),
    ),
    "EMBEDDING_LOOKUP": _row(27, 1, takes(_FLOAT, at=1)),
    "HASHTABLE_LOOKUP": _row(27, 1, gives(_FLOAT)),
    "LSH_PROJECTION": _row(
        27,
        1,
        when("sparse projection", lambda n: n.op.options["type"] == "SPARSE", 29),
        when(
            "weighted sparse projection",
            lambda n: n.op.options["type"] == "SPARSE" and len(n.op.inputs) != 2,
        ),
    ),
    # Recurrent layers
    "LSTM": _row(28, 3, lstm),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _row(29, 2, hybrid(weights=2), input_counts(20, 24)),
    "BIDIRECTIONAL_SEQUENCE_LSTM": _row(29, 1, hybrid(weights=2)),
    "UNIDIRECTIONAL_SEQUENCE_RNN": _row(29, 1, hybrid()),
    "RNN": _row(27, 1, input_counts(5), takes(_FLOAT, at=1)),
    "SVDF": _row(28, 1, input_counts(5), takes(_FLOAT, at=1)),
    # Functions of one input
    "FLOOR LOCAL_RESPONSE_NORMALIZATION": _row(27, 1),
    "HARD_SWISH": _row(27, None, takes(_USUAL)),
    "LOGISTIC RELU RELU6 RELU_N1_TO_1": _row(27, 2, takes(_USUAL)),
    "TANH": _row(27, 2, takes(_FLOAT | _BYTES_FROM_29)),
    "ABS COS EXP LOG LOG_SOFTMAX POW SIN SQRT": _row(29, 1, takes(_FLOAT)),
    "LEAKY_RELU PRELU": _row(29, 1, takes(_USUAL)),
    "NEG": _row(29, 2, takes(_FLOAT | _INT32)),
    "RSQRT": _row(29, 2, takes(_FLOAT | dict.fromkeys(_BYTES, LEVEL_7))),
    "ELU": _row(30, 1, takes(_FLOAT)),
    "SOFTMAX": _row(
        27,
        2,
        takes(_USUAL),
        gives(_USUAL),
        rank_to_4(),
        when("a rank other than 2 or 4", lambda n: n.input().rank not in (2, 4), 29),
    ),
    "L2_NORMALIZATION": _row(
        27,
        2,
        _ACTIVATED,
        when("a type other than float32", lambda n: n.input().dtype is not DType.FLOAT32, 29),
        when("a rank other than 4", lambda n: n.input().rank != 4, 29),
    ),
    # Conversions
    "CAST": _row(29, 1, takes(_CAST), gives(_CAST)),
    "QUANTIZE": _row(
        29,
        2,
        takes(_USUAL),
        gives(_BYTES | {"int8": 30}),
        when("anything but one scale", lambda n: n.output.scale_count != 1),
    ),
    "DEQUANTIZE": _row(27, None, _dequantize),
    "DENSIFY": _row(30, None, constant(0, "input")),
    # Pooling and reductions
    "AVERAGE_POOL_2D": _row(
        27, 2, takes(_USUAL), when("a quantized window over 256", _has_wide_window, 29)
    ),
    "MAX_POOL_2D": _row(
        27, 2, takes(_USUAL), known_gap("a change of scale", lambda n: grids_differ(n, "ends"))
    ),
    "L2_POOL_2D": _row(
        27, 1, takes(_FLOAT), when("a fused activation", lambda n: n.activation != "NONE", 29)
    ),
    "MEAN": _row(28, 2, takes(_FLOAT | _BYTES_FROM_29), _SCALAR_OUTPUT, rank_to_4()),
    "REDUCE_PROD SUM": _row(29, 1, takes(_FLOAT), _SCALAR_OUTPUT),
    "REDUCE_ANY": _row(29, 2, _SCALAR_OUTPUT),
    "REDUCE_MAX REDUCE_MIN": _row(
        29, 2, takes(_USUAL), when("a scalar input", lambda n: n.input().rank == 0)
    ),
    "ARG_MAX ARG_MIN": _row(
        29,
        2,
        takes(_NUMBERS | _HALF),
        takes(_INT32 | _INT64, at=1),
        fits_int32(1),
        when(
            "a computed int64 axis",
            lambda n: n.input(1).dtype is DType.INT64 and not n.input(1).is_constant,
        ),
        gives(_INT32),
    ),
    "TOPK_V2": _row(29, 2, takes(_NUMBERS), takes(_INT32, at=1), constant(1, "k")),
    # Data movement
    "RESHAPE": _row(
        27,
        1,
        takes(_USUAL | {"int32": LEVEL_6}),
        when("a rank over 4", lambda n: max(n.input().rank, n.output.rank) > 4),
        constant(1, "shape"),
        when("a scalar shape", _is_shapeless),
    ),
    "SQUEEZE": _row(
        28, 1, when("leaving out squeeze_dims", lambda n: not n.op.options.get("squeeze_dims"), 29)
    ),
    "EXPAND_DIMS": _row(29, 1, takes(_NUMBERS | _HALF), takes(_INT32, at=1), constant(1, "axis")),
    "TRANSPOSE": _row(28, 2, constant(1, "permutation")),
    "CONCATENATION": _row(
        27,
        2,
        takes(_USUAL | _HALF),
        _ACTIVATED,
        rank_to_4(),
        when(
            "uint8 of several scales",
            lambda n: n.input().dtype is DType.UINT8 and grids_differ(n, "inputs"),
            29,
        ),
    ),
    "PACK": _row(
        30,
        2,
        takes(_NUMBERS | {"uint8": LEVEL_6, "int32": LEVEL_6}),
        when("the last axis", lambda n: is_last_axis(n, n.input().rank + 1), LEVEL_6),
    ),
    "UNPACK": _row(
        30,
        2,
        takes(_USUAL),
        when("a rank outside 2 to 4", lambda n: n.input().rank not in (2, 3, 4)),
        when("the last axis", lambda n: is_last_axis(n, n.input().rank)),
    ),
    "SPLIT": _row(29, 3, takes(_CAST, at=1), takes(_INT32), constant(0, "axis")),
    "SPLIT_V": _row(
        30,
        2,
        takes(_NUMBERS),
        takes(_INT32, at=1),
        takes(_INT32, at=2),
        constant(1, "list of sizes"),
        constant(2, "axis"),
        when("an empty part", has_empty_split),
    ),
    "SLICE": _row(29, 2, takes(_NUMBERS), takes(_INT32, at=1), takes(_INT32, at=2)),
    "STRIDED_SLICE": _row(28, 2, takes(_USUAL)),
    "GATHER": _row(
        29,
        2,
        takes(_NUMBERS | _HALF),
        takes(_INT32, at=1),
        when("a scalar index", lambda n: n.input(1).rank == 0),
    ),
    "PAD PADV2": _row(
        28,
        2,
        takes(_FLOAT | _BYTES_FROM_29),
        _EMPTY,
        when("a padding value", lambda n: len(n.op.inputs) == 3, 29),
    ),
    "MIRROR_PAD": _row(LEVEL_7, 2, takes(_NUMBERS), _EMPTY, input_counts(2)),
    "REVERSE_V2": _row(LEVEL_7, 3, takes(_NUMBERS), input_counts(2)),
    "TILE": _row(29, 1, takes(_NUMBERS), takes(_INT32, at=1)),
    "FILL": _row(
        30,
        1,
        constant(0, "shape"),
        takes(_INT32 | _INT64),
        takes(_FLOAT | _INT32 | _INT64, at=1),
        fits_int32(0),
        fits_int32(1),
        _SCALAR_OUTPUT,
    ),
    "SPACE_TO_DEPTH": _row(27, 2, takes(_USUAL)),
    "DEPTH_TO_SPACE": _row(27, None, takes(_USUAL)),
    "SPACE_TO_BATCH_ND": _row(28, 2),
    "BATCH_TO_SPACE_ND": _row(28, 2, when("cropping", _crops)),
    "RESIZE_NEAREST_NEIGHBOR": _row(29, 3, takes(_USUAL), *_RESIZE),
    "RESIZE_BILINEAR": _row(
        27,
        3,
        takes(_FLOAT | _BYTES_FROM_29),
        *_RESIZE,
        when("a rank other than 4", lambda n: n.input().rank != 4),
        when("an output that is not square", lambda n: len({*n.output.tensor.shape[1:3]}) > 1, 29),
    ),
}

ROWS = {code: row for codes, row in _ROWS.items() for code in codes.split()}
