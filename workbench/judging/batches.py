"""Takes the samples through the runtimes, the reference and the judges, on two cores if it pays."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial

from kernels_ref.executor import Executor, Trace
from kernels_ref.outcome import Outcome
from kernels_ref.step import Step, Values
from workbench.inputs.scenario import Progress
from workbench.inputs.workload import Workload
from workbench.judging.coverage import CoverageTally
from workbench.judging.open_run import OpenRun
from workbench.judging.run_judge import RunJudge, same_values
from workbench.support.machine import usable_cores

_OVERLAP_FROM = 10_000_000
"""Elements to be judged. With fewer, threads save no time."""
_LEAD = 4
"""How many operators the reference may be ahead of the judges, since it holds their sums."""


def judge_samples(
    workload: Workload, executor: Executor, runs: Sequence[OpenRun], progress: Progress | None
) -> CoverageTally:
    done = 0
    with closing(_Pipeline(executor, overlaps=_overlap_pays(workload))) as pipeline:
        for inputs, samples in workload.batches_of_one_shape():
            traces = [run.fetch(inputs, samples) for run in runs]
            pipeline.finish()
            for run in runs:
                run.hand_over(traces.pop(0), inputs)
            if not (judges := [run.judge for run in runs if not run.failure]):
                break
            pipeline.start(judges, inputs, samples)
            done += samples
            if progress:
                progress(done, workload.samples.count)
        pipeline.finish()
    for run in runs:
        run.judge.conclude()
    return pipeline.coverage


def _overlap_pays(workload: Workload) -> bool:
    """It holds two batches at once, and two layers' weights, which a large model cannot afford."""
    job = workload.job
    elements = workload.samples.count * sum(job.graph.tensors[i].size for i in job.wanted)
    return elements >= _OVERLAP_FROM and not job.is_large and usable_cores() > 1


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


class _Stage:
    """Does its work in order: on a thread of its own if it `overlaps`, and otherwise at once."""

    def __init__(self, *, overlaps: bool) -> None:
        self._thread = ThreadPoolExecutor(1, "judging") if overlaps else None
        self._pending: deque[Future[None]] = deque()

    def do(self, work: Callable[[], None]) -> None:
        if self._thread:  # NumPy's settings are in the context.
            self._pending.append(self._thread.submit(copy_context().run, work))
        else:
            work()

    def wait(self, leave: int = 0) -> None:
        while len(self._pending) > leave:
            self._pending.popleft().result()

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown(cancel_futures=True)


class _Pipeline:
    """The judges follow the reference through the operators, while the runtimes run the next batch.

    Every judge sees the same operators and batches in the same order, with threads or without.
    """

    def __init__(self, executor: Executor, *, overlaps: bool) -> None:
        self.coverage = CoverageTally()
        self._executor, self._overlaps = executor, overlaps
        self._reference, self._judging = _Stage(overlaps=overlaps), _Stage(overlaps=overlaps)
        self._judges: Sequence[RunJudge] = ()
        self._samples = 0

    def start(self, judges: Sequence[RunJudge], inputs: Values, samples: int) -> None:
        self._judges, self._samples = judges, samples
        self._reference.do(partial(self._advance, inputs))
        if not self._overlaps:
            self.finish()

    def finish(self) -> None:
        self._reference.wait()
        self._judging.wait()
        for judge in self._judges:
            judge.judge_spans(self._executor, self._samples)
        for judge in self._judges:
            judge.trace = Trace()  # Its memory then serves the next batch.
        self._judges = ()

    def close(self) -> None:
        self._judging.close()  # The reference then stops at its next operator.
        self._reference.close()

    def _advance(self, inputs: Values) -> None:
        trace = self._executor.begin(inputs, self._samples)
        for step in self._executor.steps:
            outcomes = self._executor.advance(step, trace, self._samples)
            # Set aside, since a later operator may assign to a variable that this one reads.
            near = (*step.needs, *step.op.outputs)
            reference = {index: trace.values[index] for index in near if index in trace.values}
            evaluations = _Evaluations(step, self._samples)
            if outcomes:
                evaluations.known.append((reference, outcomes))
                self.coverage.add(step, reference, outcomes)
            self._judging.do(partial(self._judge, evaluations, reference))
            self._judging.wait(leave=_LEAD)

    def _judge(self, evaluations: _Evaluations, reference: Values) -> None:
        for judge in self._judges:
            judge.judge(evaluations.step, evaluations.of, reference)
