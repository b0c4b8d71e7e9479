"""Stores a streaming model's state in integers. The quantizer leaves every variable in float."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from flatbuf.model import Graph, Model, Tensor
from flatbuf.resources import Resource, handles, resources
from workbench.accuracy.reals import reach, to_stored
from workbench.quantizing.pruning import without_unread


def with_integer_state(model: Model) -> Model:
    """A variable takes the scale of what is assigned to it, if integer operators surround it."""
    uses: defaultdict[str, list[tuple[Graph, Resource]]] = defaultdict(list)
    for graph in model.graphs:
        for resource in resources(graph):
            uses[resource.name].append((graph, resource))
    forms = {name: form for name, its in uses.items() if (form := _form(its))}
    if not forms:
        return model
    graphs = tuple(_rewired(graph, forms) for graph in model.graphs)
    names = {t.name for graph in model.graphs if handles(graph) for t in graph.tensors}
    return without_unread(replace(model, graphs=graphs), names)


def _form(uses: list[tuple[Graph, Resource]]) -> Tensor | None:
    """A tensor whose type and scale the variable can have."""
    sources, initial = [], []
    for graph, resource in uses:
        accesses = {*resource.reads, *resource.assigns}
        read = {graph.ops[at].outputs[0] for at in resource.reads}
        for at, op in enumerate(graph.ops):
            passes_on = at not in accesses and set(resource.handles).intersection(op.inputs)
            if passes_on or (read.intersection(op.inputs) and op.code != "QUANTIZE"):
                return None
        if read.intersection(graph.outputs):
            return None
        for index in (graph.ops[at].inputs[1] for at in resource.assigns):
            if index in graph.constants:
                initial.append(np.asarray(graph.tensors[index].data))
            elif (source := _dequantized(graph, index)) is None:
                return None
            else:
                sources.append(graph.tensors[source])
    if not sources or not all(_are_alike(source, sources[0]) for source in sources):
        return None
    low, high = reach(sources[0])
    return sources[0] if all(((low <= x) & (x <= high)).all() for x in initial) else None


def _rewired(graph: Graph, forms: dict[str, Tensor]) -> Graph:
    tensors, ops, retyped, spare = list(graph.tensors), list(graph.ops), set(), set()
    for resource in (each for each in resources(graph) if each.name in forms):
        for index in (ops[at].outputs[0] for at in resource.reads):
            tensors[index] = _in_form(tensors[index], forms[resource.name])
            retyped.add(index)
        for at in resource.assigns:
            handle, index = ops[at].inputs
            if (source := _dequantized(graph, index)) is None:
                source = len(tensors)  # Other variables may start from the same constant.
                tensors.append(_in_form(tensors[index], forms[resource.name]))
            ops[at] = replace(ops[at], inputs=(handle, source))
            spare.add(index)
    same = {
        op.outputs[0]: op.inputs[0]
        for op in ops
        if op.code == "QUANTIZE" and op.inputs[0] in retyped and op.outputs[0] not in graph.outputs
        if _are_alike(tensors[op.inputs[0]], tensors[op.outputs[0]])
    }
    ops = [replace(op, inputs=tuple(same.get(i, i) for i in op.inputs)) for op in ops]
    unread = {*spare, *same} - {*graph.outputs, *(index for op in ops for index in op.inputs)}
    kept = (op for op in ops if unread.isdisjoint(op.outputs))
    return replace(graph, tensors=tuple(tensors), ops=tuple(kept))


def _dequantized(graph: Graph, index: int) -> int | None:
    """The integer tensor that this one is the DEQUANTIZE of."""
    maker = graph.ops[graph.producers[index]] if index in graph.producers else None
    return maker.inputs[0] if maker and maker.code == "DEQUANTIZE" else None


def _in_form(tensor: Tensor, form: Tensor) -> Tensor:
    data = None if tensor.data is None else to_stored(form, tensor.data)
    return replace(tensor, dtype=form.dtype, quant=form.quant, data=data)


def _are_alike(a: Tensor, b: Tensor) -> bool:
    return (a.dtype, reach(a)) == (b.dtype, reach(b))
