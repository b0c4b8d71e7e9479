"""Opens a report that `--json` wrote, in this release or an earlier one."""

from pathlib import Path
from typing import Any

from workbench.reports.report import SCHEMA_VERSION, ModelInfo, OperandRow, ProducedRow, Report
from workbench.support.documents import decode, read_document

MAX_BYTES = 256 << 20

OMISSIBLE: dict[type, tuple[str, ...]] = {
    Report: ("require",),
    ModelInfo: ("name",),
    OperandRow: ("key",),
    ProducedRow: ("key", "passed"),
}
"""The fields that we always write and another writer may leave out. `load_report` fills them."""


def read_saved(path: Path) -> dict[str, Any]:
    return read_document(path, "report", schema=SCHEMA_VERSION, limit=MAX_BYTES)


def load_report(path: Path) -> Report:
    """Fields that this release does not know are passed over."""
    return decode_report(read_saved(path), path)


def decode_report(document: Any, path: Path, at: str = "") -> Report:
    """A row's class depends on its fields, so rows are taken out and decoded one by one."""
    rows = {place: run.pop("operands", []) for place, run in _runs(document)}
    if isinstance(document, dict):
        document.setdefault("require", "explained")
        if isinstance(model := document.get("model"), dict):
            model.setdefault("name", path.stem)
    report = decode(Report, document, path, strict=False, at=at)
    for place, run in zip(rows, filter(None, (*report.runs, report.against)), strict=True):
        where = f"{at}.{place}.operands"
        records = decode(list[dict[str, Any]], rows[place], path, strict=False, at=where)
        for index, record in enumerate(records):
            kind, filled = _row(record, all_passed=report.passed)
            run.operands.append(decode(kind, filled, path, strict=False, at=f"{where}[{index}]"))
    return report


def _runs(document: Any) -> list[tuple[str, dict[str, Any]]]:
    match document:
        case {"runs": [*runs]}:
            named = [(f"runs[{index}]", run) for index, run in enumerate(runs)]
            named.append(("against", document.get("against")))
            return [(place, run) for place, run in named if isinstance(run, dict)]
    return []


def _row(record: dict[str, Any], *, all_passed: bool) -> tuple[type[OperandRow], dict[str, Any]]:
    record = {"key": record.get("name") or f"#{record.get('index')}"} | record
    if "op" not in record and "verdict" not in record:
        return OperandRow, record
    passed = all_passed or record.get("verdict") not in ("unexplained", "unchecked")
    return ProducedRow, {"passed": passed} | record
