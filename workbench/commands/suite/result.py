"""The suite's report. Field names are the JSON's."""

from dataclasses import dataclass

from workbench.reports.report import Report, Unloaded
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

    @property
    def results(self) -> list[Report | Unloaded]:
        return [*self.unloaded, *self.reports]

    @property
    def exit_code(self) -> Exit:
        loading = Exit.BAD_INPUT if self.unloaded else Exit.PASSED
        return max([loading, *(report.exit_code for report in self.reports)])
