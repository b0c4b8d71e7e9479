"""STABLEHLO_COMPOSITE: an operator that a subgraph defines. Only its outputs can be seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from math import prod

import numpy as np

from flatbuf.dtype import Array
from flatbuf.edit import called_graphs
from flatbuf.model import Model
from kernels_ref.bounds.sensitivity import carried_bounds
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.executor import Executor
from kernels_ref.operand import Call, Format, Operand
from kernels_ref.registry import kernel
from kernels_ref.results import Bounded, Estimate, Result
from kernels_ref.rounding import BASELINE
from kernels_ref.step import Step

MAX_COMBINATIONS = 256
"""With more ways to give each kind of operator a rule, only one rule for them all is tried."""

_Choice = Mapping[str, str]
"""A rule for each operator code."""


@dataclass
class _Chain:
    """Every tensor of the subgraph under one choice of rules."""

    values: dict[int, Array]
    bounds: dict[int, Array] = field(default_factory=dict)
    """For the tensors that float arithmetic went into."""
    results: dict[int, Result] = field(default_factory=dict)

    def only(self, kept: Sequence[int]) -> "_Chain":
        bounds = {index: self.bounds[index] for index in kept if index in self.bounds}
        return _Chain({index: self.values[index] for index in kept}, bounds)


@dataclass(eq=False)
class _Decomposition:
    executor: Executor
    inputs: Sequence[Operand]
    _chains: dict[str, _Chain] = field(default_factory=dict)

    @cached_property
    def choices(self) -> Mapping[str, _Choice]:
        """By name: the one rule of all operators, or the rule of each kind, joined by "/"."""
        results = self.chain(BASELINE).results
        offered: dict[str, dict[str, None]] = {}
        for step in self.executor.steps:
            if len(rules := results[step.op.outputs[0]].rules) > 1:
                offered.setdefault(step.op.code, {}).update(dict.fromkeys(rules))
        every = [BASELINE, *(rule for rules in offered.values() for rule in rules)]
        choices = {rule: dict.fromkeys(offered, rule) for rule in every}
        if prod(map(len, offered.values())) <= MAX_COMBINATIONS:
            for mixed in product(*offered.values()):
                if len(set(mixed)) > 1:
                    choices["/".join(mixed)] = dict(zip(offered, mixed, strict=True))
        return choices

    def chain(self, name: str) -> _Chain:
        if name not in self._chains:
            if name == BASELINE:
                self._chains[name] = self._run({})
            else:
                self._chains[name] = self._run(self.choices[name]).only(self.executor.graph.outputs)
        return self._chains[name]

    def estimate(self, index: int, name: str) -> Estimate:
        chain = self.chain(name)
        return Estimate(chain.values[index].astype(np.float64), chain.bounds[index])

    def _run(self, choice: _Choice) -> _Chain:
        given = zip(self.executor.graph.inputs, self.inputs, strict=True)
        known = {**self.executor.constants, **dict(given)}
        chain = _Chain({index: operand.values for index, operand in known.items()})
        for step in self.executor.steps:
            results = self._results(step, chain)
            carried = carried_bounds(step, chain.values, chain.bounds, results)
            for index, result in results.items():
                rule = choice.get(step.op.code, BASELINE)
                rule = rule if rule in result.rules else BASELINE
                chain.results[index], chain.values[index] = result, result.under(rule)
                if isinstance(result, Bounded):
                    # The next kernel takes our value rounded to float32, so that counts too.
                    own = result.estimate(rule)
                    rounding = np.abs(chain.values[index] - np.clip(own.value, *result.limits))
                    bound = own.bound + rounding + carried.get(index, 0)
                    chain.bounds[index] = np.where(np.isfinite(own.value), bound, 0)
                elif index in carried:
                    chain.bounds[index] = carried[index]
        return chain

    def _results(self, step: Step, chain: _Chain) -> Mapping[int, Result]:
        """Most rules agree on most values, so the baseline's results can often serve."""
        baseline = self._chains.get(BASELINE)
        if baseline and all(
            np.array_equal(chain.values[i], baseline.values[i]) for i in step.needs
        ):
            return {index: baseline.results[index] for index in step.op.outputs}
        return step.compute(chain.values)


@dataclass(eq=False)
class _ExactOutput(Result):
    """An output that no float rounding went into. Its ideal value is its last operator's."""

    decomposition: _Decomposition
    index: int

    @property
    def rules(self) -> Sequence[str]:
        return tuple(self.decomposition.choices)

    def under(self, rule: str) -> Array:
        return self.decomposition.chain(rule).values[self.index]

    @property
    def _last(self) -> Result | None:
        return self.decomposition.chain(BASELINE).results.get(self.index)

    @property
    def limits(self) -> tuple[float, float]:
        return self._last.limits if self._last else super().limits

    def ideal(self) -> Array:
        return self._last.ideal() if self._last else super().ideal()


@kernel("STABLEHLO_COMPOSITE")
def composite(call: Call, *inputs: Operand) -> list[Result]:
    decomposition = _Decomposition(call.prepared("executor", lambda: _executor(call)), inputs)

    def result(index: int, output: Format) -> Result:
        if index not in decomposition.chain(BASELINE).bounds:
            return _ExactOutput(decomposition, index)
        estimate = partial(decomposition.estimate, index)
        return Bounded(output, {name: partial(estimate, name) for name in decomposition.choices})

    return list(map(result, decomposition.executor.graph.outputs, call.outputs))


def _executor(call: Call) -> Executor:
    index = call.options["decomposition_subgraph_index"]
    _check_calls(call.model, (index,))
    executor = Executor(call.model, index)
    if executor.variables:
        raise Unsupported("its decomposition keeps state, which no runtime shows")
    return executor


def _check_calls(model: Model, path: tuple[int, ...]) -> None:
    *callers, index = path
    if not 0 <= index < len(model.graphs) or index in callers:
        raise InvalidOperator(f"its decomposition, subgraph {index}, is missing or calls itself")
    for called in {graph for op in model.graphs[index].ops for graph in called_graphs(op)}:
        _check_calls(model, (*path, called))
