"""The float model's constants as the quantizer needs them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from flatbuf.dtype import DType
from flatbuf.model import Graph, Model
from workbench.quantizing.labels import Place, label
from workbench.quantizing.plan import Bounds
from workbench.quantizing.pruning import without_unread


def in_float32(model: Model) -> Model:
    """Each DEQUANTIZE of a float16 constant gives way to its result. Indices stay."""
    return replace(model, graphs=tuple(map(_in_float32, model.graphs)))


def clipped(model: Model, bounds: Mapping[Place, Bounds]) -> Model:
    graphs = list(model.graphs)
    for (at, index), ends in bounds.items():
        tensors = list(graphs[at].tensors)
        data = tensors[index].data
        assert data is not None
        tensors[index] = replace(tensors[index], data=np.asarray(data.clip(*ends)))
        graphs[at] = replace(graphs[at], tensors=tuple(tensors))
    return replace(model, graphs=tuple(graphs))


def without_halves(model: Model, original: Model) -> Model:
    """Drops the float16 constants that `in_float32(original)` left unread, by their labels."""
    graphs = enumerate(original.graphs)
    names = {label(at, index) for at, graph in graphs for index in _halves(graph).values()}
    return without_unread(model, names) if names else model


def _halves(graph: Graph) -> dict[int, int]:
    """The float16 constant behind each tensor that only unpacks one."""
    sources = {index: graph.ops[graph.producers[index]].inputs[0] for index in graph.folded}
    return {
        index: source
        for index, source in sources.items()
        if graph.tensors[source].dtype is DType.FLOAT16
        and graph.tensors[index].dtype is DType.FLOAT32
        and source in graph.constants
    }


def _in_float32(graph: Graph) -> Graph:
    halves, tensors = _halves(graph), list(graph.tensors)
    for index, source in halves.items():
        data = np.asarray(tensors[source].data, np.float32)
        tensors[index] = replace(tensors[index], data=data, shape=data.shape)
    ops = (op for op in graph.ops if halves.keys().isdisjoint(op.outputs))
    return replace(graph, tensors=tuple(tensors), ops=tuple(ops))
