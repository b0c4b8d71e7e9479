"""The float model's constants as the quantizer needs them. Tensors keep their indices."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from flatbuf.dtype import DType
from flatbuf.model import ABSENT, Graph, Model, Tensor
from workbench.quantizing.labels import Place
from workbench.quantizing.plan import Bounds


def in_float32(model: Model) -> Model:
    """Each DEQUANTIZE of a float16 constant gives way to its result."""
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
    """Drops the float16 constants that `in_float32(original)` left unread, and renumbers."""
    graphs, signatures = list(model.graphs), list(model.signatures)
    for at, graph in enumerate(model.graphs):
        read = {*graph.outputs, *(index for op in graph.ops for index in op.inputs)}
        if unread := set(_halves(original.graphs[at]).values()) - read:
            kept = [index for index in range(len(graph.tensors)) if index not in unread]
            moves = {ABSENT: ABSENT} | {old: new for new, old in enumerate(kept)}
            graphs[at] = _renumbered(graph, kept, moves)
            signatures = [
                replace(s, inputs=_named(s.inputs, moves), outputs=_named(s.outputs, moves))
                if s.graph == at
                else s
                for s in signatures
            ]
    return replace(model, graphs=tuple(graphs), signatures=tuple(signatures))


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


def _renumbered(graph: Graph, kept: Sequence[int], moves: Mapping[int, int]) -> Graph:
    def moved(indices: Sequence[int]) -> tuple[int, ...]:
        return tuple(moves[index] for index in indices)

    def with_blocks(tensor: Tensor) -> Tensor:
        if not (tensor.quant and (blocks := tensor.quant.blocks)):
            return tensor
        blocks = replace(blocks, scales=moves[blocks.scales], zero_points=moves[blocks.zero_points])
        return replace(tensor, quant=replace(tensor.quant, blocks=blocks))

    ops = (
        replace(
            op,
            inputs=moved(op.inputs),
            outputs=moved(op.outputs),
            intermediates=moved(op.intermediates),
        )
        for op in graph.ops
    )
    return replace(
        graph,
        tensors=tuple(with_blocks(graph.tensors[index]) for index in kept),
        ops=tuple(ops),
        inputs=moved(graph.inputs),
        outputs=moved(graph.outputs),
    )


def _named(
    ends: Sequence[tuple[str, int]], moves: Mapping[int, int]
) -> tuple[tuple[str, int], ...]:
    return tuple((name, moves[index]) for name, index in ends)
