"""One runtime's part in a comparison. If it fails, that is kept, and the others go on."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

from kernels_ref.executor import Trace
from kernels_ref.step import Values
from workbench.inputs.job import Job
from workbench.judging.gate import Gate
from workbench.judging.paired_judge import PairedJudge
from workbench.judging.run_judge import RunJudge
from workbench.runtimes.base import Runtime, RuntimeInfo, Session
from workbench.support.errors import RuntimeFailure


@dataclass
class OpenRun:
    judge: RunJudge
    session: Session | None = None
    failure: RuntimeFailure | None = None

    @classmethod
    def open(
        cls,
        stack: ExitStack,
        runtime: Runtime,
        job: Job,
        gate: Gate,
        against: RunJudge | None = None,
    ) -> Self:
        name = runtime.name
        run = cls(PairedJudge(name, job, gate, against) if against else RunJudge(name, job, gate))
        try:
            run.session = stack.enter_context(runtime.open(job))
        except RuntimeFailure as failure:
            run.failure = failure
        return run

    @property
    def name(self) -> str:
        return self.judge.name

    @property
    def info(self) -> RuntimeInfo:
        return self.session.info if self.session else RuntimeInfo()

    def start(self, inputs: Values, samples: int) -> None:
        if self.session and not self.failure:
            self.session.start(inputs, samples)

    def feed(self, inputs: Values, samples: int) -> None:
        if not self.session or self.failure:
            self.judge.abandon()
            return
        self.judge.trace = Trace()  # The last batch's memory then serves this one.
        try:
            trace = self.session.run(inputs, samples)
        except RuntimeFailure as failure:
            self.failure = failure
            self.judge.abandon()
        else:
            self.judge.begin(trace, inputs)
