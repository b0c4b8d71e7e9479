"""What changed inside a graph: its operators, their quantization and their constants."""

from collections.abc import Iterator

import numpy as np

from flatbuf.dtype import DType
from flatbuf.model import ABSENT, Graph, Tensor
from flatbuf.roles import bias_of
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.step import Step
from workbench.accuracy.builds import BuildPair
from workbench.accuracy.constants import steps_of, stored_form
from workbench.accuracy.pairing import CONVERSIONS, Pair, activation_of
from workbench.accuracy.reals import is_real, real_constant
from workbench.commands.compare.tensors import format_difference, value_difference
from workbench.reports.changes import Change, Kind
from workbench.support.text import dimensions, shorten

_Found = tuple[Kind, int | None, str, float]
"""The kind, the operand in the new graph, the message and the size."""


def graph_changes(builds: BuildPair, subgraph: int) -> Iterator[Change]:
    keys = builds.new.graph.keys

    def change(step: Step, kind: Kind, index: int | None, message: str, size: float) -> Change:
        operand = None if index is None else keys[index]
        return Change(kind, message, operand, step.op.label, step.index, subgraph, size)

    for step in builds.added:
        yield change(step, "operator", next(iter(step.op.outputs), None), "added", 1)
    for step in builds.removed:
        yield Change(
            "operator", f"{step.op.label} is gone: it was operator {step.index}", subgraph=subgraph
        )
    for pair in builds.pairs:
        if differences := list(_operator(builds, pair)):
            size = 0.1 if differences[0].startswith("version") else 1
            index = next(iter(pair.outputs), None)
            yield change(pair.step, "operator", index, ", ".join(differences), size)
        yield from (change(pair.step, *found) for found in _operands(pair))


def _operator(builds: BuildPair, pair: Pair) -> Iterator[str]:
    new, old = pair.step, pair.partners[0]
    options = {**old.op.options, **new.op.options}
    if len(pair.partners) > 1:
        code = pair.partners[1].op.code
        yield f"the {code} after it is {'fused' if activation_of(new.op) == code else 'gone'}"
        options.pop("fused_activation_function")
    for name in options:
        before, after = old.op.options.get(name), new.op.options.get(name)
        # A file may leave out a table of options that are all at their defaults.
        if before != after and (before or after) not in (None, "NONE", 0, ()):
            yield f"{name} {before} -> {after}"
    if old.op.custom_options != new.op.custom_options:
        yield "other custom options"
    for ours, theirs in pair.outputs.items():
        yield from _reshaped("output", old.graph.tensors[theirs], new.graph.tensors[ours])
    for position, (ours, theirs) in enumerate(pair.operands):
        yield from _input(builds, pair, f"input {position}", ours, theirs)
    # A version that only follows the operands' types is no news.
    if old.op.version != new.op.version and _types(old) == _types(new):
        yield f"version {old.op.version} -> {new.op.version}"


def _types(step: Step) -> list[DType]:
    operands = (*step.op.inputs, *step.op.outputs)
    return [stored_form(step.graph, index).dtype for index in operands if index != ABSENT]


def _input(builds: BuildPair, pair: Pair, name: str, ours: int, theirs: int) -> Iterator[str]:
    new, old = pair.step, pair.partners[0]
    if ABSENT in (ours, theirs):
        if ours != theirs:
            yield f"{name} is {'gone' if ours == ABSENT else 'added'}"
    elif (ours in new.constants) != (theirs in old.constants):
        yield f"{name} is now {'a constant' if ours in new.constants else 'computed'}"
    elif ours in new.constants:
        before, after = old.constants[theirs], new.constants[ours]
        if is_real(before.tensor) and is_real(after.tensor):
            yield from _reshaped(name, before.tensor, after.tensor)
        elif not np.array_equal(before.values, after.values):
            shown = (
                shorten(str(each.values.ravel()[:30].tolist()), 30) for each in (before, after)
            )
            yield f"{name} {' -> '.join(shown)}"
    elif ours in builds.tensors and _source(old.graph, builds.tensors[ours]) != _source(
        old.graph, theirs
    ):
        yield f'{name} is now "{shorten(new.graph.keys[ours], 24)}"'


def _source(graph: Graph, index: int) -> int:
    while (
        index in graph.producers and (op := graph.ops[graph.producers[index]]).code in CONVERSIONS
    ):
        index = op.inputs[0]
    return index


def _reshaped(name: str, old: Tensor, new: Tensor) -> Iterator[str]:
    if old.shape != new.shape:
        yield f"{name} {dimensions(old.shape)} -> {dimensions(new.shape)}"


def _operands(pair: Pair) -> Iterator[_Found]:
    new, old = pair.step, pair.partners[0]
    both = [(ours, theirs) for ours, theirs in pair.operands if ABSENT not in (ours, theirs)]
    inner = zip(new.op.intermediates, old.op.intermediates, strict=False)
    state = [(ours, theirs) for ours, theirs in both if new.graph.tensors[ours].is_variable]
    for ours, theirs in (*pair.outputs.items(), *inner, *state):
        if found := format_difference(old.graph.tensors[theirs], new.graph.tensors[ours]):
            yield "quantization", ours, *found
    formats = {
        ours: format_difference(stored_form(old.graph, theirs), stored_form(new.graph, ours))
        for ours, theirs in both
    }
    for ours, theirs in both:
        if ours in new.constants and theirs in old.constants:
            # A bias's scale is its input's times its weights', so it only follows them.
            follows = ours == bias_of(new.op) and sum(map(bool, formats.values())) > 1
            if (found := formats[ours]) and not follows:
                yield "quantization", ours, *found
            yield from _values(pair, ours, theirs, is_requantized=bool(found))


def _values(pair: Pair, ours: int, theirs: int, *, is_requantized: bool) -> Iterator[_Found]:
    new, old = pair.step, pair.partners[0]
    before, after = old.constants[theirs], new.constants[ours]
    if before.shape != after.shape or not (is_real(before.tensor) and is_real(after.tensor)):
        return
    try:
        a, b = real_constant(old.graph, before), real_constant(new.graph, after)
        slack = 0.0
        if is_requantized:
            slack = (steps_of(old.graph, theirs, a) + steps_of(new.graph, ours, b)) / 2
            slack += 2.0**-22 * np.abs(a)
    except (Unsupported, InvalidOperator):  # Without usable scales, the stored values must do.
        a, b, slack = before.values.astype(np.float64), after.values.astype(np.float64), 0.0
    if found := value_difference(a, b, slack):
        yield "weights", ours, *found
