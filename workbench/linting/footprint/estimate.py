"""Adds up a model's arena, flash and multiply-accumulates."""

from collections.abc import Iterator

from flatbuf.model import Model, Tensor
from workbench.linting.devices.micro_table import SIGNATURES
from workbench.linting.footprint.kernels import (
    aligned,
    constant_bytes,
    persistent_bytes,
    tensor_bytes,
)
from workbench.linting.footprint.macs import macs
from workbench.linting.footprint.planner import Timeline
from workbench.linting.report import Footprint, LiveOperand, OperatorFootprint
from workbench.linting.sites import Node, nodes

# The sizes of Micro's own records, in pointers.
_ALLOCATORS, _PER_SUBGRAPH, _PER_TENSOR, _PER_OPERATOR, _PER_END, _PER_SCALE = 60, 2, 3, 8, 9, 4


def footprint(model: Model, flash_bytes: int) -> Footprint:
    timeline = Timeline(model)
    head, alive = timeline.head_bytes(), timeline.alive_bytes()
    kept = sum(map(persistent_bytes, nodes(model))) + _state_bytes(model)
    pointers = _pointers(model) + sum(buffer.tensor is None for buffer in timeline.buffers)
    counted: set[tuple[int, int]] = set()
    operators = [
        OperatorFootprint(
            **node.where(),
            live_bytes=0 if moment is None else alive[moment],
            flash_bytes=_new_constants(node, counted),
            macs=macs(node),
        )
        for node in nodes(model)
        for moment in [timeline.moments.get((node.subgraph, node.index))]
    ]
    peak = max(operators, key=lambda operator: operator.live_bytes, default=None)
    return Footprint(
        arena_bytes=head + kept + 8 * pointers,
        arena_bytes_32=head + kept + 4 * pointers,
        planned_bytes=head,
        flash_bytes=flash_bytes,
        macs=sum(operator.macs for operator in operators),
        operators=operators,
        peak=peak,
        alive_at_peak=list(_alive(model, timeline, peak)),
        caveats=list(_caveats(model)),
    )


def _pointers(model: Model) -> int:
    total = _ALLOCATORS
    for graph in model.graphs:
        total += _PER_SUBGRAPH + _PER_TENSOR * len(graph.tensors) + _PER_OPERATOR * len(graph.ops)
    for graph in model.graphs[:1]:
        ends = (graph.tensors[index] for index in (*graph.inputs, *graph.outputs))
        total += sum(_PER_END + _PER_SCALE * tensor.is_quantized for tensor in ends)
    return total


def _state_bytes(model: Model) -> int:
    """Of variable tensors, and of resource variables, which have the size of what is assigned."""
    state: dict[object, Tensor] = {
        (subgraph, index): tensor
        for subgraph, graph in enumerate(model.graphs)
        for index, tensor in enumerate(graph.tensors)
        if tensor.is_variable
    }
    for node in nodes(model):
        if node.code == "ASSIGN_VARIABLE" and len(node.inputs) == 2:
            handle = node.input().producer
            name = handle and handle.op.options.get("shared_name")
            state[name or (node.subgraph, node.input().index)] = node.input(1).tensor
    return sum(aligned(tensor_bytes(tensor)) for tensor in state.values())


def _new_constants(node: Node, counted: set[tuple[int, int]]) -> int:
    """A buffer that several operators share counts for the first."""
    total = 0
    for tensor in (value.tensor for value in node.inputs):
        if tensor.data is not None:
            key = tensor.data.ctypes.data, tensor.data.size
            total += 0 if key in counted else constant_bytes(tensor)
            counted.add(key)
    return total


def _alive(
    model: Model, timeline: Timeline, peak: OperatorFootprint | None
) -> Iterator[LiveOperand]:
    if peak is None or not peak.live_bytes:
        return
    moment = timeline.moments[peak.subgraph, peak.op_index or 0]
    for buffer in sorted(timeline.buffers, key=lambda buffer: -buffer.size):
        if buffer.size and buffer.first <= moment <= buffer.last:
            keys = model.graphs[buffer.subgraph].keys
            key = None if buffer.tensor is None else keys[buffer.tensor]
            yield LiveOperand(buffer.subgraph, key, buffer.size)


def _caveats(model: Model) -> Iterator[str]:
    ops = [op for graph in model.graphs for op in graph.ops]
    known = {*SIGNATURES, "CUSTOM:TFLite_Detection_PostProcess", "CUSTOM:ethos-u"}
    if unknown := sorted({op.label for op in ops} - known):
        yield f"The working memory of {', '.join(unknown)} is not counted."
    if any(op.code in ("WHILE", "IF") for op in ops):
        yield "The multiply-accumulates count each branch and each loop's body once."
    signatures = (t.shape_signature or () for graph in model.graphs for t in graph.tensors)
    if any(-1 in signature[1:] for signature in signatures):
        yield "Some sizes may change. The figures are for the shapes that the file declares."
