"""The custom operators that tflchef knows, and the flexbuffer map that it writes for each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from flatbuf.tflite.schema import members

Values = Mapping[str, Any]

_FLOAT32, _INT32, _INT64 = 0, 2, 4  # Attributes such as T hold the schema's type numbers.


@dataclass(frozen=True)
class Custom:
    attributes: Callable[[Values], Values]
    block: str | None = None
    defaults: Values = field(default_factory=dict)


def _pool_attributes(options: Values) -> Values:
    return {
        "ksize": (1, options["filter_width"], options["filter_height"], 1),
        "strides": (1, options["stride_w"], options["stride_h"], 1),
        "Targmax": members("TensorType").index(options["output_type"]),
        "padding": options["padding"],
        "include_batch_in_index": options["include_batch_in_index"],
        "T": _FLOAT32,
    }


CUSTOM = {
    "AddV2": Custom(lambda _: {"T": _FLOAT32}),
    "All": Custom(lambda given: {"Tidx": _INT32, **given}, "all_options", {"keep_dims": False}),
    "BatchMatMulV2": Custom(
        lambda given: {**given, "T": _FLOAT32},
        "batch_matmul_options",
        {"adj_x": False, "adj_y": False},
    ),
    "BroadcastTo": Custom(lambda _: {"T": _FLOAT32, "Tidx": _INT32}),
    "Erf": Custom(lambda _: {"T": _FLOAT32}),
    "MatMul": Custom(
        lambda given: {**given, "T": _FLOAT32},
        "matmul_options",
        {"transpose_a": False, "transpose_b": False},
    ),
    "MatrixBandPart": Custom(lambda _: {"T": _FLOAT32, "Tindex": _INT64}),
    "MaxPoolWithArgmax": Custom(
        _pool_attributes,
        "max_pool_with_argmax_options",
        {
            "padding": "VALID",
            "stride_w": 1,
            "stride_h": 1,
            "filter_width": 1,
            "filter_height": 1,
            "output_type": "INT64",
            "include_batch_in_index": False,
        },
    ),
}


def flexbuffer(attributes: Values) -> bytes:
    from flatbuffers import flexbuffers

    builder = flexbuffers.Builder()
    with builder.Map():
        for key, value in attributes.items():
            builder.Key(key)
            if isinstance(value, tuple):
                builder.TypedVectorFromElements(value, flexbuffers.Type.INT)
            else:
                builder.Add(value)
    return bytes(builder.Finish())
