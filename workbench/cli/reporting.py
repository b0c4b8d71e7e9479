"""The options that choose a report's forms, and the end of a command that produces one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from workbench.cli import console
from workbench.cli.groups import Group
from workbench.cli.options import VerboseOption
from workbench.support.errors import Exit, InputError

if TYPE_CHECKING:
    from workbench.commands.suite.result import SuiteReport
    from workbench.reports.report import Report

_ERRORS_REPEATED = 4

BlocksOption = Annotated[
    str | None,
    typer.Option(
        "--blocks",
        metavar="prefix[:DEPTH]|FILE|none",
        help="Group the operators by name prefix or by a manifest. By default, by the "
        "blocks.toml beside a recipe.",
    ),
]


def _file_option(flag: str, what: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(flag, metavar="FILE", help=f"Also write {what}.")
    return option


JsonOption = Annotated[Path | None, _file_option("--json", "the report as JSON")]
HtmlOption = Annotated[Path | None, _file_option("--html", "a self-contained page")]
JunitOption = Annotated[Path | None, _file_option("--junit", "JUnit XML")]
MarkdownOption = Annotated[Path | None, _file_option("--markdown", "a summary for CI")]


@dataclass(frozen=True)
class Forms:
    verbose: VerboseOption = False
    json: JsonOption = None
    html: HtmlOption = None
    junit: JunitOption = None
    markdown: MarkdownOption = None
    csv: Annotated[Path | None, _file_option("--csv", "a line for each operand")] = None
    overlay: Annotated[Path | None, _file_option("--overlay", "Model Explorer node data")] = None

    @property
    def paths(self) -> list[Path]:
        return [value for value in vars(self).values() if isinstance(value, Path)]


@dataclass(frozen=True)
class Documents:
    """The forms of a command whose result is not a `Report`."""

    json: JsonOption = None
    html: HtmlOption = None

    def write(self, command: str, result: object) -> None:
        from workbench.reports.json_format import to_json
        from workbench.support.files import write_file

        if self.json:
            write_file(self.json, to_json(result))
        if self.html:
            from workbench.reports.html import page

            write_file(self.html, page(command, result))


FormOptions = Annotated[Forms, Group(Forms)]
DocumentOptions = Annotated[Documents, Group(Documents)]


def finish(report: "Report", forms: Forms) -> NoReturn:
    from workbench.reports import terminal
    from workbench.reports.json_format import to_json

    def form(module: str, content: object) -> Callable[[], str]:
        return lambda: import_module(f"workbench.reports.{module}").render(content)

    # The files come first: a reader that closes standard output early must not cost them.
    problems = write_forms(
        {
            forms.json: lambda: to_json(report),
            forms.junit: form("junit", [report]),
            forms.markdown: form("markdown", [report]),
            forms.csv: form("csv_format", report),
            forms.overlay: form("overlay", report),
            forms.html: form("html", report),
        }
    )
    console.show(terminal.render(report, verbose=forms.verbose))
    console.warn(*report.warnings)
    # The report says why a runtime failed; a log of standard error alone must say it too.
    failures = [] if console.is_one_screen() else [run.message or "" for run in report.failed_runs]
    for message in (*failures, *problems):
        console.error(message)
    raise typer.Exit(max(report.exit_code, Exit.BAD_INPUT if problems else Exit.PASSED))


def finish_suite(suite: "SuiteReport", forms: Forms) -> NoReturn:
    from workbench.commands.suite import matrix
    from workbench.reports import junit, markdown
    from workbench.reports.json_format import to_json

    problems = write_forms(
        {
            forms.json: lambda: to_json(suite),
            forms.html: lambda: matrix.page(suite),
            forms.junit: lambda: junit.render(suite.results),
            forms.markdown: lambda: markdown.render(suite.results),
        }
    )
    console.warn(*matrix.warnings(suite, verbose=forms.verbose))
    console.show(matrix.render(suite, verbose=forms.verbose))
    # A log of standard error alone must say what went wrong too.
    repeated = [] if console.is_one_screen() else list(matrix.errors(suite))[:_ERRORS_REPEATED]
    for message in (*repeated, *problems):
        console.error(message)
    raise typer.Exit(max(suite.exit_code, Exit.BAD_INPUT if problems else Exit.PASSED))


def write_forms(renderers: Mapping[Path | None, Callable[[], str]]) -> list[str]:
    """Write each form that has a path. Gives the errors of those that could not be written."""
    from workbench.support.files import write_file

    problems = []
    for path, render in renderers.items():
        try:
            if path:
                write_file(path, render())
        except InputError as error:
            problems.append(str(error))
    return problems
