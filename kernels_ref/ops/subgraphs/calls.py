"""STABLEHLO_COMPOSITE, IF and WHILE: run from their inputs, and judged at their outputs."""

from collections.abc import Sequence
from contextlib import suppress

from flatbuf.edit import called_graphs
from flatbuf.model import Model
from flatbuf.resources import keeps_state
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.executor import Executor
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.subgraphs.interior import Interior
from kernels_ref.ops.subgraphs.walk import Known, Walk
from kernels_ref.registry import kernel
from kernels_ref.results import Result

MAX_TURNS = 4096


@kernel("STABLEHLO_COMPOSITE")
def composite(call: Call, *inputs: Operand) -> list[Result]:
    decomposition = _subgraph(call, "decomposition")
    interior = Interior(call, lambda walk: walk.run(decomposition, _known(inputs)))
    return interior.results(floats_vary=False)


@kernel("IF")
def branch(call: Call, condition: Operand, *inputs: Operand) -> list[Result]:
    then, otherwise = _subgraph(call, "then"), _subgraph(call, "else")
    taken = then if condition.values.item() else otherwise

    def both(walk: Walk) -> list[Known]:
        for executor in (then, otherwise):
            # The condition may be there to keep these very inputs out of a branch.
            with suppress(Unsupported, InvalidOperator):
                walk.run(executor, _known(inputs))
        return []

    interior = Interior(call, lambda walk: walk.run(taken, _known(inputs)), survey=both)
    return interior.results(floats_vary=True)


@kernel("WHILE")
def loop(call: Call, *inputs: Operand) -> list[Result]:
    condition, body = _subgraph(call, "cond"), _subgraph(call, "body")

    def turns(walk: Walk) -> list[Known]:
        state = _known(inputs)
        for _ in range(MAX_TURNS + 1):
            if not walk.run(condition, state)[0].values.item():
                return state
            state = walk.run(body, state)
        raise Unsupported(f"it loops more than {MAX_TURNS:,} times")

    return Interior(call, turns).results(floats_vary=True)


def _known(inputs: Sequence[Operand]) -> list[Known]:
    return [Known(x.values) for x in inputs]


def _subgraph(call: Call, role: str) -> Executor:
    def executor() -> Executor:
        index = call.options[f"{role}_subgraph_index"]
        _check_calls(call.model, (index,))
        found = Executor(call.model, index)
        if keeps_state(found.graph):
            raise Unsupported(f"its subgraph {index} keeps state, which no runtime shows")
        return found

    return call.prepared(role, executor)


def _check_calls(model: Model, path: tuple[int, ...]) -> None:
    *callers, index = path
    if not 0 <= index < len(model.graphs) or index in callers:
        raise InvalidOperator(f"subgraph {index}, which it runs, is missing or calls itself")
    for called in {graph for op in model.graphs[index].ops for graph in called_graphs(op)}:
        _check_calls(model, (*path, called))
