"""Which scheme each operator is to get: the model's, or that of an override."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from flatbuf.errors import InputError, did_you_mean
from flatbuf.model import Model
from workbench.inputs.workload import find_operand
from workbench.quantizing.labels import label
from workbench.quantizing.schemes import DYNAMIC, FLOAT, INT4, INT8, Scheme, scheme_named

Place = tuple[int, int]
"""A graph's index, and a tensor's index in it. An operator goes by its outputs."""

_INDICES = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?", re.ASCII)


@dataclass(frozen=True)
class Plan:
    scheme: Scheme
    overrides: dict[Place, Scheme]
    never_dynamic: Sequence[Place]
    """BATCH_MATMULs with a constant on the left. The quantizer packs it, and LiteRT refuses."""

    @property
    def needs_calibration(self) -> bool:
        return any(scheme.activations for scheme in (self.scheme, *self.overrides.values()))

    def asks(self, place: Place) -> Scheme:
        return self.overrides.get(place, self.scheme)

    def rules(self) -> list[dict[str, object]]:
        """For the quantizer, which passes over a rule that it cannot apply to an operator."""
        patterns = [(".*", self.scheme)]
        barred = (place for place in self.never_dynamic if self.asks(place) is DYNAMIC)
        chosen = self.overrides | dict.fromkeys(barred, FLOAT)
        for scheme in dict.fromkeys(chosen.values()):
            labels = (label(*place) for place, its in chosen.items() if its is scheme)
            patterns.append((f"(^|;)({'|'.join(labels)});", scheme))
        return [
            {
                # It keeps one rule for each distinct pattern, so a comment tells them apart.
                "regex": f"{pattern}(?#{choice.name})",
                "weights": choice.weights,
                "activations": choice.activations,
                "in_float": choice.in_float,
            }
            for pattern, scheme in patterns
            for choice in _last_resort_first(scheme)
        ]


def make_plan(model: Model, graph_index: int, scheme: Scheme, overrides: Sequence[str]) -> Plan:
    """Each override is WHAT=SCHEME. Where two name one operator, the later wins."""
    chosen: dict[Place, Scheme] = {}
    for text in overrides:
        what, _, name = text.rpartition("=")
        if not what:
            raise InputError(
                f'--override "{text}": give WHAT=SCHEME, such as SOFTMAX=float or 3=int16x8.'
            )
        try:
            chosen |= dict.fromkeys(_places(model, graph_index, what), scheme_named(name))
        except InputError as error:
            raise InputError(f'--override "{text}": {error}') from None
    never_dynamic = [
        (at, op.outputs[0])
        for at, graph in enumerate(model.graphs)
        for op in graph.ops
        if op.code == "BATCH_MATMUL" and graph.tensors[op.inputs[0]].data is not None
    ]
    return Plan(scheme, chosen, never_dynamic)


def _last_resort_first(scheme: Scheme) -> list[Scheme]:
    """An operator that cannot take a scheme gets a wider one, never the model's narrower one."""
    return list(dict.fromkeys([FLOAT, INT8 if scheme is INT4 else scheme, scheme]))


def _places(model: Model, graph_index: int, what: str) -> Iterator[Place]:
    codes = {op.code for graph in model.graphs for op in graph.ops}
    graph = model.graphs[graph_index]
    if what in codes:
        for at, each in enumerate(model.graphs):
            yield from ((at, out) for op in each.ops if op.code == what for out in op.outputs)
        return
    if match := _INDICES.fullmatch(what):
        first, last = int(match[1]), int(match[2] or match[1])
        if not first <= last < len(graph.ops):
            raise InputError(f"The model's operators are 0 to {len(graph.ops) - 1}.")
        ops = list(graph.ops[first : last + 1])
    elif what not in graph.keys and "#" not in what:
        hint = did_you_mean(what, [*codes, *graph.keys]) or "`workbench inspect` lists them."
        raise InputError(f'The model has no operator or operand named "{what}". {hint}')
    elif (index := find_operand(graph, what)) in graph.inputs:
        yield graph_index, index
        return
    elif index in graph.producers:
        ops = [graph.ops[graph.producers[index]]]
    else:
        ops = [op for op in graph.ops if index in op.inputs]
    yield from ((graph_index, out) for op in ops for out in op.outputs)
