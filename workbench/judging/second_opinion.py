"""What the reference kernels make of a model that a runtime refused or reshaped."""

from dataclasses import replace

from kernels_ref.errors import InvalidOperator
from workbench.inputs.job import Job
from workbench.inputs.workload import Workload
from workbench.judging.refusals import way_out
from workbench.runtimes.failures import Crash, Refusal
from workbench.runtimes.reference import executor_for
from workbench.support.errors import RuntimeFailure


def check_declared_shapes(workload: Workload) -> None:
    """Raises an error that names the operator, if one cannot give the shape that is declared."""
    _run(workload, workload.job)


def second_opinion(workload: Workload, failure: RuntimeFailure) -> str | None:
    """What would run the model, or else what is wrong with it, since runtimes seldom say where.

    A wrong declared shape is raised, as it is when the runtime does not mind it.
    """
    if not isinstance(failure, Refusal | Crash):
        return None
    if isinstance(failure, Refusal) and (advice := way_out(workload.job, str(failure))):
        return advice
    with workload.blamed():
        try:
            _run(workload, replace(workload.job, resized=True))
        except InvalidOperator as objection:
            return f"The reference kernels cannot run it either: {objection}"
        check_declared_shapes(workload)
    return None


def _run(workload: Workload, job: Job) -> None:
    executor_for(job).run(workload.samples.read(0, 1), 1)
