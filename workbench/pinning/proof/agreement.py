"""One operator's rules, as the reference kernels have them, compared on chosen values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from flatbuf.dtype import Array
from flatbuf.edit import with_known_depth
from flatbuf.model import ABSENT, Graph, Model, Op, Tensor
from kernels_ref.results import Result, differs
from kernels_ref.step import Step
from workbench.pinning.proof.records import Method


class Unproved(Exception):
    """The text is the reason."""


@dataclass(frozen=True)
class Agreement:
    method: Method
    rules: tuple[str, ...] = ()
    margin: float | None = None


@dataclass(frozen=True, eq=False)
class Operator:
    model: Model
    graph: Graph
    index: int

    @classmethod
    def of(cls, model: Model, graph: Graph, index: int) -> Self:
        return cls(model, with_known_depth(graph, graph.ops[index]), index)

    @property
    def op(self) -> Op:
        return self.graph.ops[self.index]

    @property
    def output(self) -> Tensor:
        return self.graph.tensors[self.op.outputs[0]]

    def input(self, position: int = 0) -> Tensor:
        return self.graph.tensors[self.op.inputs[position]]

    def source(self, position: int = 0) -> "Operator | None":
        """The operator that produces this input."""
        at = self.graph.producers.get(self.op.inputs[position])
        return None if at is None else Operator(self.model, self.graph, at)

    def stored(self, position: int) -> Array | None:
        return (
            self.input(position).data if self.op.inputs[position] in self.graph.constants else None
        )

    def possible(self, position: int = 0) -> Array:
        """Every value that an input can hold."""
        known, source = self.stored(position), self.source(position)
        if source and source.op.code == "GATHER":
            known = source.stored(0)
        if known is not None:
            return np.unique(known)
        dtype = self.input(position).dtype
        if dtype.bits > 16 or not dtype.is_integer:
            raise Unproved(f"its {dtype} input has too many values to try")
        return np.arange(dtype.limits[0], dtype.limits[1] + 1).astype(dtype.numpy)

    @cached_property
    def step(self) -> Step:
        return Step(self.model, self.graph, self.index, {})

    def compute(self, given: Mapping[int, Array] | None = None) -> Result:
        """The first output, from inputs by position. The others are as stored, or arbitrary."""
        present = (at for at, index in enumerate(self.op.inputs) if index != ABSENT)
        values = {self.op.inputs[at]: self._any_values(at) for at in present}
        values |= {self.op.inputs[at]: array for at, array in (given or {}).items()}
        return self.step.compute(values)[self.op.outputs[0]]

    def _any_values(self, position: int) -> Array:
        if (stored := self.stored(position)) is not None:
            return stored
        tensor = self.input(position)
        if self.op.code == "TRANSPOSE_CONV" and position == 0:
            return np.array(self.output.shape)
        # The top of the range is in the domain of a root and of a division.
        value = tensor.dtype.limits[1] if tensor.is_quantized else 0
        return np.full(tensor.shape, value, tensor.dtype.numpy)


def agreed(result: Result, describe: Callable[[tuple[int, ...]], str]) -> Array:
    """The output of all the rules. `describe` says in words what feeds the element at an index."""
    first, *others = result.rules
    values = result.under(first)
    for rule in others:
        if (unequal := differs(values, other := result.under(rule))).any():
            at = tuple(np.argwhere(unequal)[0].tolist())
            outputs = f"{values[at]} under {first}, but {other[at]} under {rule}"
            raise Unproved(f"{describe(at)} gives {outputs}")
    return values


def margin_of(result: Result, values: Array) -> float:
    """0 where the rules agree on an integer that is not the nearest."""
    errors = np.abs(np.clip(result.ideal(), *result.limits) - values)
    return max(0.0, 0.5 - float(np.nanmax(errors, initial=0)))
