"""Runs a graph through the reference kernels."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from flatbuf.dtype import Array, Shape
from flatbuf.model import Model, Tensor
from flatbuf.resources import handles, keeps_state
from kernels_ref.arithmetic import Arithmetic
from kernels_ref.constants import Constants
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.memory import Held, Memory
from kernels_ref.operand import Format, Operand
from kernels_ref.outcome import Outcome
from kernels_ref.step import Step, Values

Chooser = Callable[[Step, Outcome], Arithmetic]

_SET_UP = ("VAR_HANDLE", "CALL_ONCE")
"""They compute nothing, and `Memory` does their work."""


def always(rule: str) -> Chooser:
    return lambda step, outcome: Arithmetic(rule)


@dataclass
class Trace:
    """What one batch of samples gave, by tensor index, each array with a leading sample axis."""

    values: dict[int, Array] = field(default_factory=dict)
    """Inputs and computed tensors. A variable holds its value before the sample."""
    missing: dict[int, str] = field(default_factory=dict)
    """Why a tensor's values could not be had."""
    updated: dict[int, Array] = field(default_factory=dict)
    """Each variable's value after the sample, where it is known."""


class Executor:
    """With `sequence`, state is carried from sample to sample, and from batch to batch."""

    def __init__(
        self, model: Model, graph: int = 0, *, sequence: bool = False, check_shapes: bool = True
    ) -> None:
        self.graph = model.graphs[graph]
        self.constants = Constants(self.graph)
        self.steps: list[Step] = []
        self.variables = [i for i, tensor in enumerate(self.graph.tensors) if tensor.is_variable]
        self.memory = memory_of(model, graph, sequence=sequence)
        self.carries_state = sequence and keeps_state(self.graph)
        self.reset()
        self._check_shapes = check_shapes
        wired = self.memory.rewired()
        for index in range(len(self.graph.ops)):
            step = Step(model, wired, index, self.constants)
            if step.op.code not in _SET_UP and not self._fold(step):
                self.steps.append(step)

    def reset(self) -> None:
        self._state = {i: initial_state(self.graph.tensors[i]) for i in self.variables}
        self.memory.reset()

    def fresh(self) -> Self:
        """The same steps and constants, with a state of its own, just reset."""
        twin = copy(self)
        twin.memory = copy(self.memory)
        twin.reset()
        return twin

    def run(self, inputs: Values, samples: int, choose: Chooser | None = None) -> Trace:
        if self.carries_state and samples > 1:
            one_by_one = ({i: x[k : k + 1] for i, x in inputs.items()} for k in range(samples))
            return _concatenated([self.run(sample, 1, choose) for sample in one_by_one])
        trace = self.begin(inputs, samples)
        for step in self.steps:
            self.advance(step, trace, samples, choose)
        for handle in handles(self.graph):
            trace.values.pop(handle, None)
        return trace

    def begin(self, inputs: Values, samples: int) -> Trace:
        """A trace for `advance` to fill. While state is carried, a batch is one sample.

        The handle of a resource variable holds that variable's value.
        """
        state = {i: np.broadcast_to(x, (samples, *x.shape)) for i, x in self._state.items()}
        trace = Trace({**state, **inputs})
        self.memory.recall(trace, samples)
        return trace

    def advance(
        self, step: Step, trace: Trace, samples: int, choose: Chooser | None = None
    ) -> dict[int, Outcome]:
        """Add one operator's outputs to the trace, or the reason that they cannot be had."""
        if step.op.code == "ASSIGN_VARIABLE":
            self.memory.keep(trace, step.index)
            return {}
        try:
            outcomes = step.evaluate(self.inputs_of(step, trace), samples)
        except Unsupported as reason:
            trace.missing.update(dict.fromkeys(step.op.outputs, str(reason)))
            return {}
        for index, outcome in outcomes.items():
            with np.errstate(all="ignore"):
                values = outcome.under(choose(step, outcome)) if choose else outcome.baseline
            if index in step.op.outputs:
                self._check_shape(step, index, outcome.shape)
                trace.values[index] = values
            else:
                trace.updated[index] = values
                if self.carries_state:
                    self._state[index] = values[-1]
        return outcomes

    def inputs_of(self, step: Step, trace: Trace) -> Values:
        for index in step.needs:
            if index not in trace.values:
                raise Unsupported(
                    trace.missing.get(index, f'"{self.graph.keys[index]}" has no values')
                )
        return {index: trace.values[index] for index in step.needs}

    def _fold(self, step: Step) -> bool:
        if step.needs or not self.graph.folded.intersection(step.op.outputs):
            return False
        with suppress(Unsupported):
            for index in step.op.outputs:
                self.constants.add_unpacked(index, partial(_unpacked, step, index))
            return True
        return False

    def _check_shape(self, step: Step, index: int, computed: Shape) -> None:
        tensor = self.graph.tensors[index]
        if self._check_shapes and not _allows(tensor, computed):
            raise InvalidOperator(
                f'{step} produces the shape {list(computed)}, but its output "{tensor.name}" '
                f"is declared as {list(tensor.shape)}.\n"
                "Correct the declared shape, or the operator's inputs and options."
            )


def memory_of(model: Model, graph_index: int, *, sequence: bool) -> Memory:
    """The graph's resource variables, as its CALL_ONCE leaves them."""
    graph = model.graphs[graph_index]
    initial: dict[str, Held] = {}
    for op in (op for op in graph.ops if op.code == "CALL_ONCE"):
        index = op.options["init_subgraph_index"]
        if not 0 <= index < len(model.graphs) or any(
            inner.code == "CALL_ONCE" for inner in model.graphs[index].ops
        ):
            raise InvalidOperator(f"CALL_ONCE runs subgraph {index}, which is missing or has one")
        first = Executor(model, index, sequence=True)
        first.run({}, 1)
        initial |= first.memory.held
    return Memory(model, graph, initial, sequence=sequence)


def initial_state(tensor: Tensor) -> Array:
    """A variable after a reset: its zero point if it is int8, else 0."""
    start = Format(tensor).zero if tensor.dtype == "int8" else 0
    return np.full(tensor.shape, start, tensor.dtype.numpy)


def _unpacked(step: Step, index: int) -> Operand:
    values = step.evaluate({}, 1)[index].baseline[0, ...]
    return Operand(step.graph.tensors[index], values, is_constant=True)


def _allows(tensor: Tensor, computed: Shape) -> bool:
    declared = tensor.shape_signature or tensor.shape
    if not declared:  # Files spell "unknown" and "scalar" alike.
        return True
    return len(declared) == len(computed) and all(
        want in (-1, got) for want, got in zip(declared, computed, strict=True)
    )


def _concatenated(traces: list[Trace]) -> Trace:
    def join(parts: list[Mapping[int, Array]]) -> dict[int, Array]:
        return {index: np.concatenate([part[index] for part in parts]) for index in parts[0]}

    values, updated = join([t.values for t in traces]), join([t.updated for t in traces])
    return Trace(values, traces[0].missing, updated)
