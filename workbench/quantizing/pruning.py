"""Drops the tensors that an edit has left without a use."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from flatbuf.model import ABSENT, Graph, Model, Tensor


def without_unread(model: Model, names: Collection[str]) -> Model:
    """Only tensors of these names may go. The others are renumbered."""
    graphs, signatures = list(model.graphs), list(model.signatures)
    for at, graph in enumerate(model.graphs):
        used = _used(graph)
        kept = [i for i, t in enumerate(graph.tensors) if i in used or t.name not in names]
        moves = {ABSENT: ABSENT} | {old: new for new, old in enumerate(kept)}
        graphs[at] = _renumbered(graph, kept, moves)
        signatures = [
            replace(s, inputs=_named(s.inputs, moves), outputs=_named(s.outputs, moves))
            if s.graph == at
            else s
            for s in signatures
        ]
    return replace(model, graphs=tuple(graphs), signatures=tuple(signatures))


def _used(graph: Graph) -> set[int]:
    blocks = (t.quant.blocks for t in graph.tensors if t.quant and t.quant.blocks)
    return {
        *graph.inputs,
        *graph.outputs,
        *(index for op in graph.ops for index in (*op.inputs, *op.outputs, *op.intermediates)),
        *(index for each in blocks for index in (each.scales, each.zero_points)),
    }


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
