"""CSV: a line for each operand on each runtime, under the JSON's field names."""

import csv
import io
import unicodedata
from typing import Any

from workbench.reports.report import Report
from workbench.reports.rollup import block_of_operand
from workbench.support.text import dimensions, printable

_DIFFERENCE = ("elements", "mismatches", "max_steps", "non_finite")
_FIELDS = (
    *("subgraph", "index", "name", "role", "dtype", "shape"),
    *("op", "op_index", "delegated", "verdict", "passed", "rules", "cause", "reason"),
    *(f"introduced.{name}" for name in _DIFFERENCE),
    *(f"accumulated.{name}" for name in _DIFFERENCE),
    *(f"error.{name}" for name in ("max_steps", "mean_steps", "rms_steps", "clipped")),
    *(f"range.{name}" for name in ("min", "max", "used", "saturated")),
    *("fault", "judged_at", "deviation.elements", "deviation.max_steps"),
)


def render(report: Report) -> str:
    text = io.StringIO()
    header = ["model", "runtime", "status", "block", *(f.replace(".", "_") for f in _FIELDS)]
    csv.writer(text).writerow(header)
    # Quoted text stays in one cell even where a spreadsheet splits at semicolons too.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    blocks = block_of_operand(report)
    for run in report.completed_runs:
        for row in run.operands:
            start = [report.model.name, run.runtime, run.status, blocks.get(row.index)]
            writer.writerow(map(_cell, [*start, *(_field(row, path) for path in _FIELDS)]))
    for run in report.failed_runs:
        known = {"model": report.model.name, "runtime": run.runtime, "status": run.status}
        writer.writerow(_cell({**known, "reason": run.message}.get(name)) for name in header)
    return text.getvalue()


def _field(record: Any, path: str) -> Any:
    for name in path.split("."):
        record = getattr(record, name, None)
    if path == "shape":
        return dimensions(record)
    return " ".join(record) if isinstance(record, list) else record


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = printable(value)
    # Spreadsheets read these signs, also in their full-width forms, as the start of a formula.
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text
