"""The suite's report. Field names are the JSON's."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.linting.report import LintReport
from workbench.reports.evaluation import Evaluation
from workbench.reports.report import Report, Unloaded
from workbench.reports.saved import decode_report
from workbench.support.documents import decode
from workbench.support.errors import Exit

SCHEMA_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class SuiteReport:
    schema: int = SCHEMA_VERSION
    passed: bool
    reports: list[Report]
    """One for each target that could be loaded, as `diff` gives it."""
    unloaded: list[Unloaded]
    reused: list[str]
    """The targets for which `--resume` ran nothing."""
    warnings: list[str]
    """About the suite itself. Each report has its own."""
    evaluations: list[Evaluation] = field(default_factory=list)
    """For each target with labels or a float model, one for the runtimes of each place."""
    lints: list[LintReport] = field(default_factory=list)
    """For each target with a device or a budget."""

    @property
    def results(self) -> list[Report | Unloaded]:
        return [*self.unloaded, *self.reports]

    @property
    def exit_code(self) -> Exit:
        loading = Exit.BAD_INPUT if self.unloaded else Exit.PASSED
        return max([loading, *(report.exit_code for report in self.reports)])


def decode_suite(document: dict[str, Any], path: Path) -> SuiteReport:
    suite = decode(SuiteReport, document | {"reports": []}, path, strict=False)
    saved = decode(list[Any], document["reports"], path, strict=False, at="reports")
    suite.reports.extend(decode_report(x, path, f"reports[{n}]") for n, x in enumerate(saved))
    return suite
