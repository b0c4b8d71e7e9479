"""The runtimes that one process keeps open from task to task, since starting one takes seconds."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

from workbench.inputs.job import Job
from workbench.inputs.workload import Workload
from workbench.judging.comparison import run_comparison
from workbench.judging.gate import Gate
from workbench.reports.report import Report
from workbench.runtimes.base import Runtime, RuntimeInfo, Session
from workbench.runtimes.catalog import open_runtime
from workbench.support.errors import RuntimeFailure

# Without a limit, a board that is switched off would cost a time-out for every target.
_ATTEMPTS = 3


class RuntimeCache:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._stack = ExitStack()
        self._runtimes: dict[str, Runtime] = {}
        self._infos: dict[str, RuntimeInfo] = {}
        self._absences: Counter[str] = Counter()

    def runtime(self, name: str) -> Runtime:
        if name not in self._runtimes:
            opened = open_runtime(name, timeout=self._timeout)
            self._runtimes[name] = self._stack.enter_context(opened)
        return self._runtimes[name]

    def compare(
        self, workload: Workload, names: Sequence[str], gate: Gate, *, are_default: bool = False
    ) -> Report:
        """A runtime that is missing or out of reach several times in a row is not asked again."""
        comparison = run_comparison(workload, [self.runtime(name) for name in names], gate)
        for name in names:
            is_absent = type(comparison.failures.get(name)) is RuntimeFailure
            self._absences[name] = self._absences[name] + 1 if is_absent else 0
            if self._absences[name] == _ATTEMPTS:
                self._runtimes[name] = _Absent(name, str(comparison.failures[name]))
        return comparison.without_refusers() if are_default else comparison.report

    def info(self, name: str, workload: Workload) -> RuntimeInfo | None:
        """A runtime tells its version by running: the first workload lends it one sample."""
        if name not in self._infos:
            try:
                with self.runtime(name).open(workload.job) as session:
                    session.run(workload.samples.read(0, 1), 1)
            except RuntimeFailure:
                return None
            self._infos[name] = session.info
        return self._infos[name]

    def close(self) -> None:
        self._stack.close()


class _Absent(Runtime):
    def __init__(self, name: str, message: str) -> None:
        self.name, self._message = name, message

    def open(self, job: Job) -> Session:
        raise RuntimeFailure(self._message)
