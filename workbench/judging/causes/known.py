"""Says, beside an unexplained operator, which known faults its model meets the condition of."""

from dataclasses import replace

from flatbuf.wording import quoted
from workbench.inputs.job import Job
from workbench.reports.report import OperandRow, ProducedRow, Run, Verdict

_MOST_SHOWN = 2


def with_known_faults(run: Run, job: Job) -> Run:
    return replace(run, operands=[_annotated(row, run, job) for row in run.operands])


def _annotated(row: OperandRow, run: Run, job: Job) -> OperandRow:
    if not isinstance(row, ProducedRow) or row.verdict is not Verdict.UNEXPLAINED or row.span:
        return row
    from workbench.linting.devices import faults_on

    found = faults_on(job.model, job.graph_index, row.op_index, run.runtime, run.version)
    said = [row.reason] if row.reason else []
    for finding in found[:_MOST_SHOWN]:
        subject = quoted(finding.operand, 32) if finding.operand else "the model"
        what = f"{subject} {finding.message.rstrip('.')}"
        said.append(f"a known fault may explain it (lint's {finding.rule}): {what}")
    return replace(row, reason="; ".join(said) or None)
