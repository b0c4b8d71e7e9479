"""What each operator really got. The quantizer passes over what it cannot do in silence."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isclose

from flatbuf.model import Model
from workbench.accuracy.reals import step_of
from workbench.quantizing.labels import Place, place_of
from workbench.quantizing.plan import Plan
from workbench.quantizing.rules import calibrated_graphs
from workbench.quantizing.schemes import Scheme, scheme_of
from workbench.support.text import count

_INDICES_SHOWN = 6


@dataclass(frozen=True)
class Treatment:
    """Of one operator of the float model."""

    subgraph: int
    op_index: int
    op: str
    asked: Scheme
    got: Scheme
    place: Place
    """Of its first output."""
    result_index: int
    """Among the operators of the quantizer's result."""


def treatments(original: Model, quantized: Model, plan: Plan) -> Iterator[Treatment]:
    """`quantized` still has labels for names."""
    for graph in quantized.graphs:
        for at, op in enumerate(graph.ops):
            place = place_of(graph.tensors[op.outputs[0]].name) if op.outputs else None
            if place is None or (got := scheme_of(graph, op)) is None:
                continue
            source = original.graphs[place[0]]
            if (index := source.producers.get(place[1])) is not None:
                asked = plan.asks(place).for_operator(source, source.ops[index])
                yield Treatment(place[0], index, op.label, asked, got, place, at)


def unheeded_ranges(original: Model, quantized: Model, plan: Plan) -> Iterator[str]:
    """`quantized` still has labels for names."""
    tensors = {place_of(t.name): t for graph in quantized.graphs for t in graph.tensors}
    for (at, index), (low, high) in plan.ranges.items():
        graph, tensor = original.graphs[at], tensors[at, index]
        step = (
            max(-low, high) / 32767
            if tensor.dtype.bits == 16
            else (max(high, 0) - min(low, 0)) / 255
        )
        if index not in graph.constants and not isclose(step_of(tensor) or 0, step, rel_tol=1e-3):
            why = "its scale is fixed, or is another's" if tensor.is_quantized else "it is float"
            yield f'"{graph.keys[index]}" did not get the range {low:g}..{high:g}: {why}.'


def shortfalls(original: Model, treated: Sequence[Treatment]) -> Iterator[str]:
    calibrated = calibrated_graphs(original)
    groups: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    branches: Counter[int] = Counter()
    for each in treated:
        if each.asked.activations and each.subgraph not in calibrated:
            branches[each.subgraph] += 1
        elif each.got is not each.asked:
            where = f"{each.op_index} of subgraph {each.subgraph}" if each.subgraph else None
            groups[each.op, each.asked.name, each.got.name].append(where or str(each.op_index))
    for subgraph, operators in branches.items():
        yield (
            f"Subgraph {subgraph} stays in float, with {count(operators, 'operator')}: the "
            "quantizer cannot calibrate inside an IF or a WHILE."
        )
    for (op, asked, got), indices in groups.items():
        shown = ", ".join(indices[:_INDICES_SHOWN]) + ", ..." * (len(indices) > _INDICES_SHOWN)
        outcome = "unquantized, in float" if got == "float" else f"in {got}"
        yield (
            f"The quantizer left {count(len(indices), f'{op} operator')} ({shown}) {outcome}: "
            f"it did not apply {asked} there."
        )
