"""Watches one operator on several runtimes, and keeps the sample that shows it at its worst."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from flatbuf.dtype import Array, Shape
from kernels_ref.executor import Executor
from kernels_ref.outcome import Outcome
from kernels_ref.step import Step, Values
from workbench.inputs.workload import Workload, find_operand
from workbench.judging.differences import distances
from workbench.judging.gate import Gate
from workbench.judging.lane import Lane
from workbench.runtimes.base import Runtime
from workbench.runtimes.reference import executor_for
from workbench.support.errors import InputError


@dataclass(frozen=True, order=True)
class _Rank:
    """Worse sorts later."""

    fits_no_rule: bool
    difference: float
    error: float


@dataclass
class Moment:
    """One sample. Arrays have a sample axis of one."""

    sample: int
    index: Shape
    shape: Shape
    lane: Lane
    """The run whose inputs to the operator are used."""
    seen: dict[str, Values]
    """Per runtime, the operator's inputs and output."""
    rank: _Rank

    @property
    def values(self) -> Values:
        return self.seen[self.lane.name]


@dataclass
class Testimony:
    step: Step
    operand: int
    lanes: list[Lane]
    moment: Moment | None = None
    history: list[Values] = field(default_factory=list)
    """While state is carried: the operator's inputs and output in the first run, by sample."""

    def require_moment(self) -> Moment:
        if self.moment:
            return self.moment
        for lane in self.lanes:
            if lane.failure:
                raise lane.failure
        reason = self.lanes[0].judge.ruling(self.operand).reason
        raise InputError(f"{self.step} cannot be worked out on {self.lanes[0].name}: {reason}")


def watch(
    workload: Workload,
    operand: str,
    runtimes: Sequence[Runtime],
    sample: int | None = None,
    index: Shape | None = None,
) -> Testimony:
    job = workload.job
    if sample is not None and not 0 <= sample < workload.samples.count:
        raise InputError(
            f"There is no sample {sample}: they are 0 to {workload.samples.count - 1}."
        )
    with ExitStack() as stack, workload.blamed(), np.errstate(all="ignore"):
        executor = executor_for(job)
        tensor = find_operand(job.graph, operand)
        step = producer_of(executor, tensor)
        testimony = Testimony(step, tensor, [Lane.open(stack, r, job, Gate()) for r in runtimes])
        start = 0
        for inputs, samples in workload.batches():
            for lane in testimony.lanes:
                lane.feed(inputs, samples)
            live = [lane for lane in testimony.lanes if not lane.failure]
            chosen = range(samples) if sample is None else range(sample - start, sample - start + 1)
            for lane in live:
                outcome = _judged(lane, step, tensor, samples)
                if outcome and 0 <= chosen.start < samples:
                    _keep_worst(testimony, live, lane, outcome, start, chosen, index)
            if live and executor.carries_state:
                testimony.history.append(_of_sample(live[0], (*step.needs, tensor), 0))
            start += samples
    return testimony


def producer_of(executor: Executor, tensor: int) -> Step:
    for step in executor.steps:
        if tensor in step.op.outputs:
            return step
    raise InputError(
        f'"{executor.graph.keys[tensor]}" is an input, a constant or state: no operator computes '
        "it. Name an operator's output."
    )


def _judged(lane: Lane, step: Step, tensor: int, samples: int) -> Outcome | None:
    outcomes: dict[int, Outcome] = {}

    def evaluate(inputs: Values) -> dict[int, Outcome]:
        outcomes.update(step.evaluate(inputs, samples))
        return outcomes

    lane.judge.judge(step, evaluate, {})
    return outcomes.get(tensor)


def _keep_worst(
    testimony: Testimony,
    live: list[Lane],
    lane: Lane,
    outcome: Outcome,
    start: int,
    chosen: range,
    index: Shape | None,
) -> None:
    observed = lane.judge.trace.values.get(testimony.operand, outcome.baseline)
    if observed.shape != outcome.baseline.shape:
        observed = outcome.baseline
    if not observed.size or observed.dtype.kind not in "iufb":
        raise InputError("This operand holds no numbers, so there is nothing to work out.")
    candidates = np.zeros(observed.shape, bool)
    where = () if index is None else _checked(index, outcome.shape)
    for k in chosen:
        candidates[(k, *where)] = True
    rank, (k, *position) = _worst(outcome, observed, candidates)
    # For a chosen element, the first run that can show it gives the inputs.
    if testimony.moment is None or (index is None and rank > testimony.moment.rank):
        wanted = (*testimony.step.needs, testimony.operand)
        seen = {other.name: _of_sample(other, wanted, k) for other in live}
        testimony.moment = Moment(start + k, tuple(position), outcome.shape, lane, seen, rank)


def _worst(outcome: Outcome, observed: Array, candidates: Array) -> tuple[_Rank, list[int]]:
    """First what fits no rule, then the largest difference, then the largest error."""
    misses = np.zeros(observed.size, np.uint8)
    for rule in outcome.rules:
        misses[outcome.mismatches(rule, observed)] += 1
    ideal, (low, high) = outcome.ideal(), outcome.limits
    keys = (
        misses.reshape(observed.shape) == len(outcome.rules),
        distances(outcome.baseline, observed),
        np.where((ideal >= low) & (ideal <= high), np.nan_to_num(np.abs(observed - ideal)), -1),
    )
    for key in keys:
        candidates = candidates & (key == key[candidates].max())
    at = np.unravel_index(candidates.argmax(), candidates.shape)
    return _Rank(*(key[at].item() for key in keys)), [int(i) for i in at]


def _checked(index: Shape, shape: Shape) -> Shape:
    if len(index) != len(shape) or not all(0 <= i < n for i, n in zip(index, shape, strict=True)):
        raise InputError(
            f"The index {list(index)} lies outside the operand's shape {list(shape)}. "
            "Give one number for each dimension, and none for the sample."
        )
    return index


def _of_sample(lane: Lane, indices: Sequence[int], k: int) -> Values:
    values = lane.judge.trace.values
    return {i: values[i][k : k + 1].copy() for i in indices if i in values}
