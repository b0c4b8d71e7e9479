"""Which trait of an operator needs which version, and which TensorFlow release brought it.

The facts are those of op_version.cc and runtime_version.cc in LiteRT's converter.
The releases from 2.7 on were measured on x86 wheels, and differ from that source in places.
`flatbuf.traits` says what the traits mean.
"""

_FLOAT8 = ("float8_e4m3fn", "float8_e5m2")


def _each(version: int, *traits: str) -> dict[str, int]:
    return dict.fromkeys(traits, version)


def _casts(version: int, *types: str) -> dict[str, int]:
    return _each(version, *types, *(f"{dtype} output" for dtype in types))


_HYBRID, _ASYMMETRIC = "float32 by int8", "asymmetric dynamic range"
_INT8_16 = {"int8": 2, "int16": 3}

VERSIONS: dict[str, dict[str, int]] = {
    "DEPTH_TO_SPACE GREATER L2_NORMALIZATION LESS_EQUAL LOG_SOFTMAX": {"int8": 2},
    "SPACE_TO_DEPTH SQUARED_DIFFERENCE SUM": {"int8": 2},
    "AVERAGE_POOL_2D GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD": _INT8_16,
    "REDUCE_MAX REDUCE_MIN RELU6 RSQRT TANH TOPK_V2": _INT8_16,
    "EXP FLOOR_MOD LOG REDUCE_PROD SQRT": {"int8": 2, "int16": 2},
    "ABS": {**_INT8_16, "uint8": 2, "unquantized int16": 4, "int32": 5},
    "ADD": {"int8": 2, "rescaled int16": 3, "int64": 4, "unquantized int16": 5, "float16": 6},
    "ARG_MAX ARG_MIN": {"int8": 2, "bool": 3},
    "BATCH_MATMUL": {**_INT8_16, _ASYMMETRIC: 4},
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": {"int8": 2, "rank 3": 3, "int16": 4},
    "BROADCAST_TO": {"any type": 2, "int8": 3, "int16": 3, **_each(4, *_FLOAT8)},
    "CAST": _casts(2, "uint32")
    | _casts(3, "int8")
    | _casts(4, "uint16")
    | _casts(5, "float16", "float64")
    | {"int4": 6}
    | _casts(7, "bfloat16")
    | _casts(8, "int2", "uint4")
    | _casts(9, *_FLOAT8),
    "CONCATENATION": {**_INT8_16, "uint32": 4, "int4": 5, "float16": 6, **_each(7, *_FLOAT8)},
    "CONV_2D": {
        _HYBRID: 2,
        "int8 by int8": 3,
        "int16 by int8": 4,
        "float32 by per-channel int8": 5,
        "grouping": 6,
        **_each(7, "float32 by int4", "int8 by int4", "int16 by int4"),
        "int16 with quantized_bias_type": 8,
    },
    "COS SIN": {"float16": 2},
    "DEPTHWISE_CONV_2D": {
        "dilation": 2,
        "int8 by int8": 3,
        _HYBRID: 4,
        "int16 by int8": 5,
        "float32 by per-channel int8": 6,
        "int8 by int4": 7,
    },
    "DEQUANTIZE": {**_INT8_16, "float16": 3, "per-channel int8": 5, "int4": 6, "int2": 7}
    | {"uint4": 8, **_each(9, *_FLOAT8)},
    "DIV": {"broadcasting above rank 4": 2},
    "DYNAMIC_UPDATE_SLICE": {"int64 indices": 2, "float16": 3, "int16": 4, "int4": 5}
    | {"bfloat16": 6},
    "EMBEDDING_LOOKUP": {"int4": 4, "per-channel int8": 4, "int2": 5},
    "EQUAL": {"int8": 2, "string": 3, "int16": 5},
    "FAKE_QUANT": {"narrow_range": 2},
    "FILL": {"bool": 2, "string": 2, "int8": 3, "int16": 3, "float16": 4, **_each(5, *_FLOAT8)},
    "FLOOR_DIV": {"float32": 2, "int8": 3, "int16": 3},
    "FULLY_CONNECTED": {
        "shuffled weights": 2,
        _HYBRID: 3,
        "int8 by int8": 4,
        "keep_num_dims": 5,
        "two inputs": 6,
        **_each(7, "int16 by int8", "int16 by int16"),
        "sparse weights": 8,
        _ASYMMETRIC: 9,
        **_each(10, "float32 by int4", "int8 by int4"),
        "int16 with quantized_bias_type": 11,
        "float32 by per-channel int8": 12,
        "int16 by int4": 13,
        **_each(14, "float32 by int2", "int8 by int2", "int16 by int2"),
    },
    "GATHER": {"int8": 2, "bool": 3, "int16": 4, "batch_dims": 5, "int16 indices": 6, "int4": 7}
    | _each(8, *_FLOAT8),
    "GATHER_ND": {"string": 2, "int16": 3, "int16 indices": 4, "bool": 5, **_each(6, *_FLOAT8)},
    "GELU": {"int8": 2, "uint8": 2, "float16": 3},
    "LEAKY_RELU": {"int16": 2},
    "LSTM": {"the basic kernel": 2, _HYBRID: 3, _ASYMMETRIC: 4},
    "MAXIMUM MINIMUM": {"int8": 2, "broadcasting above rank 4": 3, "int16": 4},
    "MUL": {"int8": 2, "a multiplier of 1 or more": 3, "int16": 4, "int64": 5, "complex64": 6}
    | {"unquantized int16": 7, "uint32": 7, "float16": 8},
    "NOT_EQUAL": {"int8": 2, "string": 3, "int16": 4},
    "PACK": {**_INT8_16, "uint32": 4, **_each(5, *_FLOAT8)},
    "PAD PADV2": {**_INT8_16, "rank 5": 4, "bool": 5, **_each(6, *_FLOAT8)},
    "QUANTIZE": {"int16 output": 2, "per-channel output": 3}
    | _casts(4, "int4")
    | _casts(5, "uint4"),
    "RANGE": {"int64": 2},
    "RELU": {**_INT8_16, "uint8": 2},
    "RESIZE_BILINEAR": {"int8": 2, "half_pixel_centers": 3, "int16": 4},
    "RESIZE_NEAREST_NEIGHBOR": {"int8": 2, "half_pixel_centers": 3, "align_corners": 3, "int16": 4},
    "REVERSE_V2": {"bool": 2, "int8": 3, **_each(4, *_FLOAT8)},
    "RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN": {_HYBRID: 2, _ASYMMETRIC: 3},
    "BIDIRECTIONAL_SEQUENCE_LSTM": {_HYBRID: 2, _ASYMMETRIC: 3},
    "SELECT": {"int8": 2, "rank 5": 3, "uint32": 4},
    "SELECT_V2": {"uint32": 2},
    "SIGN": {"int32": 2},
    "SLICE": {"int8": 2, "string": 3, "int16": 4, "rank 5": 5, "uint32": 6, "int4": 7}
    | {"float16": 8},
    "SOFTMAX": {**_INT8_16, "float16": 4},
    "SPARSE_TO_DENSE": {"int64": 2, "int8": 3, "uint8": 3},
    "SPLIT": {"int8": 2, "int32": 3, "int16": 4, **_each(5, *_FLOAT8)},
    "SPLIT_V": {"int8": 2, **_each(3, *_FLOAT8)},
    "SQUEEZE": {"string": 2},
    "STRIDED_SLICE": {"int8": 2, "bool": 3, "rank 5": 4, "string": 5, "ellipsis_mask": 6}
    | {"new_axis_mask": 6, "uint32": 7, "offset": 8},
    "SUB": {"int8": 2, "broadcasting above rank 4": 3, "int64": 4, "rescaled int16": 5},
    "SVDF": {_HYBRID: 2, "int8 by int8": 3, _ASYMMETRIC: 4},
    "TILE": {"string": 2, "int8": 3},
    "TRANSPOSE": {"int8": 2, "bool": 3, "rank 5": 4, "int16": 5, "rank 6": 6, "int4": 7}
    | {"rank 7": 8, "rank 8": 8, "bfloat16": 8, "float16": 9},
    "TRANSPOSE_CONV": {_HYBRID: 2, "int8 by int8": 2, "int16 by int8": 2, "a bias": 3}
    | {"a fused activation": 4, "int16 with quantized_bias_type": 5},
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {_HYBRID: 2, _ASYMMETRIC: 3, "diagonal_recurrent_tensors": 4},
    "UNPACK": {"int8": 2, "uint8": 2, "bool": 3, "int16": 4, "float16": 5, "bfloat16": 5}
    | _each(6, *_FLOAT8),
    "WHERE": _each(2, "float32", "int8", "uint8", "int32", "uint32", "int64"),
}
"""The converter also gives the int16 LSTMs a version 5, which no runtime registers."""

Late = tuple[str, str, *tuple[str, ...]]
"""A release, some operators, and the traits of theirs that it was the first to compute."""

REFUSED_BEFORE: list[Late] = [
    ("2.3", "CONV_2D FULLY_CONNECTED TRANSPOSE_CONV", "int16 with quantized_bias_type"),
    ("2.8", "QUANTIZE", "int32"),
    ("2.9", "CONV_2D TRANSPOSE_CONV", "int16 with an int32 bias"),
    ("2.10", "BATCH_MATMUL", "rank 5", "broadcasting above rank 4"),
    ("2.10", "SCATTER_ND", "bool output"),
    ("2.16", "SPLIT", "int64"),
    ("2.17", "TRANSPOSE_CONV", _HYBRID),
    ("2.19", "FULLY_CONNECTED", "int8 by per-channel int4"),
    ("2.19", "TRANSPOSE_CONV", "float32 by per-tensor int8"),
    ("2.20", "ABS CEIL CONCATENATION COS EXP GATHER GELU HARD_SWISH LESS LOGISTIC", "float16"),
    ("2.20", "MAXIMUM MINIMUM NEG PAD PADV2 RELU RELU6 RELU_N1_TO_1 ROUND RSQRT", "float16"),
    ("2.20", "SIN SLICE SQRT SQUARE STRIDED_SLICE TANH", "float16"),
    ("2.20", "DIV NEG", "int8"),
    ("2.20", "GELU NEG", "int16"),
    ("2.21", "DIV GREATER LESS_EQUAL PRELU", "int16"),
    ("2.21", "EMBEDDING_LOOKUP", "bool", "float16", "int16", "int32", "int64"),
    ("2.21", "EQUAL GREATER LESS_EQUAL NOT_EQUAL SELECT SELECT_V2", "float16"),
    ("2.22", "AVERAGE_POOL_2D BATCH_TO_SPACE_ND DEPTH_TO_SPACE DIV ELU LEAKY_RELU", "float16"),
    ("2.22", "LOG MEAN MIRROR_PAD REDUCE_MAX REDUCE_MIN RESIZE_NEAREST_NEIGHBOR", "float16"),
    ("2.22", "SPACE_TO_BATCH_ND SPLIT SQUARED_DIFFERENCE SUB SUM TILE", "float16"),
    ("2.22", "BATCH_MATMUL", "int16 by int8"),
    ("2.22", "BATCH_TO_SPACE_ND MIRROR_PAD RESIZE_NEAREST_NEIGHBOR SPACE_TO_BATCH_ND", "bool"),
    ("2.22", "DYNAMIC_UPDATE_SLICE", "uint8"),
    ("2.22", "FULLY_CONNECTED", "int16 by int16"),
    ("2.22", "QUANTIZE", "int8 to int16", "uint8 to int16"),
    ("2.22", "RESIZE_NEAREST_NEIGHBOR", "int32"),
    ("2.22", "TILE", "int16"),
]
"""Where the operator's version says something else, or nothing."""

WRONG_BEFORE: list[Late] = [
    ("2.9", "FULLY_CONNECTED", "int16 with an int32 bias"),
    ("2.10", "BATCH_MATMUL", _ASYMMETRIC),
    ("2.10", "FULLY_CONNECTED", "int8 by per-channel int8", "int16 by per-channel int8"),
    ("2.12", "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", "a hidden state with a zero point"),
    ("2.12", "TRANSPOSE_CONV", "a fused activation"),
    ("2.14", "FULLY_CONNECTED", "float32 by int4"),
    ("2.14", "PAD PADV2", "int64 indices"),
    ("2.14", "STRIDED_SLICE", "offset"),
    ("2.14", "SUM", "8 bits without rescaling"),
    ("2.15", "REVERSE_V2", "several axes"),
    ("2.16", "FULLY_CONNECTED", "float32 by per-channel int8", "float32 by per-channel int4"),
    ("2.18", "EMBEDDING_LOOKUP", "per-channel int8"),
    ("2.18", "FULLY_CONNECTED", "int16 by int4"),
    ("2.19", "CONV_2D", "float32 by int4", "int16 by int4"),
    ("2.19", "FULLY_CONNECTED", "int16 by per-channel int4"),
    ("2.20", "BATCH_MATMUL", "int8 to int32", "float32 by per-channel int8"),
    ("2.20", "EMBEDDING_LOOKUP", "blockwise int4"),
    ("2.20", "SUM", "int16"),
    ("2.21", "EQUAL", "int16"),
    ("2.21", "FULLY_CONNECTED", "float32 by blockwise int4"),
]
"""The same, where some older runtimes load the model and give wrong values."""

RELEASES: dict[str, str] = {
    "EMBEDDING_LOOKUP_SPARSE HASHTABLE_LOOKUP L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION": "1.5",
    "LSH_PROJECTION RELU_N1_TO_1 RESHAPE SKIP_GRAM": "1.5",
    "PRELU": "1.8",
    "FLOOR NEG": "1.9",
    "EXPAND_DIMS POW SHAPE": "1.10",
    "LOGICAL_AND LOGICAL_NOT LOGICAL_OR ONE_HOT REDUCE_ANY": "1.11",
    "SQUARE ZEROS_LIKE": "1.12",
    "ADD_N CEIL ELU MATRIX_DIAG MATRIX_SET_DIAG RANK REVERSE_SEQUENCE ROUND UNIQUE": "1.14",
    "HARD_SWISH IF WHILE": "1.15",
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND": "2.1",
    "DENSIFY SEGMENT_SUM": "2.2",
    "CUMSUM": "2.4",
    "CALL_ONCE COMPLEX_ABS CONV_3D HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT": "2.5",
    "HASHTABLE_SIZE IMAG REAL RFFT2D": "2.5",
    "ASSIGN_VARIABLE BROADCAST_ARGS CONV_3D_TRANSPOSE READ_VARIABLE REDUCE_ALL VAR_HANDLE": "2.6",
    "RANDOM_STANDARD_NORMAL": "2.7",
    "BUCKETIZE MULTINOMIAL RANDOM_UNIFORM": "2.8",
    "ATAN2 RELU_0_TO_1 UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM": "2.10",
    "UNSORTED_SEGMENT_MIN": "2.11",
    "BITCAST BITWISE_XOR RIGHT_SHIFT": "2.13",
    "DILATE REDUCE_WINDOW STABLEHLO_RNG_BIT_GENERATOR STABLEHLO_SCATTER": "2.15",
    "STABLEHLO_ADD STABLEHLO_GATHER STABLEHLO_MAXIMUM STABLEHLO_MINIMUM": "2.16",
    "STABLEHLO_MULTIPLY STABLEHLO_PAD STABLEHLO_REDUCE_WINDOW": "2.16",
    "STABLEHLO_AND STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT": "2.18",
    "STABLEHLO_CASE": "2.19",
    "ABS": "1.13 2.4 2.5 2.6 2.12",
    "ADD": "1.5 1.14 2.4 2.6 2.13 2.22",
    "ARG_MAX ARG_MIN": "1.9 1.14 2.9",
    "AVERAGE_POOL_2D MAX_POOL_2D RNN": "1.5 1.14 2.3",
    "BATCH_MATMUL": "2.3 2.3 2.4 2.5 2.23",
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": "1.6 1.14 2.3 2.13",
    "BIDIRECTIONAL_SEQUENCE_LSTM": "1.14 1.14 1.14",
    "BIDIRECTIONAL_SEQUENCE_RNN LOGISTIC TANH UNIDIRECTIONAL_SEQUENCE_RNN": "1.14 1.14 2.3",
    "BROADCAST_TO": "2.5 2.5 2.5 2.22 2.23",
    "CAST": "1.5 2.7 2.8 2.9 2.13 2.15 2.19 2.21 2.22 2.23",
    "CONCATENATION": "1.5 1.14 2.3 2.14 2.21 2.22 2.22",
    "CONV_2D": "1.5 1.14 1.14 2.3 2.4 2.9 2.12 2.15",
    "COS": "1.14 2.22",
    "DEPTHWISE_CONV_2D": "1.5 1.12 1.14 2.2 2.3 2.3 2.13",
    "DEPTH_TO_SPACE": "2.1 2.5",
    "DEQUANTIZE": "1.13.1 1.14 1.15 2.2 2.7 2.18 2.21 2.22 2.22 2.23",
    "DIV": "1.6 2.3",
    "DYNAMIC_UPDATE_SLICE": "2.9 2.18 2.19 2.20 2.21 2.22",
    "EMBEDDING_LOOKUP": "1.13 1.14 1.14 2.18 2.21 2.23",
    "EQUAL": "1.14 1.14 2.3 2.13 2.21",
    "EXP": "1.7 2.13",
    "FAKE_QUANT": "1.5 1.10",
    "FILL": "1.13 2.3 2.5 2.12 2.22",
    "FLOOR_DIV GREATER_EQUAL LESS": "1.14 1.14 2.13",
    "FLOOR_MOD": "1.13 2.13",
    "FULLY_CONNECTED": "1.5 1.10 1.14 1.14 2.0 2.1 2.3 2.3 2.3 2.13 2.15 2.17 2.18 2.21 2.23",
    "GATHER": "1.6 1.14 1.15 2.4 2.5 2.13 2.15 2.22",
    "GATHER_ND": "1.14 2.3 2.5 2.13 2.16 2.22",
    "GELU": "2.8 2.9 2.22",
    "GREATER": "1.14 1.14 2.23",
    "L2_NORMALIZATION SPACE_TO_DEPTH": "1.5 1.14",
    "LEAKY_RELU": "1.13.1 2.3",
    "LESS_EQUAL LOG_SOFTMAX": "1.14 1.14",
    "LOG": "1.14 2.15",
    "LSTM": "1.7 1.10 1.14 2.3",
    "MAXIMUM MINIMUM": "1.14 1.14 2.3 2.3",
    "MEAN": "1.6 1.14 2.4",
    "MIRROR_PAD": "1.13.1 2.3 2.13",
    "MUL": "1.5 1.14 1.15 2.3 2.6 2.11 2.13 2.22",
    "NOT_EQUAL": "1.14 1.14 2.3 2.21",
    "PACK": "1.11 1.14 2.3 2.14 2.22",
    "PAD": "1.5 1.14 2.4 2.6 2.20 2.22",
    "PADV2": "1.9 1.14 2.4 2.6 2.20 2.22",
    "QUANTIZE": "1.14 1.15 2.7 2.21 2.22 2.22",
    "RANGE": "1.13 2.14",
    "REDUCE_MAX REDUCE_MIN": "1.11 1.14 2.5",
    "REDUCE_PROD": "1.11 2.6",
    "RELU": "1.5 2.1 2.5",
    "RELU6": "1.5 1.14 2.5",
    "RESIZE_BILINEAR": "1.7 1.14 2.2 2.5",
    "RESIZE_NEAREST_NEIGHBOR": "1.13.1 1.14 2.3 2.4",
    "REVERSE_V2": "1.14 2.2 2.5 2.22",
    "RSQRT": "1.10 2.5 2.15",
    "SELECT": "1.14 1.14 2.12 2.14",
    "SELECT_V2": "2.2 2.14",
    "SIGN": "2.11 2.12",
    "SIN": "1.9 2.22",
    "SLICE": "1.14 1.14 1.14 2.4 2.5 2.14 2.21 2.22",
    "SOFTMAX": "1.5 1.14 2.3 2.22",
    "SPARSE_TO_DENSE": "1.9 1.14 1.15",
    "SPLIT": "1.5 1.14 1.14 2.3 2.22",
    "SPLIT_V": "1.13.1 2.3 2.22",
    "SQRT": "1.10 2.21",
    "SQUARED_DIFFERENCE": "1.13.1 2.5",
    "SQUEEZE": "1.6 2.5",
    "STRIDED_SLICE": "1.6 1.14 2.1 2.2 2.5 2.6 2.14 2.14",
    "SUB": "1.6 1.14 2.3 2.4 2.4",
    "SUM": "1.10 1.15",
    "SVDF": "1.5 1.14 2.2 2.3",
    "TILE": "1.10.1 2.2 2.8",
    "TOPK_V2": "1.7 1.14 2.13",
    "TRANSPOSE": "1.6 1.14 1.15 2.3 2.4 2.12 2.20 2.22 2.22",
    "TRANSPOSE_CONV": "1.9 2.2 2.3 2.12 2.15",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "1.13.1 1.14 2.3 2.12",
    "UNPACK": "1.11 1.14 2.2 2.3 2.22 2.22",
    "WHERE": "1.14 2.8",
}
"""The first release of version 1 of each operator, then of version 2, and so on."""
