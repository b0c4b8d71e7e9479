"""TFLite Micro's kernels, as its Python wheel has them: the portable ones, of October 2026."""

from flatbuf.versions import by_code

_ANY = "any type"
_USUAL = "float32, int8, int16"
_LAYER = "float32 by float32, int8 by int8, int16 by int8"
_CAST = ("float32", "int8", "int16", "int32", "uint32", "bool")

_SIGNATURES = {
    "CEIL COS EXP FLOOR FLOOR_DIV FLOOR_MOD L2_POOL_2D LOG NEG ROUND SIN SQRT SQUARE": "float32",
    "ADD_N ARG_MAX ARG_MIN BATCH_TO_SPACE_ND CUMSUM DEPTH_TO_SPACE ELU": "float32, int8",
    "EMBEDDING_LOOKUP GATHER GATHER_ND HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX": "float32, int8",
    "MIRROR_PAD REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR": "float32, int8",
    "SPACE_TO_BATCH_ND SPACE_TO_DEPTH": "float32, int8",
    "ABS AVERAGE_POOL_2D EXPAND_DIMS LEAKY_RELU LOGISTIC MAX_POOL_2D MEAN PRELU RELU": _USUAL,
    "RELU6 RESIZE_NEAREST_NEIGHBOR RSQRT SELECT_V2 SOFTMAX SUM TANH TRANSPOSE": _USUAL,
    "ADD DYNAMIC_UPDATE_SLICE MUL PAD PADV2 SPLIT SPLIT_V": f"{_USUAL}, int32",
    "SQUARED_DIFFERENCE SUB UNPACK": f"{_USUAL}, int32",
    "MAXIMUM MINIMUM PACK GREATER": f"{_USUAL}, int32, int64",
    "SLICE STRIDED_SLICE": f"{_USUAL}, int32, bool",
    "CONCATENATION": f"{_USUAL}, int32, int64, bool",
    "REVERSE_V2": f"{_USUAL}, uint8, int32, int64, bool",
    "DIV FILL": "float32, int8, int32",
    "GREATER_EQUAL LESS LESS_EQUAL ZEROS_LIKE": "float32, int8, int32, int64",
    "EQUAL NOT_EQUAL": "float32, int8, int32, int64, bool",
    "LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL": "bool",
    "BROADCAST_ARGS": "int32, int64",
    "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED": f"{_LAYER}, int8 by int4",
    "TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM": _LAYER,
    "BATCH_MATMUL": "float32 by float32, int8 by int8, int16 by int16",
    "SVDF": "float32 by float32, int8 by int8",
    "CAST": ", ".join(f"{source} to {result}" for source in _CAST for result in _CAST),
    "DEQUANTIZE": "int8, int16, uint8",
    "QUANTIZE": "float32 to int8, float32 to int16, int8 to int8, int8 to uint8, int8 to int16, "
    "int8 to int32, uint8 to int8, int16 to int8, int16 to int16, int16 to int32, int32 to int8, "
    "int32 to int16",
    "ASSIGN_VARIABLE BROADCAST_TO CALL_ONCE IF READ_VARIABLE RESHAPE SHAPE SQUEEZE": _ANY,
    "VAR_HANDLE WHILE": _ANY,
}

SIGNATURES = {code: row.split(", ") for code, row in by_code(_SIGNATURES).items()}
"""For each builtin operator that it has, the values of `flatbuf.traits.signature` that it takes."""

CUSTOM = {
    "CIRCULAR_BUFFER": "CircularBuffer",
    "TFLM_DECODE": "Decode",
    "TFLite_Detection_PostProcess": "DetectionPostprocess",
    "ethos-u": "EthosU",
} | {
    f"Signal{name}": name
    for name in (
        *("Delay", "Energy", "FftAutoScale", "FilterBank", "FilterBankLog", "Framer", "Irfft"),
        *("FilterBankSpectralSubtraction", "FilterBankSquareRoot", "OverlapAdd", "PCAN", "Rfft"),
        *("Stacker", "Window"),
    )
}
"""The custom operators that it has, with the names that its resolver gives them."""

_SPELLINGS = {
    "BATCH_MATMUL": "BatchMatMul",
    "CUMSUM": "CumSum",
    "PADV2": "PadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
}


def resolver_method(label: str) -> str | None:
    """The method of MicroMutableOpResolver that adds an operator, by its `Op.label`."""
    if label in SIGNATURES:
        return "Add" + _SPELLINGS.get(label, label.title().replace("_", ""))
    name = CUSTOM.get(label.removeprefix("CUSTOM:"))
    return name and f"Add{name}"
