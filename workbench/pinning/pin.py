"""Pins a model: the scales first, then the operators that must be replaced, then the weights."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from flatbuf.dtype import Array
from flatbuf.edit import MEMORY_PLAN
from flatbuf.errors import InputError
from flatbuf.model import Graph, Model, Op
from flatbuf.versions import METADATA, needed_runtime, needed_version, with_versions
from workbench.pinning.proof.proving import MARK, Faults, prove
from workbench.pinning.proof.records import OperatorProof, Proof
from workbench.pinning.rewriting.draft import Change, Draft
from workbench.pinning.rewriting.islands import tabulate_islands
from workbench.pinning.rewriting.sweep import Sweep

_MOST_SWEEPS = 6
_Buffers = dict[tuple[object, ...], Array]


class NotQuantized(InputError):
    def __init__(self, has_weights: bool) -> None:
        kind = "quantizes only its weights" if has_weights else "is not quantized"
        super().__init__(
            f"this model {kind}, so it computes in float, whose last bits no scale can fix. "
            "Only int8, uint8 and 16x8 models can be pinned."
        )
        self.has_weights = has_weights


@dataclass(frozen=True)
class Pinned:
    model: Model
    proof: Proof
    changes: tuple[Change, ...]
    """What changed besides scales, weights and biases."""
    notes: tuple[str, ...]


def pin_model(
    model: Model, faults: Faults, *, margin: bool = True, keep: Collection[str] = ()
) -> Pinned:
    """Inputs and outputs stay as they are, and so does any operator that is pinned already.

    Without `margin`, layers keep all their weights' bits where they can. Operators of the types
    in `keep` are never replaced by others. Raises `InputError` if no activation is quantized.
    """
    if not can_pin(model):
        raise NotQuantized(any(t.is_quantized for graph in model.graphs for t in graph.tensors))
    drafts = [Draft(model, subgraph, faults) for subgraph in range(len(model.graphs))]
    obstacles = [_pin_graph(draft, margin, keep) for draft in drafts]
    buffers: _Buffers = {}
    graphs = tuple(
        _with_needed_versions(given, _with_shared_buffers(given, draft.graph, buffers))
        for given, draft in zip(model.graphs, drafts, strict=True)
    )
    pinned, notes = _with_metadata(model, replace(model, graphs=graphs))
    if _parts(pinned) == _parts(model):
        pinned = model

    def explained(entry: OperatorProof) -> OperatorProof:
        op = drafts[entry.subgraph].ops[entry.op_index]
        obstacle = None if entry.proved else obstacles[entry.subgraph].get(op)
        if not obstacle or obstacle.endswith(entry.reason or ""):
            return entry
        return replace(entry, reason=f"{entry.reason}; {obstacle}")

    proof = Proof(tuple(map(explained, prove(pinned, faults).operators)))
    changes = (change for draft in drafts for change in draft.changes)
    ordered = sorted(changes, key=lambda change: (change.subgraph, change.op_index))
    return Pinned(pinned, proof, tuple(ordered), tuple(notes))


def can_pin(model: Model) -> bool:
    return any(
        graph.tensors[index].is_quantized
        for graph in model.graphs
        for index in (*graph.inputs, *graph.producers)
    )


def _pin_graph(draft: Draft, margin: bool, keep: Collection[str]) -> dict[Op, str]:
    """Sweeps until one changes nothing, so that pinning the result changes nothing either."""
    tabulate_islands(draft, keep)
    for _ in range(_MOST_SWEEPS):
        before = [*draft.tensors, *draft.ops]
        obstacles = Sweep(draft, margin, keep).run()
        if before == [*draft.tensors, *draft.ops]:
            break
    return obstacles


def _with_shared_buffers(given: Graph, graph: Graph, buffers: _Buffers) -> Graph:
    """New constants that are equal are stored once, as weights that two signatures share were."""
    untouched, tensors = set(given.tensors), [*graph.tensors]
    for index, tensor in enumerate(tensors):
        if tensor.data is not None and tensor not in untouched:
            key = tensor.dtype, tensor.shape, tensor.data.tobytes()
            tensors[index] = replace(tensor, data=buffers.setdefault(key, tensor.data))
    return replace(graph, tensors=tuple(tensors))


def _with_needed_versions(given: Graph, graph: Graph) -> Graph:
    untouched = set(given.ops)
    ops = (
        op
        if op in untouched
        else replace(op, version=max(op.version, needed_version(graph, op)[0]))
        for op in graph.ops
    )
    return replace(graph, ops=tuple(ops))


def _with_metadata(given: Model, model: Model) -> tuple[Model, list[str]]:
    notes, entries = [], list(model.metadata)
    names = [name for name, _ in entries]
    if MEMORY_PLAN in names and _wiring(given) != _wiring(model):
        entries = [entry for entry in entries if entry[0] != MEMORY_PLAN]
        notes.append("The offline memory plan was dropped, since the operators have changed.")
    if model.external_data:
        # The writer still puts them outside if they do not fit.
        model = replace(model, external_data=False)
        notes.append("The constants go inside the flatbuffer, where TFLite Micro reads them.")
    if (needed := needed_runtime(model)) > needed_runtime(given):
        stated = dict(with_versions(model).metadata)[METADATA]
        entries = [(name, stated if name == METADATA else content) for name, content in entries]
        notes.append(f"The pinned model needs TFLite {'.'.join(map(str, needed))} or later.")
    marks = [] if MARK in names else [(MARK, b"1")]
    return replace(model, metadata=(*entries, *marks)), notes


def _wiring(model: Model) -> list[tuple[object, ...]]:
    return [(op.code, op.inputs, op.outputs) for graph in model.graphs for op in graph.ops]


def _parts(model: Model) -> list[object]:
    return [
        model.metadata,
        model.external_data,
        *((graph.tensors, graph.ops) for graph in model.graphs),
    ]
