"""Checks how a graph's operations are connected, and puts them in an order that can run."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from itertools import pairwise

from flatbuf.model import ABSENT, Graph, Op
from flatbuf.recipe.parsing.fields import Node
from flatbuf.recipe.problems import Problems
from flatbuf.wording import quoted


def ordered_ops(graph: Graph, node: Node, problems: Problems) -> tuple[Op, ...]:
    operations = node.all("operation")
    names = [quoted(operand.get("name", "")) for operand in node.all("operand")]
    producers = _producers(graph, operations, names, problems)
    if not problems.errors:
        _warn_of_empty_operands(graph, node, names, problems)
    # State is read before it is written, and that is no cycle.
    producers = {t: index for t, index in producers.items() if not graph.tensors[t].is_variable}
    needs = {
        index: [producers[tensor] for tensor in op.inputs if tensor in producers]
        for index, op in enumerate(graph.ops)
    }
    early = next((index for index in needs if max(needs[index], default=-1) >= index), None)
    if early is None:
        return graph.ops
    try:
        order = _earliest_first(needs)
    except CycleError as error:
        cycle = error.args[1]
        steps = pairwise(graph.ops[index] for index in [*cycle, cycle[1]][:9])
        through = [names[max(set(op.outputs) & set(reader.inputs))] for op, reader in steps]
        cause = f"these operations form a cycle: {' → '.join(through)}"
        way_out = "Break it. State goes in an operand with is_variable, and a loop is a While."
        problems.error(operations[min(cycle)].at(), cause + " → …" * (len(cycle) > 8), way_out)
        return graph.ops
    message = "this operation reads what a later one produces, so the operations were reordered"
    problems.warn(operations[early].at(), message)
    return tuple(graph.ops[index] for index in order)


def _producers(
    graph: Graph, operations: Sequence[Node], names: Sequence[str], problems: Problems
) -> dict[int, int]:
    producers: dict[int, int] = {}
    inputs = set(graph.inputs)
    for index, op in enumerate(graph.ops):
        for place, tensor in enumerate(op.outputs):
            if tensor == ABSENT:
                continue
            at, name = operations[index].at("output", place), names[tensor]
            if tensor in producers:
                line = problems.line(operations[producers[tensor]].at())
                cause = f"{name} is already produced by the operation on line {line}"
                problems.error(at, cause, "Give each result an operand of its own.")
            elif tensor in inputs:
                cause = f"{name} is an input of the graph, so no operation may produce it"
                problems.error(at, cause, "Give the result an operand of its own.")
            else:
                producers[tensor] = index
                if graph.tensors[tensor].data is not None:
                    problems.warn(at, f"{name} has a filler, yet this operation produces it")
    return producers


def _warn_of_empty_operands(
    graph: Graph, node: Node, names: Sequence[str], problems: Problems
) -> None:
    """Only a warning: ONE has such recipes, and the file that they give is well formed."""
    if graph.ops and not graph.outputs:
        message = 'this graph has no output; add output: "…" outside its operations'
        problems.warn(node["operation"][-1].at(), message)
    read = {tensor for op in graph.ops for tensor in op.inputs} | set(graph.outputs)
    for index in sorted(read - {ABSENT, *graph.inputs, *graph.producers}):
        tensor = graph.tensors[index]
        if tensor.data is None and tensor.size and not tensor.is_variable:
            problems.warn(
                node["operand"][index].at(),
                f"{names[index]} never gets a value; give it a filler, make it an input, or have an"
                " operation produce it",
            )


def _earliest_first(needs: dict[int, list[int]]) -> list[int]:
    """The order that stays closest to the recipe's."""
    sorter = TopologicalSorter(needs)
    sorter.prepare()
    order: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heappush(ready, index)
        order.append(heappop(ready))
        sorter.done(order[-1])
    return order
