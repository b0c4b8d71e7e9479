"""The custom operators that have a reference kernel and that LiteRT can run."""

from typing import Any

import numpy as np
from numpy.random import Generator

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType
from flatbuf.model import Op, Quant
from flatbuf.recipe.ops.custom import flexbuffer
from workbench.synthetic import draw
from workbench.synthetic.case import Case, generator
from workbench.synthetic.draw import between, chance, pick

_SAMPLES = 2


def detector(rng: Generator, dtype: DType, anchors: int, classes: int, **changes: Any) -> Case:
    """An SSD's last operator. As uint8 its scores are coarse, so many of them are equal."""
    options: dict[str, Any] = {
        "max_detections": between(rng, 1, 25),
        "max_classes_per_detection": 1,
        "detections_per_class": pick(rng, (1, 3, 100)),
        "use_regular_nms": chance(rng, 0.5),
        "nms_score_threshold": pick(rng, (1e-8, 0.3, 0.97)),
        "nms_iou_threshold": rng.uniform(0.2, 0.8),
        "num_classes": classes,
        **{"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0},
    }
    if not changes.get("use_regular_nms", options["use_regular_nms"]):
        options["max_classes_per_detection"] = pick(rng, (1, 1, 2, 3))
    options |= changes
    real = {
        "encodings": rng.normal(size=(_SAMPLES, 1, anchors, pick(rng, (4, 4, 6)))).clip(-4, 4),
        "predictions": rng.random((_SAMPLES, 1, anchors, classes + between(rng, 0, 1))),
        "anchors": rng.uniform((0, 0, 0.1, 0.1), (1, 1, 0.6, 0.6), (anchors, 4)),
    }
    quants = {"encodings": (1 / 31, 128), "predictions": (1 / 255, 0), "anchors": (1 / 255, 0)}
    graph, inputs = GraphBuilder(), {}
    for name, values in real.items():
        scale, zero = quants[name]
        quant = None if dtype.is_float else Quant.of(scale, zero)
        stored = (np.rint(values / scale) + zero if quant else values).astype(dtype.numpy)
        if name == "anchors":
            graph.constant(name, stored, quant)
        else:
            inputs[graph.input(name, dtype, values.shape[1:], quant)] = stored
    slots = options["max_detections"] * options["max_classes_per_detection"]
    shapes = {"boxes": (1, slots, 4), "classes": (1, slots), "scores": (1, slots), "count": (1,)}
    outputs = [graph.tensor(name, DType.FLOAT32, shape) for name, shape in shapes.items()]
    add_custom(graph, "TFLite_Detection_PostProcess", [0, 1, 2], outputs, flexbuffer(options))
    return Case(graph.model(outputs), inputs)


def add_custom(
    graph: GraphBuilder, name: str, inputs: list[int], outputs: list[int], options: bytes
) -> None:
    op = Op("CUSTOM", tuple(inputs), tuple(outputs), custom_code=name, custom_options=options)
    graph.ops.append(op)


@generator("detection")
def detection(rng: Generator) -> Case:
    anchors, classes = (1917, 90) if draw.is_large(rng) else (draw.size(rng), draw.size(rng, 19))
    return detector(rng, pick(rng, (DType.FLOAT32, DType.UINT8)), anchors, classes)
