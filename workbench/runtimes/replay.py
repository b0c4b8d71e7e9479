"""Tensors that exist already, as a runtime: in memory, in goldens or in a dump."""

from collections.abc import Callable

from kernels_ref.executor import Trace
from kernels_ref.step import Values
from workbench.inputs.job import Job
from workbench.runtimes.base import Runtime, RuntimeInfo, Session

Recording = Callable[[Job, Values, slice], Trace]
"""Given the job, the inputs of some samples and their range, gives what was recorded for them."""


class Replay(Runtime):
    def __init__(
        self, name: str, recording: Recording | Values, info: RuntimeInfo | None = None
    ) -> None:
        self.name, self._info = name, info or RuntimeInfo()
        self._recording = recording if callable(recording) else _in_memory(recording)

    def open(self, job: Job) -> Session:
        return _ReplaySession(job, self._recording, self._info)


def _in_memory(values: Values) -> Recording:
    return lambda job, inputs, samples: Trace({i: x[samples] for i, x in values.items()})


class _ReplaySession(Session):
    def __init__(self, job: Job, recording: Recording, info: RuntimeInfo) -> None:
        self.info = info
        self._job, self._recording, self._done = job, recording, 0

    def run(self, inputs: Values, samples: int) -> Trace:
        start, self._done = self._done, self._done + samples
        return self._recording(self._job, inputs, slice(start, self._done))
