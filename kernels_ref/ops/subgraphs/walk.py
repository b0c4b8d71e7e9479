"""Runs subgraphs under one choice of rules, and carries float bounds from operator to operator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.bounds.sensitivity import carried_bounds
from kernels_ref.executor import Executor
from kernels_ref.results import Bounded, Result
from kernels_ref.rounding import BASELINE
from kernels_ref.step import Step, Values

Choice = Mapping[str, str]
"""A rule for each operator code."""


@dataclass(frozen=True, eq=False)
class Known:
    """A tensor inside a subgraph, as far as we can know it."""

    values: Array
    bound: Array | None = None
    """How far off a correct runtime can be, if float arithmetic went into it."""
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


@dataclass(eq=False)
class Walk:
    choice: Choice = field(default_factory=dict)
    earlier: Sequence[Fork] = ()
    """The forks of another walk. Most rules agree on most values, so they can often serve."""
    forks: list[Fork] = field(default_factory=list)

    def run(self, executor: Executor, inputs: Sequence[Known]) -> list[Known]:
        known = {index: Known(operand.values) for index, operand in executor.constants.items()}
        known.update(zip(executor.graph.inputs, inputs, strict=True))
        for step in executor.steps:
            known.update(self._advance(step, known))
        return [known[index] for index in executor.graph.outputs]

    def _advance(self, step: Step, known: Mapping[int, Known]) -> dict[int, Known]:
        inputs = {index: known[index] for index in step.op.inputs if index in known}
        values = {index: x.values for index, x in inputs.items()}
        bounds = {index: x.bound for index, x in inputs.items() if x.bound is not None}
        fork = self._recalled(step, values) or Fork(step, values, step.compute(values))
        if len(fork.result.rules) > 1:
            self.forks.append(fork)
        carried = carried_bounds(step, values, bounds, fork.results)
        rule = self.choice.get(step.op.code, BASELINE)
        return {i: _under(rule, result, carried.get(i)) for i, result in fork.results.items()}

    def _recalled(self, step: Step, values: Values) -> Fork | None:
        for fork in self.earlier[len(self.forks) :][:1]:
            if fork.step is step and all(
                np.array_equal(values[index], fork.inputs[index]) for index in step.needs
            ):
                return fork
        return None


def _under(rule: str, result: Result, carried: Array | None) -> Known:
    rule = rule if rule in result.rules else BASELINE
    values = result.under(rule)
    if not isinstance(result, Bounded):
        return Known(values, carried, result)
    # The next kernel takes our value rounded to float32, so that counts too.
    own = result.estimate(rule)
    rounding = np.abs(values - np.clip(own.value, *result.limits))
    bound = own.bound + rounding + (0 if carried is None else carried)
    return Known(values, np.where(np.isfinite(own.value), bound, 0), result)
