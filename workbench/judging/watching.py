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
from workbench.judging.open_run import OpenRun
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
class WorstSample:
    """One sample. Arrays have a sample axis of one."""

    sample: int
    index: Shape
    shape: Shape
    run: OpenRun
    """The run whose inputs to the operator are used."""
    seen: dict[str, Values]
    """Per runtime, the operator's inputs and output."""
    rank: _Rank

    @property
    def values(self) -> Values:
        return self.seen[self.run.name]


@dataclass
class Watched:
    step: Step
    operand: int
    runs: list[OpenRun]
    worst: WorstSample | None = None
    history: list[Values] = field(default_factory=list)
    """While state is carried: the operator's inputs and output in the first run, by sample."""

    def require_worst(self) -> WorstSample:
        if self.worst:
            return self.worst
        for run in self.runs:
            if run.failure:
                raise run.failure
        reason = self.runs[0].judge.ruling(self.operand).reason
        said = f"{self.step} cannot be worked out on {self.runs[0].name}: {reason}"
        if not self.runs[0].judge.trace.values.keys() >= set(self.step.needs):
            said += (
                ".\nShow its inputs too, or look for the wrong operator with `workbench bisect`."
            )
        raise InputError(said)


def watch(
    workload: Workload,
    operand: str,
    runtimes: Sequence[Runtime],
    sample: int | None = None,
    index: Shape | None = None,
) -> Watched:
    job = workload.job
    if sample is not None and not 0 <= sample < workload.samples.count:
        raise InputError(
            f"There is no sample {sample}: they are 0 to {workload.samples.count - 1}."
        )
    with ExitStack() as stack, workload.blamed(), np.errstate(all="ignore"):
        executor = executor_for(job)
        tensor = find_operand(job.graph, operand)
        step = producer_of(executor, tensor)
        watched = Watched(step, tensor, [OpenRun.open(stack, r, job, Gate()) for r in runtimes])
        start = 0
        for inputs, samples in workload.batches():
            for run in watched.runs:
                run.feed(inputs, samples)
            live = [run for run in watched.runs if not run.failure]
            chosen = range(samples) if sample is None else range(sample - start, sample - start + 1)
            for run in live:
                outcome = _judged(run, step, tensor, samples)
                if outcome and 0 <= chosen.start < samples:
                    _keep_worst(watched, live, run, outcome, start, chosen, index)
            if live and executor.carries_state:
                watched.history.append(_of_sample(live[0], (*step.needs, tensor), 0))
            start += samples
    return watched


def producer_of(executor: Executor, tensor: int) -> Step:
    for step in executor.steps:
        if tensor in step.op.outputs:
            return step
    raise InputError(
        f'"{executor.graph.keys[tensor]}" is an input, a constant or state: no operator computes '
        "it. Name an operator's output."
    )


def _judged(run: OpenRun, step: Step, tensor: int, samples: int) -> Outcome | None:
    outcomes: dict[int, Outcome] = {}

    def evaluate(inputs: Values) -> dict[int, Outcome]:
        outcomes.update(step.evaluate(inputs, samples))
        return outcomes

    run.judge.judge(step, evaluate, {})
    return outcomes.get(tensor)


def _keep_worst(
    watched: Watched,
    live: list[OpenRun],
    run: OpenRun,
    outcome: Outcome,
    start: int,
    chosen: range,
    index: Shape | None,
) -> None:
    observed = run.judge.trace.values.get(watched.operand, outcome.baseline)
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
    if watched.worst is None or (index is None and rank > watched.worst.rank):
        wanted = (*watched.step.needs, watched.operand)
        seen = {other.name: _of_sample(other, wanted, k) for other in live}
        watched.worst = WorstSample(start + k, tuple(position), outcome.shape, run, seen, rank)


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


def _of_sample(run: OpenRun, indices: Sequence[int], k: int) -> Values:
    values = run.judge.trace.values
    return {i: values[i][k : k + 1].copy() for i in indices if i in values}
