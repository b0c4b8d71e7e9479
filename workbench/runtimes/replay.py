"""Tensors that are already in memory, as a runtime."""

from kernels_ref.executor import Trace
from kernels_ref.step import Values
from workbench.inputs.job import Job
from workbench.runtimes.base import Runtime, RuntimeInfo, Session


class Replay(Runtime):
    def __init__(self, name: str, values: Values) -> None:
        self.name = name
        self._values = values

    def open(self, job: Job) -> Session:
        return _ReplaySession(self._values)


class _ReplaySession(Session):
    def __init__(self, values: Values) -> None:
        self.info = RuntimeInfo()
        self._values = values
        self._done = 0

    def run(self, inputs: Values, samples: int) -> Trace:
        start, self._done = self._done, self._done + samples
        return Trace({index: values[start : self._done] for index, values in self._values.items()})
