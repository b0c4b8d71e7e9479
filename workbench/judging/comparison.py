"""The main job: stream samples through runtimes and the reference, and judge every operand."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from flatbuf.errors import did_you_mean
from workbench.inputs.job import Job
from workbench.inputs.scenario import Progress
from workbench.inputs.workload import Workload
from workbench.judging.batches import judge_samples
from workbench.judging.causes.known import with_known_faults
from workbench.judging.cautions import cautions, with_coverage
from workbench.judging.gate import Gate
from workbench.judging.interiors.judging import with_interiors
from workbench.judging.open_run import OpenRun
from workbench.judging.refusals import without_refusers
from workbench.judging.rows import RowWriter
from workbench.judging.run_judge import RunJudge
from workbench.judging.second_opinion import second_opinion
from workbench.reports.report import ModelInfo, Report, Run
from workbench.runtimes.base import Runtime
from workbench.runtimes.dump import DumpRuntime, meant_by
from workbench.runtimes.failures import ModelFailure
from workbench.runtimes.reference import executor_for
from workbench.support.errors import RuntimeFailure


@dataclass(frozen=True)
class Comparison:
    report: Report
    failures: Mapping[str, RuntimeFailure]
    """What each failed runtime raised, by its name."""

    def without_refusers(self) -> Report:
        return without_refusers(self.report, self.failures)

    def model_failure(self) -> ModelFailure | None:
        """How a runtime refused this model or died on it. Any other failure is raised."""
        for failure in self.failures.values():
            if not isinstance(failure, ModelFailure):
                raise failure
            return failure
        return None


def compare(
    workload: Workload,
    runtimes: Sequence[Runtime],
    gate: Gate | None = None,
    *,
    against: Runtime | None = None,
    progress: Progress | None = None,
    are_default: bool = False,
) -> Report:
    """`are_default` says that the user named no runtime, so that one may refuse the model."""
    comparison = run_comparison(workload, runtimes, gate, against=against, progress=progress)
    return comparison.without_refusers() if are_default else comparison.report


def run_comparison(
    workload: Workload,
    runtimes: Sequence[Runtime],
    gate: Gate | None = None,
    *,
    against: Runtime | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """A runtime that fails is reported as such, and the others go on."""
    workload = meant_by(against, runtimes, workload)
    job, gate = workload.job, gate or Gate()
    with ExitStack() as stack, workload.blamed(), np.errstate(all="ignore"):
        first = [OpenRun.open(stack, against, job, gate)] if against else []
        baseline = first[0].judge if first else None
        runs = first + [OpenRun.open(stack, runtime, job, gate, baseline) for runtime in runtimes]
        # By default, rows that broadcast are copied to a buffer first. `errstate` undoes this.
        np.setbufsize(512)
        executor = executor_for(job)
        coverage = judge_samples(workload, executor, runs, progress)
        report = _report(workload, runs, RowWriter(executor, job.graph_index, gate), gate, baseline)
        if not workload.samples.are_placeholders:
            report = with_coverage(report, coverage.result())
        if any(isinstance(runtime, DumpRuntime) for runtime in (*runtimes, against)):
            from workbench.judging.app_faults.findings import with_app_faults

            report = with_app_faults(report, workload, [*runtimes, against], compare)
    if against is None:
        report = with_interiors(report, workload, runtimes, gate, compare)
    failures = {run.name: run.failure for run in runs if run.failure}
    refusals = [run.failure for run in runs[len(first) :] if run.failure]
    if len(refusals) == len(runtimes) and (opinion := second_opinion(workload, refusals[0])):
        report = replace(report, warnings=[*report.warnings, opinion])
    return Comparison(report, failures)


def _report(
    workload: Workload,
    opened: list[OpenRun],
    writer: RowWriter,
    gate: Gate,
    against: RunJudge | None,
) -> Report:
    runs = [with_known_faults(_run(run, writer), workload.job) for run in opened]
    baseline = runs.pop(0) if against else None
    samples, target = workload.samples, workload.target
    varying = {run.name: run.judge.varying_outputs for run in opened}
    warnings = [
        *workload.warnings,
        *_idle_tolerances(workload.job, gate),
        *(text for run in opened for text in run.info.warnings),
        *cautions(runs, varying, samples.count),
    ]
    return Report(
        passed=all(run.passed for run in runs) and not any(run.failure for run in opened),
        require=gate.require,
        tolerances=list(gate.tolerances),
        allow_unchecked=gate.allow_unchecked,
        allowed_faults=list(gate.allow_faults),
        samples=samples.count,
        seed=samples.seed,
        model=ModelInfo(target.name, target.sha256),
        graph=workload.job.graph.name,
        arguments=list(workload.arguments),
        notes=[*target.notes, *samples.notes],
        warnings=list(dict.fromkeys(warnings)),
        runs=runs,
        against=baseline,
        blocks=list(workload.blocks),
    )


def _run(run: OpenRun, writer: RowWriter) -> Run:
    if run.failure:
        return Run(runtime=run.name, status="failed", message=str(run.failure))
    return Run(
        runtime=run.name,
        status="ok",
        version=run.info.version,
        machine=run.info.machine,
        details=dict(run.info.details),
        operands=writer.rows(run.judge, run.info.delegated),
    )


def _idle_tolerances(job: Job, gate: Gate) -> list[str]:
    known = {*job.graph.keys, *(op.code for op in job.graph.ops)}
    return [
        f'A tolerance names "{subject}", which this model lacks. {did_you_mean(subject, known)}'
        for subject in gate.subjects
        if subject not in known
    ]
