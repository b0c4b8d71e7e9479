"""Takes the samples through the runtimes, the reference and the judges, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise

from kernels_ref.executor import Executor
from kernels_ref.outcome import Outcome
from kernels_ref.step import Step, Values
from workbench.inputs.scenario import Progress
from workbench.inputs.workload import Workload
from workbench.judging.coverage import CoverageTally
from workbench.judging.open_run import OpenRun
from workbench.judging.run_judge import RunJudge, same_values
from workbench.support.machine import usable_cores

_AHEAD_FROM = 10_000_000
"""Elements to be judged. With fewer, a head start saves the runtimes no time."""


def judge_samples(
    workload: Workload, executor: Executor, runs: Sequence[OpenRun], progress: Progress | None
) -> CoverageTally:
    coverage, done = CoverageTally(), 0
    for inputs, samples in _fed(workload, runs):
        if not (judges := [run.judge for run in runs if not run.failure]):
            break
        _judge_batch(executor, judges, coverage, inputs, samples)
        done += samples
        if progress:
            progress(done, workload.samples.count)
    for run in runs:
        run.judge.conclude()
    return coverage


def _fed(workload: Workload, runs: Sequence[OpenRun]) -> Iterator[tuple[Values, int]]:
    """Each batch, once the judges have its traces. The runtimes may be at the next by then."""
    ahead = _head_start_pays(workload)
    for batch, following in pairwise(chain([None], workload.batches_of_one_shape(), [None])):
        for run in runs:
            if batch:
                run.feed(*batch)
            if following and ahead:
                run.start(*following)
        if batch:
            yield batch


def _head_start_pays(workload: Workload) -> bool:
    """All the runtimes then compute at once, which a large model cannot afford."""
    job = workload.job
    elements = workload.samples.count * sum(job.graph.tensors[i].size for i in job.wanted)
    return elements >= _AHEAD_FROM and not job.is_large and usable_cores() > 1


@dataclass
class _Evaluations:
    """One operator's results for one batch, shared by all the runs that gave it the same inputs."""

    step: Step
    samples: int
    known: list[tuple[Values, dict[int, Outcome]]] = field(default_factory=list)

    def of(self, inputs: Values) -> dict[int, Outcome]:
        for known, outcomes in self.known:
            if same_values(self.step.needs, known, inputs):
                return outcomes
        outcomes = self.step.evaluate(inputs, self.samples)
        self.known.append((inputs, outcomes))
        return outcomes


def _judge_batch(
    executor: Executor,
    judges: Sequence[RunJudge],
    coverage: CoverageTally,
    inputs: Values,
    samples: int,
) -> None:
    """The judges follow the reference through the operators, so it holds one operator's sums."""
    reference = executor.begin(inputs, samples)
    for step in executor.steps:
        evaluations = _Evaluations(step, samples)
        if outcomes := executor.advance(step, reference, samples):
            evaluations.known.append((reference.values, outcomes))
            coverage.add(step, reference.values, outcomes)
        for judge in judges:
            judge.judge(step, evaluations.of, reference.values)
    for judge in judges:
        judge.judge_spans(executor, samples)
