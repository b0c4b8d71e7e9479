"""Runs subgraphs under one choice of rules, as they are or with every float result shaken."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import ABSENT
from kernels_ref.errors import InvalidOperator
from kernels_ref.executor import Executor
from kernels_ref.results import Bounded, Result
from kernels_ref.rounding import BASELINE
from kernels_ref.step import Step, Values

Choice = Mapping[str, str]
"""A rule for each operator code."""
Shake = Callable[[Array], Array]
"""For each of these values, the share of its bound to move it by, from −1 to 1."""

_STAIRS = ("CEIL", "FAKE_QUANT", "FLOOR", "FLOOR_DIV", "FLOOR_MOD", "ROUND", "SIGN")
_IGNORE_VALUES = ("RANK", "SHAPE", "ZEROS_LIKE")
_ROUNDED_ONCE = ("ADD", "MUL", "SUB")


@dataclass(frozen=True, eq=False)
class Known:
    """A tensor inside a subgraph, as far as we can know it."""

    values: Array
    is_rounded: bool = False
    """Whether float arithmetic went into it, so that a correct runtime may have other bits."""
    result: Result | None = None
    """What its operator returned."""


@dataclass(frozen=True, eq=False)
class Fork:
    """One run of an operator that has several rules."""

    step: Step
    inputs: Values
    results: Mapping[int, Result]

    @property
    def result(self) -> Result:
        return self.results[self.step.op.outputs[0]]

    @property
    def rounds_to_steps(self) -> bool:
        """If not, its rules are ways to approximate a float function: one serves a whole model."""
        tensors = (self.step.graph.tensors[i] for i in self.step.op.inputs if i != ABSENT)
        return not isinstance(self.result, Bounded) or any(t.dtype.bits <= 8 for t in tensors)


@dataclass(eq=False)
class Walk:
    choice: Choice = field(default_factory=dict)
    earlier: Sequence[Fork] = ()
    """The forks of another walk. Most rules agree on most values, so they can often serve."""
    shake: Shake | None = None
    forks: list[Fork] = field(default_factory=list)
    stair: str | None = None
    """An operator that can turn a rounding error of its input into a whole step."""

    def run(self, executor: Executor, inputs: Sequence[Known]) -> list[Known]:
        graph = executor.graph
        if len(inputs) != len(graph.inputs):
            raise InvalidOperator(
                f"it gives {len(inputs)} inputs to a subgraph of {len(graph.inputs)}"
            )
        known = {index: Known(operand.values) for index, operand in executor.constants.items()}
        known.update(zip(graph.inputs, inputs, strict=True))
        for step in executor.steps:
            known.update(self._advance(step, _of(executor, known, step.needs)))
        outputs = _of(executor, known, graph.outputs)
        return [outputs[index] for index in graph.outputs]

    def _advance(self, step: Step, inputs: Mapping[int, Known]) -> dict[int, Known]:
        values = {index: x.values for index, x in inputs.items()}
        fork = self._recalled(step, values) or Fork(step, values, step.compute(values))
        if is_fork := len(fork.result.rules) > 1:
            self.forks.append(fork)
        code = step.op.code
        inherits = code not in _IGNORE_VALUES and any(x.is_rounded for x in inputs.values())
        is_float = all(step.graph.tensors[index].dtype.is_float for index in fork.results)
        if inherits and ((is_fork and fork.rounds_to_steps) or code in _STAIRS or not is_float):
            self.stair = self.stair or code
        return {
            index: Known(
                self._values(code, result),
                isinstance(result, Bounded) or (inherits and is_float),
                result,
            )
            for index, result in fork.results.items()
        }

    def _values(self, code: str, result: Result) -> Array:
        rule = self.choice.get(code, BASELINE)
        rule = rule if rule in result.rules else BASELINE
        values = result.baseline if rule == BASELINE else result.under(rule)
        if not (self.shake and isinstance(result, Bounded) and values.dtype.kind == "f"):
            return values
        own = result.estimate(rule)
        # A last bit more, or rounding would undo the smallest moves.
        reach = np.nan_to_num(own.bound + np.abs(np.spacing(values)), posinf=0)
        if code in _ROUNDED_ONCE:  # A float that counts turns stays exact everywhere.
            reach = np.where(values == own.value, 0, reach)
        moved = np.clip(own.value + self.shake(values) * reach, *result.limits)
        return np.asarray(moved, values.dtype)

    def _recalled(self, step: Step, values: Values) -> Fork | None:
        for fork in self.earlier[len(self.forks) :][:1]:
            if fork.step is step and all(
                np.array_equal(values[index], fork.inputs[index]) for index in step.needs
            ):
                return fork
        return None


def _of(executor: Executor, known: Mapping[int, Known], indices: Sequence[int]) -> dict[int, Known]:
    for index in indices:
        if index not in known:
            raise InvalidOperator(f'nothing in its subgraph gives "{executor.graph.keys[index]}"')
    return {index: known[index] for index in indices}
