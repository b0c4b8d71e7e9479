"""The resource variables of one run, ours or a runtime's.

No runtime shows a variable, but each shows what is stored in it and what is read from it. So a
handle is given the value that its variable should hold when the sample starts, going by what that
very run stored, and READ_VARIABLE is judged as a copy of it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from flatbuf.dtype import Array
from flatbuf.edit import reachable_graphs
from flatbuf.model import Graph, Model
from flatbuf.resources import ACCESSES, Resource, resources
from kernels_ref.results import differs

if TYPE_CHECKING:
    from kernels_ref.executor import Trace

Held = Array | str
"""A variable's value, or why it is not known."""


class Memory:
    def __init__(
        self, model: Model, graph: Graph, initial: Mapping[str, Held], *, sequence: bool
    ) -> None:
        self.resources = resources(graph)
        self._graph, self._sequence = graph, sequence
        self._out_of_sight = _out_of_sight(model, graph, self.resources)
        self._initial = initial
        self.reset()

    def reset(self) -> None:
        self.held = dict(self._initial)

    def rewired(self) -> Graph:
        """The graph in which a read that follows a store takes the stored operand directly."""
        ops = list(self._graph.ops)
        for resource in self.resources:
            for at in resource.reads if resource.name not in self._out_of_sight else ():
                if earlier := [assign for assign in resource.assigns if assign < at]:
                    ops[at] = replace(ops[at], inputs=ops[earlier[-1]].inputs[1:])
        return replace(self._graph, ops=tuple(ops)) if self.resources else self._graph

    def recall(self, trace: "Trace", samples: int) -> None:
        """Give the handles their values. In a sequence, a batch is one sample."""
        for resource in self.resources:
            held = self.held.get(resource.name, "nothing was stored in its variable before")
            if resource.name in self._out_of_sight:
                held = "its variable is also used inside a subgraph, where no runtime shows it"
            for handle in resource.handles:
                if isinstance(held, str):
                    trace.missing[handle] = held
                else:
                    trace.values[handle] = np.broadcast_to(held, (samples, *held.shape))

    def keep(self, trace: "Trace", op_index: int | None = None) -> None:
        """Carry to the next sample what this one stored: all of it, or one operator's part."""
        for resource in self.resources if self._sequence else ():
            if resource.assigns and op_index in (None, resource.assigns[-1]):
                stored = self._stored(resource, trace)
                self.held[resource.name] = stored if isinstance(stored, str) else stored[-1].copy()

    def follow(self, trace: "Trace", samples: int) -> Iterator[tuple[int, str]]:
        """`recall` and `keep` for a runtime's finished trace.

        Where it shows what the sample left, yields each read that would go wrong next, and why.
        """
        self.recall(trace, samples)
        self.keep(trace)
        for resource in self.resources:
            if not resource.assigns or resource.name in self._out_of_sight:
                continue
            stored = self._stored(resource, trace)
            for op in (self._graph.ops[at] for at in resource.opening_reads):
                left = trace.updated.get(op.inputs[0])
                if left is None or isinstance(stored, str):
                    continue
                if left.shape[1:] != stored.shape[1:] or differs(stored, left).any():
                    store = f"operator {resource.assigns[-1]} (ASSIGN_VARIABLE)"
                    yield op.outputs[0], f"it does not give back what {store} stored"

    def _stored(self, resource: Resource, trace: "Trace") -> Held:
        """With a sample axis."""
        graph = self._graph
        index = graph.ops[resource.assigns[-1]].inputs[1]
        if index in trace.values:
            return trace.values[index]
        if index in graph.constants:
            return np.asarray(graph.tensors[index].data)[np.newaxis]
        why = trace.missing.get(index, "it has no values")
        return f'"{graph.keys[index]}", which was stored in its variable, is missing: {why}'


def _out_of_sight(model: Model, graph: Graph, own: list[Resource]) -> set[str]:
    """The variables that a loop, a branch or a custom operator can change."""
    if not own:
        return set()
    others = [op for op in graph.ops if op.code not in (*ACCESSES, "CALL_ONCE")]
    passed = {index for op in others for index in op.inputs}
    inside = (resources(model.graphs[index]) for index in reachable_graphs(model, others))
    return {
        *(resource.name for resource in own if passed.intersection(resource.handles)),
        *(resource.name for found in inside for resource in found),
    }
