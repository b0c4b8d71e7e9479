"""Our own kernels as a runtime: `ref`, `ref:RULE` and profiles."""

import platform

from kernels_ref.executor import Chooser, Executor, Trace
from kernels_ref.step import Values
from workbench import __version__
from workbench.inputs.job import Job
from workbench.runtimes.base import Runtime, RuntimeInfo, Session


class ReferenceRuntime(Runtime):
    def __init__(self, name: str, choose: Chooser | None = None) -> None:
        self.name = name
        self._choose = choose

    def open(self, job: Job) -> Session:
        return _ReferenceSession(job, self._choose)


class _ReferenceSession(Session):
    def __init__(self, job: Job, choose: Chooser | None) -> None:
        self.info = RuntimeInfo(__version__, platform.machine(), delegated=frozenset())
        self._executor = executor_for(job)
        self._choose = choose

    def run(self, inputs: Values, samples: int) -> Trace:
        return self._executor.run(inputs, samples, self._choose)


def executor_for(job: Job) -> Executor:
    return Executor(job.model, job.graph_index, sequence=job.sequence, check_shapes=not job.resized)
