"""Opens a report that `--json` wrote, in this release or an earlier one."""

from functools import partial
from pathlib import Path
from typing import Any

from workbench.reports.report import SCHEMA_VERSION, ModelInfo, OperandRow, ProducedRow, Report
from workbench.support.documents import Decoder, read_document

MAX_BYTES = 256 << 20

OMISSIBLE: dict[type, tuple[str, ...]] = {
    Report: ("require",),
    ModelInfo: ("name",),
    OperandRow: ("key",),
    ProducedRow: ("key", "passed"),
}
"""The fields that we always write and another writer may leave out. `load_report` fills them."""


def load_report(path: Path) -> Report:
    """Fields that this release does not know are passed over."""
    return decode_report(
        read_document(path, "report", schema=SCHEMA_VERSION, limit=MAX_BYTES), path
    )


def decode_report(document: dict[str, Any], path: Path) -> Report:
    decoder = Decoder(
        strict=False,
        adapters={
            ModelInfo: lambda record: (ModelInfo, {"name": path.stem} | record),
            OperandRow: partial(_row, all_passed=document.get("passed") is True),
        },
    )
    return decoder.decode(Report, {"require": "explained"} | document, path)


def _row(record: dict[str, Any], *, all_passed: bool) -> tuple[type, dict[str, Any]]:
    record = {"key": record.get("name") or f"#{record.get('index')}"} | record
    if "op" not in record and "verdict" not in record:
        return OperandRow, record
    passed = all_passed or record.get("verdict") not in ("unexplained", "unchecked")
    return ProducedRow, {"passed": passed} | record
