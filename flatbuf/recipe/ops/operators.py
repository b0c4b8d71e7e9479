"""One row for each operator. The rows drive parsing, compiling, decompiling and the manual.

A builtin operator without a row is still accepted, under its schema name or in ONE's spelling of
it, and with the schema's defaults.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Count = int | tuple[int, int | None]
"""Exactly so many, or from the first to the second; None is no upper bound."""

ANY: Count = (0, None)
SOME: Count = (1, None)


@dataclass(frozen=True)
class Operator:
    name: str
    code: str
    inputs: Count = ANY
    block: str | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The options, by schema name, whose default in a recipe is not the schema's."""
    outputs: Count = 1
    bare: bool = False
    """Whether tflchef stores no options table unless the recipe gives the block."""


ONE_SPELLING = {"fused_activation_function": "activation", "squeeze_dims": "squeeze_dim"}
"""The options that ONE names differently from the schema. Both names are accepted."""

_WINDOW = {"padding": "VALID", "stride_w": 1, "stride_h": 1}
_POOL = _WINDOW | {"filter_width": 1, "filter_height": 1}

_ROWS = (
    Operator("Abs", "ABS", 1, "abs_options"),
    Operator("Add", "ADD", 2, "add_options"),
    Operator("AddN", "ADD_N", SOME, "add_n_options"),
    Operator("ArgMax", "ARG_MAX", 2, "argmax_options", {"output_type": "INT64"}),
    Operator("ArgMin", "ARG_MIN", 2, "argmin_options", {"output_type": "INT64"}),
    Operator("AveragePool2D", "AVERAGE_POOL_2D", 1, "averagepool2d_options", _POOL),
    Operator("BatchMatMul", "BATCH_MATMUL", 2, "batch_matmul_options"),
    Operator("BatchToSpaceND", "BATCH_TO_SPACE_ND", 3, "batch_to_space_options"),
    Operator(
        "BidirectionalSequenceLSTM",
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        SOME,
        "bidirectional_sequence_lstm_options",
        outputs=(1, 2),
    ),
    Operator("BroadcastTo", "BROADCAST_TO", 2),
    Operator("Cast", "CAST", 1, "cast_options", bare=True),
    Operator("Ceil", "CEIL", 1),
    Operator("Concatenation", "CONCATENATION", SOME, "concatenation_options"),
    Operator("Conv2D", "CONV_2D", (2, 3), "conv2d_options", _WINDOW),
    Operator("Cos", "COS", 1, "cos_options"),
    Operator("CumSum", "CUMSUM", 2, "cumsum_options"),
    Operator("Densify", "DENSIFY", 1, "densify_options"),
    Operator("DepthToSpace", "DEPTH_TO_SPACE", 1, "depth_to_space_options"),
    Operator(
        "DepthwiseConv2D",
        "DEPTHWISE_CONV_2D",
        (2, 3),
        "depthwiseconv2d_options",
        _WINDOW | {"depth_multiplier": 1},
    ),
    Operator("Dequantize", "DEQUANTIZE", 1, "dequantize_options", bare=True),
    Operator("Div", "DIV", 2, "div_options"),
    Operator("ELU", "ELU", 1),
    Operator("Equal", "EQUAL", 2, "equal_options"),
    Operator("Exp", "EXP", 1, "exp_options"),
    Operator("ExpandDims", "EXPAND_DIMS", 2, "expand_dims_options"),
    Operator("FakeQuant", "FAKE_QUANT", 1, "fakequant_options"),
    Operator("Fill", "FILL", 2, "fill_options"),
    Operator("Floor", "FLOOR", 1),
    Operator("FloorDiv", "FLOOR_DIV", 2, "floordiv_options"),
    Operator("FloorMod", "FLOOR_MOD", 2, "floormod_options"),
    Operator("FullyConnected", "FULLY_CONNECTED", (2, 3), "fullyconnected_options", outputs=(1, 2)),
    Operator("Gather", "GATHER", 2, "gather_options"),
    Operator("GatherNd", "GATHER_ND", 2, "gather_nd_options"),
    Operator("Gelu", "GELU", 1, "gelu_options"),
    Operator("Greater", "GREATER", 2, "greater_options"),
    Operator("GreaterEqual", "GREATER_EQUAL", 2, "greaterequal_options"),
    Operator("HardSwish", "HARD_SWISH", 1, bare=True),
    Operator("If", "IF", SOME, "if_options", outputs=ANY),
    Operator("L2Normalize", "L2_NORMALIZATION", 1, "l2norm_options"),
    Operator("L2Pool2D", "L2_POOL_2D", 1, "l2pool2d_options", _POOL),
    Operator("LeakyRelu", "LEAKY_RELU", 1, "leaky_relu_options", {"alpha": 0.2}),
    Operator("Less", "LESS", 2, "less_options"),
    Operator("LessEqual", "LESS_EQUAL", 2, "lessequal_options"),
    Operator(
        "LocalResponseNormalization",
        "LOCAL_RESPONSE_NORMALIZATION",
        1,
        "local_response_normalization_options",
        {"radius": 5, "bias": 1.0, "alpha": 1.0, "beta": 0.5},
    ),
    Operator("Log", "LOG", 1),
    Operator("LogicalAnd", "LOGICAL_AND", 2, "logical_and_options"),
    Operator("LogicalNot", "LOGICAL_NOT", 1, "logical_not_options"),
    Operator("LogicalOr", "LOGICAL_OR", 2, "logical_or_options"),
    Operator("Logistic", "LOGISTIC", 1),
    Operator("LogSoftmax", "LOG_SOFTMAX", 1, "log_softmax_options"),
    Operator("MatrixDiag", "MATRIX_DIAG", 1, "matrix_diag_options"),
    Operator("MatrixSetDiag", "MATRIX_SET_DIAG", 2, "matrix_set_diag_options"),
    Operator("Maximum", "MAXIMUM", 2, "maximum_options"),
    Operator("MaxPool2D", "MAX_POOL_2D", 1, "maxpool2d_options", _POOL),
    Operator("Mean", "MEAN", 2, "mean_options"),
    Operator("Minimum", "MINIMUM", 2, "minimum_options"),
    Operator("MirrorPad", "MIRROR_PAD", 2, "mirrorpad_options"),
    Operator("Mul", "MUL", 2, "mul_options"),
    Operator("Neg", "NEG", 1, "neg_options"),
    Operator(
        "NonMaxSuppressionV4",
        "NON_MAX_SUPPRESSION_V4",
        5,
        "non_max_suppression_v4_options",
        outputs=2,
    ),
    Operator(
        "NonMaxSuppressionV5",
        "NON_MAX_SUPPRESSION_V5",
        6,
        "non_max_suppression_v5_options",
        outputs=3,
    ),
    Operator("NotEqual", "NOT_EQUAL", 2, "notequal_options"),
    Operator("OneHot", "ONE_HOT", 4, "onehot_options", {"axis": -1}),
    Operator("Pack", "PACK", SOME, "pack_options"),
    Operator("Pad", "PAD", (2, 3), "pad_options"),
    Operator("PadV2", "PADV2", (2, 3), "padv2_options"),
    Operator("Pow", "POW", 2, "pow_options"),
    Operator("PRelu", "PRELU", 2),
    Operator("Quantize", "QUANTIZE", 1, bare=True),
    Operator("Range", "RANGE", 3, "range_options"),
    Operator("Rank", "RANK", 1, "rank_options"),
    Operator("ReduceAny", "REDUCE_ANY", 2, "reduce_any_options"),
    Operator("ReduceMax", "REDUCE_MAX", 2, "reduce_max_options"),
    Operator("ReduceMin", "REDUCE_MIN", 2, "reduce_min_options"),
    Operator("ReduceProd", "REDUCE_PROD", 2, "reduce_prod_options"),
    Operator("ReLU", "RELU", 1),
    Operator("ReLU0To1", "RELU_0_TO_1", 1),
    Operator("ReLU6", "RELU6", 1),
    Operator("ReLUN1To1", "RELU_N1_TO_1", 1),
    Operator("Reshape", "RESHAPE", (1, 2), "reshape_options", bare=True),
    Operator("ResizeBilinear", "RESIZE_BILINEAR", 2, "resize_bilinear_options"),
    Operator(
        "ResizeNearestNeighbor", "RESIZE_NEAREST_NEIGHBOR", 2, "resize_nearest_neighbor_options"
    ),
    Operator("ReverseSequence", "REVERSE_SEQUENCE", 2, "reverse_sequence_options"),
    Operator("ReverseV2", "REVERSE_V2", 2, "reversev2_options"),
    Operator("Round", "ROUND", 1),
    Operator("Rsqrt", "RSQRT", 1),
    Operator("ScatterNd", "SCATTER_ND", 3, "scatter_nd_options"),
    Operator("SegmentSum", "SEGMENT_SUM", 2, "segment_sum_options"),
    Operator("Select", "SELECT", 3, "select_options"),
    Operator("SelectV2", "SELECT_V2", 3),
    Operator("Shape", "SHAPE", 1, "shape_options", {"out_type": "INT32"}),
    Operator("Sin", "SIN", 1),
    Operator("Slice", "SLICE", 3, "slice_options"),
    Operator("Softmax", "SOFTMAX", 1, "softmax_options"),
    Operator("SpaceToBatchND", "SPACE_TO_BATCH_ND", 3, "space_to_batch_nd_options"),
    Operator("SpaceToDepth", "SPACE_TO_DEPTH", 1, "space_to_depth_options"),
    Operator(
        "SparseToDense", "SPARSE_TO_DENSE", 4, "sparse_to_dense_options", {"validate_indices": True}
    ),
    Operator("Split", "SPLIT", 2, "split_options", outputs=SOME),
    Operator("SplitV", "SPLIT_V", 3, "split_v_options", outputs=SOME),
    Operator("Sqrt", "SQRT", 1),
    Operator("Square", "SQUARE", 1),
    Operator("SquaredDifference", "SQUARED_DIFFERENCE", 2, "squared_difference_options"),
    Operator("Squeeze", "SQUEEZE", 1, "squeeze_options"),
    Operator("StridedSlice", "STRIDED_SLICE", 4, "strided_slice_options"),
    Operator("Sub", "SUB", 2, "sub_options"),
    Operator("Sum", "SUM", 2, "sum_options"),
    Operator("SVDF", "SVDF", (4, 5), "svdf_options", outputs=(1, 2)),
    Operator("Tanh", "TANH", 1),
    Operator("Tile", "TILE", 2, "tile_options"),
    Operator("TopKV2", "TOPK_V2", 2, "topk_v2_options", outputs=2),
    Operator("Transpose", "TRANSPOSE", 2, "transpose_options"),
    Operator("TransposeConv", "TRANSPOSE_CONV", (3, 4), "transpose_conv_options", _WINDOW),
    Operator(
        "UnidirectionalSequenceLSTM",
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        (20, 24),
        "unidirectional_sequence_lstm_options",
    ),
    Operator("Unique", "UNIQUE", 1, "unique_options", outputs=2),
    Operator("Unpack", "UNPACK", 1, "unpack_options", outputs=SOME),
    Operator("Where", "WHERE", (1, 3), "where_options"),
    Operator("While", "WHILE", ANY, "while_options", outputs=ANY),
    Operator("ZerosLike", "ZEROS_LIKE", 1, "zeros_like_options"),
    Operator("Custom", "CUSTOM", outputs=ANY),
)

BY_NAME = {row.name: row for row in _ROWS}
BY_CODE = {row.code: row for row in _ROWS}


def operator_for(code: str) -> Operator:
    return BY_CODE.get(code) or Operator(code, code, outputs=ANY)


def bounds(count: Count) -> tuple[int, int | None]:
    return (count, count) if isinstance(count, int) else count


def spelled(count: Count) -> str:
    low, high = bounds(count)
    if high is None:
        return f"{low} or more"
    return str(low) if low == high else f"{low} {'or' if high == low + 1 else 'to'} {high}"
