"""What the quantizer is asked for: each operator's scheme, and the ranges that the user sets."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import isfinite, nan

from flatbuf.errors import InputError, did_you_mean
from flatbuf.model import Graph, Model
from workbench.inputs.workload import find_operand
from workbench.quantizing.labels import Place
from workbench.quantizing.schemes import Scheme, scheme_named

Bounds = tuple[float, float]

METHODS = ("minmax", "best")
_INDICES = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?", re.ASCII)


@dataclass(frozen=True)
class Plan:
    scheme: Scheme
    overrides: Mapping[Place, Scheme] = field(default_factory=dict)
    """An operator goes by its outputs."""
    ranges: Mapping[Place, Bounds] = field(default_factory=dict)
    method: str = "minmax"
    per_tensor: frozenset[tuple[str, int | None]] = frozenset()
    """The layers whose weights are to have one scale, by their code and their weights' bits."""

    @property
    def needs_calibration(self) -> bool:
        return any(scheme.activations for scheme in (self.scheme, *self.overrides.values()))

    def asks(self, place: Place) -> Scheme:
        return self.overrides.get(place, self.scheme)


def make_plan(
    model: Model,
    graph_index: int,
    scheme: str,
    overrides: Sequence[str] = (),
    ranges: Sequence[str] = (),
    method: str = "minmax",
) -> Plan:
    """From the options as the user spells them. Where two name one place, the later wins."""
    if method not in METHODS:
        raise InputError(f'There is no method "{method}". Choose {" or ".join(METHODS)}.')
    bounds = (_range(model.graphs[graph_index], text) for text in ranges)
    return Plan(
        scheme_named(scheme),
        {place: its for text in overrides for place, its in _override(model, graph_index, text)},
        {(graph_index, index): ends for index, ends in bounds},
        method,
    )


def spelled(schemes: Mapping[int, Scheme]) -> list[str]:
    """The overrides that give operators, by index, these schemes."""
    neighbours = groupby(enumerate(sorted(schemes)), lambda x: (x[1] - x[0], schemes[x[1]]))
    runs = ([index for _, index in run] for _, run in neighbours)
    return [f"{run[0]}{f'-{run[-1]}' * (len(run) > 1)}={schemes[run[0]].name}" for run in runs]


def _override(model: Model, graph_index: int, text: str) -> list[tuple[Place, Scheme]]:
    what, _, name = text.rpartition("=")
    try:
        if not what:
            raise InputError("give WHAT=SCHEME, such as SOFTMAX=float or 3=int16x8.")
        scheme = scheme_named(name)
        return [(place, scheme) for place in _places(model, graph_index, what)]
    except InputError as error:
        raise InputError(f'--override "{text}": {error}') from None


def _range(graph: Graph, text: str) -> tuple[int, Bounds]:
    name, _, ends = text.rpartition("=")
    try:
        low, high = map(float, ends.replace("\u2212", "-").split(".."))
    except ValueError:
        low = high = nan
    try:
        # 0...1 would be read as 0 to .1
        if not name or "..." in ends or not (low < high and isfinite(low) and isfinite(high)):
            raise InputError("give OPERAND=LOW..HIGH with LOW under HIGH, such as mask=-20..0.")
        tensor = graph.tensors[index := find_operand(graph, name)]
        if not tensor.dtype.is_float:
            raise InputError(f"the operand is {tensor.dtype}, and only a float one has a range.")
    except InputError as error:
        raise InputError(f'--range "{text}": {error}') from None
    return index, (low, high)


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
