"""Finds a mix of schemes that meets a budget of bytes, of accuracy, or of both.

Schemes form ladders, from the narrowest up. Between two rungs, operators move up in the order of
what they gain for each byte that they cost.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from workbench.accuracy.scoring import Score
from workbench.inputs.scenario import Progress
from workbench.quantizing import schemes
from workbench.quantizing.built import Built
from workbench.quantizing.examining import Examiner
from workbench.quantizing.plan import Plan, spelled
from workbench.quantizing.quantizer import Quantizer
from workbench.quantizing.schemes import Scheme, weights_of
from workbench.reports.quantization import Fidelity, Trial
from workbench.support.errors import InputError

_LADDERS = (
    (schemes.INT4, schemes.INT8, schemes.INT16X8),
    (schemes.DYNAMIC4, schemes.DYNAMIC, schemes.FLOAT16),
    (schemes.BLOCKWISE, schemes.DYNAMIC, schemes.FLOAT16),
    (schemes.WEIGHT_ONLY4, schemes.WEIGHT_ONLY, schemes.FLOAT16),
)
_PROBES = {schemes.INT4: schemes.WEIGHT_ONLY4}
"""An effect is that of what the next rung mends: int8 would leave int4's activations alone."""
_LEAST_STEP_BYTES = 64


@dataclass(frozen=True)
class Budget:
    max_size: int | None = None
    max_drop: float | None = None

    def __post_init__(self) -> None:
        if self.max_size is not None and self.max_size < 1:
            raise InputError(f"The largest size must be at least 1 byte, not {self.max_size}.")
        if self.max_drop is not None and not 0 <= self.max_drop <= 100:
            raise InputError(f"The largest drop is 0 to 100 points, not {self.max_drop:g}.")

    def __bool__(self) -> bool:
        return self != Budget()

    def fits(self, size: int) -> bool:
        return self.max_size is None or size <= self.max_size

    def allows(self, fidelity: Fidelity) -> bool:
        return self.max_drop is None or (fidelity.drop or 0) <= self.max_drop


@dataclass(frozen=True, eq=False)
class _Candidate:
    built: Built
    score: Score
    trial: Trial


@dataclass(frozen=True)
class _Step:
    op_index: int
    scheme: Scheme
    cost: int
    """In bytes, estimated."""
    effect: float


def _ladder_for(scheme: Scheme, budget: Budget) -> Sequence[Scheme]:
    """Spare bytes alone are no reason to go past 8 bits: that costs memory and time."""
    ladder = next((ladder for ladder in reversed(_LADDERS) if scheme is ladder[2]), None)
    if not (ladder := ladder or next((each for each in _LADDERS if scheme in each), None)):
        raise InputError(f"A budget needs a scheme that quantizes, and {scheme.name} does not.")
    return ladder if budget.max_drop is not None or scheme is ladder[2] else ladder[:2]


class Search:
    """`overrides` are the user's own, which no mix changes."""

    def __init__(
        self,
        quantizer: Quantizer,
        examiner: Examiner,
        plan: Plan,
        overrides: Sequence[str],
        budget: Budget,
    ) -> None:
        self._quantizer, self._examiner, self._budget = quantizer, examiner, budget
        self._plan, self._overrides = plan, overrides
        ladder = _ladder_for(plan.scheme, budget)
        self._ladder = ladder[1:] if quantizer.pins else ladder  # Pinned weights take 8 bits.
        self._tried: dict[str, _Candidate] = {}
        self._steps: dict[Scheme, list[_Step]] = {}
        self._progress: Progress = lambda done, total: None

    def run(self) -> tuple[Built, Score, list[Trial]]:
        """The best that was found, whether or not it meets the budget, and all that was tried."""
        with self._quantizer.stage("mixes tried") as self._progress:
            self._try(self._ladder[0])
            if self._budget.max_drop is not None:
                self._shrink()
            if self._budget.max_size and not self._is_settled():
                self._fill(self._budget.max_size)
        best = min(self._tried.values(), key=self._demerit)
        trials = [replace(each.trial, is_chosen=each is best) for each in self._tried.values()]
        return best.built, best.score, trials

    def _is_settled(self) -> bool:
        met = (each for each in self._tried.values() if each.trial.meets_budget)
        return self._budget.max_drop is not None and any(map(self._is_accurate, met))

    def _demerit(self, candidate: _Candidate) -> tuple[float, ...]:
        trial, budget = candidate.trial, self._budget
        if not (trial.is_sound and budget.fits(trial.size)):
            return 3 + (not trial.is_sound), trial.size
        if budget.max_drop is None:
            return 0, candidate.score.noise_ratio
        if not trial.meets_budget:
            return 2, trial.fidelity.drop or 0, trial.size
        expected = trial.fidelity.expected_drop or 0
        return (0, trial.size) if self._is_accurate(candidate) else (1, expected, trial.size)

    def _is_accurate(self, candidate: _Candidate) -> bool:
        """A few hundred labels can flatter a mix by points, so its expected drop counts too."""
        fidelity, most = candidate.trial.fidelity, self._budget.max_drop or 0
        return self._passes(candidate) and (fidelity.expected_drop or 0) <= most

    def _passes(self, candidate: _Candidate) -> bool:
        return candidate.trial.is_sound and self._budget.allows(candidate.trial.fidelity)

    def _shrink(self) -> None:
        """Finds the first rung that is accurate enough, and bisects the way up to it."""
        for lower, upper in pairwise(self._ladder):
            if self._is_accurate(floor := self._try(lower)):
                return
            if not self._budget.fits(floor.trial.size):
                return
            if self._is_accurate(self._try(upper)):
                steps = self._steps_between(lower, upper)
                costs = [0, *accumulate(step.cost for step in steps)]
                few, many = 0, len(steps)
                while many - few > 1:
                    # By bytes, since a few layers often hold most of them.
                    half = (costs[few] + costs[many]) / 2
                    middle = min(range(few + 1, many), key=lambda k: abs(costs[k] - half))
                    is_enough = self._is_accurate(self._try(lower, steps[:middle]))
                    few, many = (few, middle) if is_enough else (middle, many)
            if self._passes(self._try(upper)):
                return

    def _fill(self, max_size: int) -> None:
        """Finds the last rung that fits, and spends the bytes that are left."""
        for lower, upper in pairwise(self._ladder):
            if (room := max_size - self._try(lower).trial.size) < 0:
                return
            if self._try(upper).trial.size > max_size:
                taken = []
                for step in self._steps_between(lower, upper):
                    if step.cost <= room:
                        room -= step.cost
                        taken.append(step)
                while taken and self._try(lower, taken).trial.size > max_size:
                    taken.pop()
                return

    def _try(self, scheme: Scheme, steps: Sequence[_Step] = ()) -> _Candidate:
        overrides = [*spelled({step.op_index: step.scheme for step in steps}), *self._overrides]
        if (key := repr((scheme.name, overrides))) not in self._tried:
            plan = self._quantizer.plan(scheme.name, overrides)
            built = self._quantizer.build(
                replace(self._plan, scheme=scheme, overrides=plan.overrides)
            )
            (built, score), size = self._examiner.score(built), len(built.target.content)
            fidelity, is_sound = self._examiner.fidelity(score), not built.problems
            trial = Trial(
                scheme=scheme.name,
                overrides=overrides,
                size=size,
                fidelity=fidelity,
                is_sound=is_sound,
                meets_budget=is_sound and self._budget.fits(size) and self._budget.allows(fidelity),
            )
            self._tried[key] = _Candidate(built, score, trial)
            self._progress(len(self._tried), 0)
        return self._tried[key]

    def _steps_between(self, lower: Scheme, upper: Scheme) -> list[_Step]:
        """For each operator that the rungs treat differently, the best buy first."""
        if lower not in self._steps:
            below, above = (self._schemes(self._try(rung).built) for rung in (lower, upper))
            movers = [index for index in below if below[index] is not above.get(index)]
            steps, plan = [], self._try(lower).built.plan
            with self._quantizer.stage("operators weighed") as progress:
                for done, index in enumerate(movers, 1):
                    steps.append(self._step(plan, index, below[index], above.get(index, upper)))
                    progress(done, len(movers))
            self._steps[lower] = sorted(steps, key=lambda step: -step.effect / step.cost)
        return self._steps[lower]

    def _schemes(self, built: Built) -> dict[int, Scheme]:
        at = self._quantizer.graph_index
        return {each.op_index: each.got for each in built.operators if each.subgraph == at}

    def _step(self, plan: Plan, index: int, lower: Scheme, upper: Scheme) -> _Step:
        """Its effect is the error at the outputs when it alone is quantized."""
        quantizer = self._quantizer
        alone = quantizer.plan("float", spelled({index: _PROBES.get(lower, lower)}))
        probe = quantizer.draft(replace(plan, scheme=alone.scheme, overrides=alone.overrides))
        effect = self._examiner.effect(probe.target)
        graph = quantizer.source.model.graphs[quantizer.graph_index]
        weights = sum(tensor.size for tensor in weights_of(graph, graph.ops[index]))
        cost = weights * ((upper.weights or 32) - (lower.weights or 32)) // 8
        return _Step(index, upper, max(cost, _LEAST_STEP_BYTES), effect)
