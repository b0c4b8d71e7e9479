"""Copies of a model that show more of it, hold less of it, or take other shapes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from flatbuf.dtype import DType
from flatbuf.errors import InputError
from flatbuf.model import ABSENT, Graph, Model, Op, Tensor
from flatbuf.resources import resources
from flatbuf.roles import LAYERS

# TFLite Micro follows this plan by tensor index and lifetime, and every edit changes those.
MEMORY_PLAN = "OfflineMemoryAllocation"
_HANDLES = (DType.RESOURCE, DType.VARIANT)


class Slice(NamedTuple):
    model: Model
    indices: Mapping[int, int]
    """For each tensor of the original graph that is kept, its index in the slice's graph 0."""


def tappable(graph: Graph) -> tuple[int, ...]:
    """The computed operands and variables that a runtime can hand back as outputs.

    The DEQUANTIZE of a constant is not among them, since XNNPACK returns garbage for it.
    """
    used = {index for op in graph.ops for index in op.inputs}
    variables = [i for i, tensor in enumerate(graph.tensors) if tensor.is_variable and i in used]
    return tuple(
        index
        for index in dict.fromkeys([*graph.producers, *variables])
        if index not in graph.folded and graph.tensors[index].dtype not in _HANDLES
    )


def tapped(model: Model, graph_index: int = 0) -> Model:
    """A copy with every tappable operand as a further output. Tensor indices stay as they are."""
    graph = model.graphs[graph_index]
    already = set(graph.outputs)
    taps = tuple(index for index in tappable(graph) if index not in already)
    return _with_graph(model, graph_index, replace(graph, outputs=graph.outputs + taps))


def with_input_shapes(model: Model, graph_index: int, shapes: Mapping[int, Sequence[int]]) -> Model:
    """A copy whose inputs, given by tensor index, have other shapes.

    Computed operands keep their declared shapes: runtimes and kernels work out the real ones.
    """
    graph = model.graphs[graph_index]
    tensors = list(graph.tensors)
    for index, sizes in shapes.items():
        if index not in graph.inputs:
            raise InputError(f'"{graph.keys[index]}" is not an input, so it cannot be resized.')
        shape, signature = tuple(map(int, sizes)), tensors[index].shape_signature
        if signature and len(signature) == len(shape):
            signature = tuple(-1 if s == -1 else n for s, n in zip(signature, shape, strict=True))
        else:
            signature = None
        tensors[index] = replace(tensors[index], shape=shape, shape_signature=signature)
    return _with_graph(model, graph_index, replace(graph, tensors=tuple(tensors)))


def with_known_depth(graph: Graph, op: Op) -> Graph:
    """Where the depth of a layer's input is found at run time, files declare 1. Its weights tell.

    Keras writes such a layer for every Dense on a sequence, unless the batch is fixed.
    """
    at = LAYERS[op.code].data if op.code in LAYERS else len(op.inputs)
    if len(op.inputs) <= max(at, 1) or ABSENT in (op.inputs[at], op.inputs[1]):
        return graph
    ends = [(op.inputs[at], -1), (op.inputs[1], -1)]
    if op.code == "BATCH_MATMUL":
        flips = bool(op.options.get("adj_x")), not op.options.get("adj_y")
        ends = [(index, -1 - flip) for (index, _), flip in zip(ends, flips, strict=True)]
    tensors = graph.tensors
    for (index, axis), (other, other_axis) in (ends, ends[::-1]):
        shape, signature = [*tensors[index].shape], tensors[index].shape_signature or ()
        fits = -axis <= len(shape) == len(signature) and -other_axis <= len(tensors[other].shape)
        if fits and signature[axis] == -1 and shape[axis] == 1 < tensors[other].shape[other_axis]:
            shape[axis] = tensors[other].shape[other_axis]
            known = replace(tensors[index], shape=tuple(shape))
            return replace(graph, tensors=(*tensors[:index], known, *tensors[index + 1 :]))
    return graph


def sliced(model: Model, graph_index: int, op_indices: Iterable[int]) -> Slice:
    """A model of the chosen operators alone, as graph 0, followed by the graphs that they call.

    What they read from the rest becomes an input. What the rest reads, or nothing does, becomes
    an output.
    """
    graph = model.graphs[graph_index]
    chosen = _with_providers(graph, set(op_indices))
    ops = [graph.ops[at] for at in sorted(chosen)]
    inputs, outputs = _boundary(graph, ops, chosen)
    kept = _tensors_of(graph, ops)
    indices = {old: new for new, old in enumerate(kept)}

    def moved(old: Sequence[int]) -> tuple[int, ...]:
        return tuple(ABSENT if index == ABSENT else indices[index] for index in old)

    main = Graph(
        tuple(_renumbered(graph.tensors[index], indices) for index in kept),
        tuple(
            replace(
                op,
                inputs=moved(op.inputs),
                outputs=moved(op.outputs),
                intermediates=moved(op.intermediates),
            )
            for op in ops
        ),
        moved(inputs),
        moved(outputs),
        graph.name,
    )
    graphs = _with_callees(model, main)
    return Slice(Model(graphs, description=model.description, uncarried=model.uncarried), indices)


def as_main(model: Model, graph_index: int) -> Model:
    """A model of one subgraph, as graph 0, followed by the graphs that it calls."""
    graphs = _with_callees(model, model.graphs[graph_index])
    return Model(graphs, description=model.description, uncarried=model.uncarried)


def called_graphs(op: Op) -> tuple[int, ...]:
    """The subgraphs that an operator runs, such as a WHILE's condition and body."""
    values = [op.options[name] for name in _call_options(op)]
    return tuple(i for value in values for i in (value if isinstance(value, tuple) else (value,)))


def reachable_graphs(model: Model, ops: Iterable[Op]) -> set[int]:
    """The subgraphs that these operators run, at any depth. One that is missing is left out."""
    found: set[int] = set()
    pending = list(ops)
    while pending:
        for index in called_graphs(pending.pop()):
            if index not in found and 0 <= index < len(model.graphs):
                found.add(index)
                pending += model.graphs[index].ops
    return found


def _call_options(op: Op) -> list[str]:
    endings = ("subgraph", "subgraph_index", "subgraph_indices", "called_computations")
    return [name for name in op.options if name.endswith(endings)]


def _with_graph(model: Model, index: int, graph: Graph) -> Model:
    return replace(
        model,
        graphs=(*model.graphs[:index], graph, *model.graphs[index + 1 :]),
        metadata=tuple(entry for entry in model.metadata if entry[0] != MEMORY_PLAN),
    )


def _with_providers(graph: Graph, chosen: set[int]) -> set[int]:
    """Add the operators whose results cannot be fed in: unpacked constants and handles.

    A variable that is read also needs what stores in it.
    """
    for resource in resources(graph):
        if chosen.intersection(resource.reads):
            chosen.update(resource.assigns)
    pending = list(chosen)
    while pending:
        for index in graph.ops[pending.pop()].inputs:
            at = graph.producers.get(index)
            if at is None or at in chosen:
                continue
            if index in graph.folded or graph.tensors[index].dtype in _HANDLES:
                chosen.add(at)
                pending.append(at)
    if any(graph.tensors[i].dtype is DType.RESOURCE for at in chosen for i in graph.ops[at].inputs):
        chosen |= {at for at, op in enumerate(graph.ops) if op.code == "CALL_ONCE"}
    return chosen


def _boundary(graph: Graph, ops: list[Op], chosen: set[int]) -> tuple[list[int], list[int]]:
    read = dict.fromkeys(index for op in ops for index in op.inputs if index != ABSENT)
    made = dict.fromkeys(index for op in ops for index in op.outputs)
    wanted = {i for at, op in enumerate(graph.ops) if at not in chosen for i in op.inputs}
    wanted = (wanted - graph.folded) | set(graph.outputs)
    inputs = [
        index
        for index in read
        if index not in made
        and not graph.tensors[index].is_variable
        and (graph.tensors[index].data is None or index in graph.inputs)
    ]
    outputs = [
        index
        for index in made
        if (index in wanted or index not in read) and graph.tensors[index].dtype not in _HANDLES
    ]
    return inputs, outputs


def _tensors_of(graph: Graph, ops: list[Op]) -> list[int]:
    kept = {index for op in ops for index in op.inputs + op.outputs + op.intermediates}
    pending = list(kept - {ABSENT})
    while pending:
        quant = graph.tensors[pending.pop()].quant
        if quant and quant.blocks:
            new = {quant.blocks.scales, quant.blocks.zero_points} - kept - {ABSENT}
            kept |= new
            pending += new
    return sorted(kept - {ABSENT})


def _renumbered(tensor: Tensor, indices: Mapping[int, int]) -> Tensor:
    if not (tensor.quant and (blocks := tensor.quant.blocks)):
        return tensor
    zero_points = indices.get(blocks.zero_points, ABSENT)
    blocks = replace(blocks, scales=indices[blocks.scales], zero_points=zero_points)
    return replace(tensor, quant=replace(tensor.quant, blocks=blocks))


def callees(model: Model, main: Graph) -> list[int]:
    """The subgraphs that a graph leads to, in the order in which a copy of it holds them."""
    graphs, found = [main], []
    for graph in graphs:  # grows as callees are found
        for op in graph.ops:
            for callee in called_graphs(op):
                if not 0 <= callee < len(model.graphs):
                    raise InputError(f"{op.label} calls subgraph {callee}, which does not exist.")
                if callee not in found:
                    found.append(callee)
                    graphs.append(model.graphs[callee])
    return found


def _with_callees(model: Model, main: Graph) -> tuple[Graph, ...]:
    places = {index: place for place, index in enumerate(callees(model, main), 1)}
    return tuple(
        replace(graph, ops=tuple(_redirected(op, places) for op in graph.ops))
        for graph in (main, *(model.graphs[index] for index in places))
    )


def _redirected(op: Op, places: Mapping[int, int]) -> Op:
    options = dict(op.options)
    for name in _call_options(op):
        old = options[name]
        options[name] = tuple(places[i] for i in old) if isinstance(old, tuple) else places[old]
    return replace(op, options=options)
