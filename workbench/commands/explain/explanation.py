"""One element's working, beside what each runtime returned for it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from flatbuf.dtype import Shape
from kernels_ref.families import family_of
from workbench.commands.explain.working import Number, Working, number, work
from workbench.inputs.scenario import DEFAULT_SAMPLES, DEFAULT_TIMEOUT, Scenario
from workbench.inputs.targets import TargetLike
from workbench.inputs.workload import prepare
from workbench.judging.open_run import OpenRun
from workbench.judging.run_judge import same_values
from workbench.judging.watching import Watched, WorstSample, watch
from workbench.runtimes.catalog import open_runtime


@dataclass(frozen=True, kw_only=True)
class Returned:
    runtime: str
    status: str
    message: str | None = None
    value: Number | None = None
    same_inputs: bool = True
    """Whether this run gave the operator the inputs that the working starts from."""
    verdict: str | None = None
    """On the whole operand over all samples, as `diff` gives it; so are the rest."""
    rules: list[str] = field(default_factory=list)
    cause: str | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Explanation(Working):
    schema: int = 1
    operand: str
    op: str
    op_index: int
    sample: int
    index: list[int]
    inputs_from: str
    runs: list[Returned]
    warnings: list[str]


def explain(
    target: TargetLike,
    operand: str,
    runtimes: Sequence[str],
    scenario: Scenario,
    *,
    sample: int | None = None,
    index: Shape | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Explanation:
    """Without `index`, it takes the worst element on any of the runtimes."""
    if index is not None:
        sample = sample or 0
    if sample and scenario.samples is None and not scenario.inputs:
        scenario = replace(scenario, samples=max(DEFAULT_SAMPLES, sample + 1))
    with ExitStack() as stack:
        opened = [stack.enter_context(open_runtime(name, timeout=timeout)) for name in runtimes]
        workload = prepare(target, scenario, opened)
        watched = source = watch(workload, operand, opened, sample, index)
        if all(run.failure for run in watched.runs):
            source = watch(workload, operand, [open_runtime("ref")], sample, index)
    worst, step = source.require_worst(), watched.step
    doubts = (text for run in watched.runs for text in run.info.warnings)
    runs = [_returned(run, watched, worst) for run in watched.runs]
    learnt = [rule for run in runs for rule in run.rules[:1] if family_of(rule)]
    return Explanation(
        **vars(work(step, worst.values, watched.operand, worst.index, learnt)),
        operand=step.graph.keys[watched.operand],
        op=step.op.code,
        op_index=step.index,
        sample=worst.sample,
        index=list(worst.index),
        inputs_from=worst.run.name,
        runs=runs,
        warnings=list(dict.fromkeys([*workload.warnings, *doubts])),
    )


def _returned(run: OpenRun, watched: Watched, worst: WorstSample) -> Returned:
    if run.failure:
        return Returned(runtime=run.name, status="failed", message=str(run.failure))
    seen, ruling = worst.seen[run.name], run.judge.ruling(watched.operand)
    values = seen.get(watched.operand)
    return Returned(
        runtime=run.name,
        status="ok",
        value=number(values[0, *worst.index])
        if values is not None and values.shape[1:] == worst.shape
        else None,
        same_inputs=same_values(watched.step.needs, seen, worst.values),
        verdict=ruling.verdict,
        rules=[fit.name for fit in ruling.fits],
        cause=ruling.cause,
        reason=ruling.reason,
    )
