"""Node data for Model Explorer: each operator's introduced mismatches, coloured by its verdict."""

import json
from collections import defaultdict
from collections.abc import Sequence

from workbench.reports.report import ProducedRow, Report, Verdict
from workbench.reports.rollup import worst_verdict

_COLOURS = {
    Verdict.EXACT: "#c9ead3",
    Verdict.EXPLAINED: "#c5dcfb",
    Verdict.WITHIN: "#ddd2f7",
    Verdict.UNCHECKED: "#fbe3a6",
    Verdict.UNEXPLAINED: "#f8aaa4",
}


def render(report: Report) -> str:
    rows: defaultdict[int, list[ProducedRow]] = defaultdict(list)
    for run in report.runs:
        for row in run.produced:
            rows[row.op_index].append(row)
    results = {_key(rows[op_index]): _node(rows[op_index]) for op_index in sorted(rows)}
    # The MLIR adapter may rename the first subgraph, and both adapters do if it has no name.
    is_first = not any(row.subgraph for outputs in rows.values() for row in outputs)
    graphs = filter(None, [report.graph, *["main"] * is_first])
    return json.dumps({graph: {"results": results} for graph in graphs}, indent=1) + "\n"


def _key(rows: Sequence[ProducedRow]) -> str:
    """Both adapters find a node by its output's name. Only the Flatbuffer one goes by index."""
    return next((row.name for row in rows if row.name == row.key), str(rows[0].op_index))


def _node(rows: Sequence[ProducedRow]) -> dict[str, int | str]:
    """The worst over the operator's outputs and the runtimes. Without a count, its verdict."""
    verdict = worst_verdict(rows)
    counts = (row.introduced.mismatches for row in rows if row.introduced)
    return {"value": max(counts, default=verdict), "bgColor": _COLOURS[verdict]}
