"""Runs one fuzz case on a runtime, and sorts the result."""

from dataclasses import dataclass, field

from workbench.inputs.workload import Workload
from workbench.judging.comparison import run_comparison
from workbench.linting.run import known_faults
from workbench.reports import wording
from workbench.reports.report import ProducedRow, Verdict
from workbench.runtimes.base import Runtime
from workbench.runtimes.failures import Refusal
from workbench.synthetic.case import Case, draw_case

RESULTS = (*Verdict, "refused", "crashed")


@dataclass(frozen=True)
class CaseId:
    """All that it takes to draw a case again."""

    generator: str
    seed: int
    number: int

    def __str__(self) -> str:
        return f"{self.generator}-{self.seed}-{self.number}"

    def draw(self) -> Case:
        return draw_case(self.generator, self.seed, self.number)

    def workload(self) -> Workload:
        return self.draw().workload(str(self))


@dataclass(frozen=True)
class Trial:
    case: CaseId
    result: str
    """One of `RESULTS`."""
    detail: str = ""
    operand: str = ""
    """The first operand with the case's result, if that fails the gate and is no span's end."""
    faults: list[str] = field(default_factory=list)
    """The lint rules for known faults that an `unexplained` case triggers."""


def try_case(case: CaseId, runtime: Runtime) -> Trial:
    """Raises `RuntimeFailure` only if the runtime itself is missing or out of reach."""
    workload = case.workload()
    comparison = run_comparison(workload, [runtime])
    if failure := comparison.model_failure():
        return Trial(case, "refused" if isinstance(failure, Refusal) else "crashed", str(failure))
    (run,) = comparison.report.runs
    failing = [row for row in run.judged if not row.passed]
    rows = [row for row in failing if row.verdict is run.verdict] or failing
    if not rows:
        return Trial(case, run.verdict)
    faults = {row.key: _known_faults(workload, row) for row in rows}
    # Of several operands, one that no known fault accounts for matters most.
    row = min(rows, key=lambda row: bool(faults[row.key]))
    detail = f"{row.op} {row.dtype}: {wording.finding(row)}"
    return Trial(case, run.verdict, detail, "" if row.span else row.key, faults[row.key])


def _known_faults(workload: Workload, row: ProducedRow) -> list[str]:
    if row.verdict is not Verdict.UNEXPLAINED:
        return []
    seen = workload.samples.read(0, workload.samples.count)
    return known_faults(workload.job.model, row.op_index, seen)
