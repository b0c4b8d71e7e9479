"""Joins the reports on a model's blocks into one, in the whole model's numbering."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import NamedTuple

from flatbuf.model import Graph
from workbench.commands.goldens.stored import Origins
from workbench.inputs.blocks import Block
from workbench.judging.rows import role_of
from workbench.reports.report import OperandRow, ProducedRow, Report, Run, Verdict


class Part(NamedTuple):
    block: Block
    origins: Origins
    report: Report


def merged(parts: Sequence[Part], graph: Graph, subgraph: int) -> Report:
    """A runtime that fails on some blocks only has two runs: its results, then its failure."""
    reports = [part.report for part in parts]
    goldens = [report.against for report in reports if report.against]

    def joined(runs: Sequence[Run]) -> Iterator[Run]:
        rows: dict[int, OperandRow] = {}
        for part, run, recorded in zip(parts, runs, goldens, strict=True):
            for row in run.operands if run.status == "ok" else map(_not_run, recorded.operands):
                # A boundary operand is one block's product and another's input.
                if isinstance(row, ProducedRow) or part.origins[row.index] not in rows:
                    index = part.origins[row.index]
                    rows[index] = _renumbered(row, index, graph, subgraph)
        if completed := next((run for run in runs if run.status == "ok"), None):
            yield replace(completed, operands=[rows[index] for index in sorted(rows)])
        failed = [(part, run) for part, run in zip(parts, runs, strict=True) if run.message]
        if failed:
            names, first = ", ".join(f'"{part.block.name}"' for part, _ in failed), failed[0][1]
            yield replace(first, message=f"Blocks that failed: {names}.\n{first.message}")

    by_runtime = zip(*(report.runs for report in reports), strict=True)
    return replace(
        reports[0],
        graph=graph.name,
        passed=all(report.passed for report in reports),
        notes=[*reports[0].notes, "Each block ran alone, on its recorded inputs."],
        warnings=list(dict.fromkeys(text for report in reports for text in report.warnings)),
        runs=[run for runs in by_runtime for run in joined(runs)],
        against=next(joined(goldens)),
        blocks=[part.block for part in parts],
    )


def _not_run(row: OperandRow) -> OperandRow:
    if not isinstance(row, ProducedRow):
        return row
    unseen = replace(row, range=None)
    return ProducedRow(
        **{field.name: getattr(unseen, field.name) for field in fields(OperandRow)},
        op=row.op,
        op_index=row.op_index,
        delegated=None,
        verdict=Verdict.UNCHECKED,
        passed=False,
        reason="the runtime failed on this block",
    )


def _renumbered(row: OperandRow, index: int, graph: Graph, subgraph: int) -> OperandRow:
    role = "constant" if row.role == "constant" else role_of(graph, index)
    row = replace(row, subgraph=subgraph, index=index, key=graph.keys[index], role=role)
    return replace(row, op_index=graph.producers[index]) if isinstance(row, ProducedRow) else row
