"""Joins the reports on a model's blocks into one, in the whole model's numbering."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from flatbuf.model import Graph
from workbench.compare.rows import role_of
from workbench.report import OperandRow, ProducedRow, Report, Run

Origins = Mapping[int, int]
"""From a tensor's index in a block to its index in the whole graph."""


def merged(parts: Sequence[tuple[Report, Origins]], graph: Graph, subgraph: int) -> Report:
    reports, origins = [part[0] for part in parts], [part[1] for part in parts]

    def joined(runs: Sequence[Run]) -> Run:
        rows: dict[int, OperandRow] = {}
        for run, origin in zip(runs, origins, strict=True):
            if run.status == "failed":
                return run
            for row in run.operands:
                # A boundary operand is one block's product and another's input.
                if isinstance(row, ProducedRow) or origin[row.index] not in rows:
                    rows[origin[row.index]] = _renumbered(row, origin[row.index], graph, subgraph)
        return replace(runs[0], operands=[rows[index] for index in sorted(rows)])

    return replace(
        reports[0],
        passed=all(report.passed for report in reports),
        notes=[*reports[0].notes, "Each block ran alone, on its recorded inputs."],
        warnings=list(dict.fromkeys(text for report in reports for text in report.warnings)),
        runs=[joined(runs) for runs in zip(*(report.runs for report in reports), strict=True)],
        against=joined([report.against for report in reports if report.against]),
    )


def _renumbered(row: OperandRow, index: int, graph: Graph, subgraph: int) -> OperandRow:
    role = "constant" if row.role == "constant" else role_of(graph, index)
    row = replace(row, subgraph=subgraph, index=index, key=graph.keys[index], role=role)
    return replace(row, op_index=graph.producers[index]) if isinstance(row, ProducedRow) else row
