"""Forms that only some devices get wrong, and that the corpus lacks."""

from typing import NamedTuple

import numpy as np

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType
from flatbuf.model import Model
from tests.support.linting import Q, edited, layer, operator
from workbench.synthetic.cases.custom import detector


class Form(NamedTuple):
    model: Model
    device: str
    outcome: str
    device_that_runs_it: str


def _dynamic(code, scales, dtype="int8", **options):
    weights = np.random.default_rng(0).integers(-7, 8, (len(scales), 15))
    types, bias = f"float32 {dtype} float32 float32", np.zeros(len(scales))
    return layer(
        code, weights=weights, bias=bias, x=None, y=None, w=Q(scales), types=types, **options
    )


def _detector(dtype, classes_per_box):
    options = {"max_classes_per_detection": classes_per_box, "nms_score_threshold": 0.0}
    return detector(np.random.default_rng(0), dtype, 40, 4, use_regular_nms=False, **options).model


def _tall():
    graph = GraphBuilder()
    w = graph.constant("w", np.arange(66).reshape(2, 33), Q(0.5), "int8")
    x, y = graph.input("x", "float32", (9, 2)), graph.tensor("y", "float32", (9, 33))
    graph.op("BATCH_MATMUL", [x, w], [y])
    return graph.model([y])


def _adjoint():
    graph = GraphBuilder()
    x, w = graph.input("x", "float32", (3, 8, 2)), graph.input("w", "float32", (1, 8, 4))
    y = graph.tensor("y", "float32", (3, 2, 4))
    graph.op("BATCH_MATMUL", [x, w], [y], adj_x=True)
    return graph.model([y])


def _lookup():
    graph = GraphBuilder()
    table = graph.constant("table", [[1, 2], [3, 4]], Q([0.5, 0.25]), "int8")
    ids, y = graph.constant("ids", [1, 0], dtype="int32"), graph.tensor("y", "float32", (2, 2))
    graph.op("EMBEDDING_LOOKUP", [ids, table], [y])
    return graph.model([y])


def _offset():
    begin, length, strides = (np.int32([0, 2]), np.int32([1, 5]), np.int32([1, 1]))
    inputs = [None, begin, length, strides]
    return operator("STRIDED_SLICE", inputs, None, dtype="float32", out=(1, 5), offset=True)


def _sequence():
    types, weights = "int16 int8 int64 int16", np.arange(24).reshape(6, 4)
    options = {"w": Q(np.arange(1, 7) / 64), "types": types, "keep_num_dims": True}
    model = layer(weights=weights, bias=range(6), **options)
    return edited(edited(model, "x", shape=(2, 3, 4)), "y", shape=(2, 3, 6))


_SLOPE = operator("PRELU", [None, np.float32([0.25])], None, dtype="float32", shape=(1, 4, 4, 8))
_SUM = operator("SUM", [Q(1), np.int32([1])], Q(1), dtype="int16", shape=(9, 16), out=[9])
_INT4 = _dynamic("FULLY_CONNECTED", [0.1, 0.5, 0.9], "int4", version=10)

FORMS = {
    "dynamic_int4": Form(_INT4, "tflite:2.15", "wrong", "tflite:2.16"),
    "equal_scales": Form(_dynamic("CONV_2D", [0.5] * 3), "tflite:2.16", "wrong", "tflite:2.17"),
    "one_unit": Form(_dynamic("FULLY_CONNECTED", [0.5]), "tflite:2.17", "refused", "tflite:2.18"),
    "one_slope": Form(_SLOPE, "tflite:2.8", "wrong", "tflite:2.17"),
    "adjoint": Form(_adjoint(), "tflite:2.13", "wrong", "tflite:2.12"),
    "tall": Form(_tall(), "tflite:2.9", "wrong", "tflite:2.10"),
    "sequence": Form(_sequence(), "tflite:2.18", "wrong", "tflite:2.11"),
    "row_scales": Form(_lookup(), "tflite:2.14", "wrong", "tflite:2.18"),
    "offset": Form(_offset(), "tflite:2.11", "wrong", "tflite:2.14"),
    "int16_sum": Form(_SUM, "tflite:2.14", "wrong", "tflite:2.20"),
    "three_classes": Form(_detector(DType.FLOAT32, 3), "tflite:2.7", "wrong", "tflite:2.8"),
    "uint8_scores": Form(_detector(DType.UINT8, 1), "micro", "refused", "tflite"),
    "two_classes": Form(_detector(DType.FLOAT32, 2), "micro", "wrong", "tflite"),
}
