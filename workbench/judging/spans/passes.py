"""Passes through the hidden part of a graph: under a known arithmetic, or with random roundings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial

import numpy as np

from flatbuf.dtype import Array
from flatbuf.roles import CELLS
from kernels_ref.arithmetic import Arithmetic
from kernels_ref.executor import Executor, Trace
from kernels_ref.outcome import Outcome
from kernels_ref.results import Bounded, differs
from kernels_ref.rounding import BASELINE
from kernels_ref.step import Step, Values
from workbench.judging.deviation import SATURATED, DeviationTally
from workbench.runtimes.profiles.profile import Profile, load_profile, shipped_names
from workbench.runtimes.profiles.runtime import arithmetic_for

Choose = Callable[[Step, Values, Outcome], Arithmetic]

LIKELY_MEMBERS = ("single_floor", "single_zero", "single_up_15bit", "single_up_16bit")
_FLOAT_CELL, _DYNAMIC_CELL = 1e-5, 1 / 64
"""Of its peak, the most noise for a recurrent operator, whose bound compounds with every step."""


class Pass:
    """It has state of its own, so it must see every sample of a sequence."""

    def __init__(self, executor: Executor, steps: Sequence[Step]) -> None:
        self._executor, self._steps = executor.fresh(), steps

    def run(self, shown: Values, samples: int) -> Trace:
        """What the steps give for the shown tensors. Each goes on from the shown value."""
        trace, given = self._executor.begin(shown, samples), Trace()
        for step in self._steps:
            choose = partial(self._choose, trace.values)
            outcomes = self._executor.advance(step, trace, samples, choose)
            for index in step.op.outputs:
                if index in outcomes:
                    trace.values[index] = self._made(
                        step, index, outcomes[index], trace.values[index]
                    )
                if index in shown and index in outcomes:
                    given.values[index], trace.values[index] = trace.values[index], shown[index]
                elif index in shown:
                    given.missing[index] = trace.missing[index]
        return given

    def _choose(self, values: Values, step: Step, outcome: Outcome) -> Arithmetic:
        raise NotImplementedError

    def _made(self, step: Step, index: int, outcome: Outcome, values: Array) -> Array:
        raise NotImplementedError


class KnownPass(Pass):
    """One rule for every operator that has it, or a profile's rule for each."""

    def __init__(
        self, executor: Executor, steps: Sequence[Step], name: str, choose: Choose | None = None
    ) -> None:
        super().__init__(executor, steps)
        self.name, self._chooser = name, choose
        self.offered: dict[str, None] = {}
        """The rules of the operators that it met."""
        self.has_floats = self.has_roundings = self.has_layers = False
        self.untried: dict[int, str] = {}
        self.faults: dict[int, str] = {}
        self.deviations: defaultdict[int, DeviationTally] = defaultdict(DeviationTally)
        self._rule = BASELINE

    def rivals(self) -> Iterator["KnownPass"]:
        """Every other arithmetic that can matter to the operators that this pass has met."""
        another = partial(KnownPass, self._executor, self._steps)
        yield from (another(rule) for rule in self.offered if rule != self.name)
        for name, profile in _profiles() if self.has_roundings else ():
            yield another(f"profile:{name}", partial(arithmetic_for, profile))
        yield from map(another, LIKELY_MEMBERS if self.has_layers else ())

    def _choose(self, values: Values, step: Step, outcome: Outcome) -> Arithmetic:
        if self._chooser:
            chosen = self._chooser(step, values, outcome)
        elif outcome.is_bounded and self.name not in outcome.rules:
            # XNNPACK's `_pixel` and `_bf16` refine a rule, and apply to some layers only.
            chosen = Arithmetic(self.name.rpartition("_")[0])
        else:
            chosen = Arithmetic(self.name)
        self._rule = chosen.rule
        return chosen

    def _made(self, step: Step, index: int, outcome: Outcome, values: Array) -> Array:
        self.offered.update(dict.fromkeys(outcome.rules))
        if outcome.untried:
            self.untried[index] = outcome.untried
        self.has_floats |= outcome.is_bounded
        self.has_roundings |= len(outcome.rules) > 1 and not outcome.is_bounded
        self.has_layers |= "single" in outcome.rules
        for result, part in outcome.parts(values):
            if not result.stays_near:
                self.deviations[index].add(result, part)
        if self._rule in _faults(step) and differs(outcome.baseline, values).any():
            self.faults[index] = self._rule
        elif self.deviations[index].saturates:
            self.faults[index] = SATURATED
        return values


class NoisyPass(Pass):
    """As an unknown but correct engine might compute, only noisier.

    Each operator takes one of its rules at random. An integer then goes to either neighbour of its
    ideal value, the nearer one more often, and a float to anywhere inside its bound.
    """

    def __init__(
        self, executor: Executor, steps: Sequence[Step], seed: int, last: Iterable[int]
    ) -> None:
        """The tensors in `last` go a whole step up or down: nothing after them averages out."""
        super().__init__(executor, steps)
        self._random, self._last = np.random.default_rng(seed), frozenset(last)
        self._lean = 1 if seed % 2 else -1
        self._rules: dict[int, str] = {}

    def _choose(self, values: Values, step: Step, outcome: Outcome) -> Arithmetic:
        if step.index not in self._rules:
            sound = [rule for rule in outcome.rules if rule not in _faults(step)]
            self._rules[step.index] = sound[self._random.integers(len(sound))]
        return Arithmetic(self._rules[step.index])

    def _made(self, step: Step, index: int, outcome: Outcome, values: Array) -> Array:
        if outcome.is_bounded:
            noise = self._float_noise(step, outcome, values)
        elif not step.graph.tensors[index].is_quantized:
            return values
        elif index in self._last:
            noise = np.asarray(self._lean)
        else:
            ideal = np.nan_to_num(np.clip(outcome.ideal(), *outcome.limits))
            noise = np.floor(ideal - np.rint(ideal) + self._random.random(ideal.shape, np.float32))
        moved = np.clip(values.astype(np.float64) + noise, *outcome.limits)
        if values.dtype.kind in "iu":
            moved = np.clip(moved, *step.graph.tensors[index].dtype.limits)
        return np.asarray(moved).astype(values.dtype)

    def _float_noise(self, step: Step, outcome: Outcome, values: Array) -> Array:
        bounds = [
            np.broadcast_to(result.estimate(self._rules[step.index]).bound, part.shape)
            for result, part in outcome.parts(values)
            if isinstance(result, Bounded)
        ]
        bound = np.nan_to_num(np.reshape(bounds, values.shape), posinf=0)
        if step.op.code in CELLS:
            share = _DYNAMIC_CELL if "symmetric" in outcome.rules else _FLOAT_CELL
            bound = np.minimum(bound, share * np.abs(np.nan_to_num(values)).max(initial=0))
        # Less than the last bit would be rounded away again.
        bound = np.where(bound > 0, np.fmax(bound, np.spacing(np.abs(values))), 0)
        return np.asarray(bound * self._random.uniform(-1, 1, values.shape))


def _faults(step: Step) -> set[str]:
    return {name for name, rule in step.kernel.rules.items() if rule.fault}


@cache
def _profiles() -> list[tuple[str, Profile]]:
    return [(name, load_profile(name)) for name in shipped_names()]
