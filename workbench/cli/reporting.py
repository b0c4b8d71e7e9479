"""The options that choose a report's forms, and the end of a command that produces one."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from workbench.cli import console
from workbench.cli.groups import Group
from workbench.cli.options import VerboseOption

if TYPE_CHECKING:
    from workbench.report import Report

BlocksOption = Annotated[
    str | None,
    typer.Option(
        "--blocks",
        metavar="prefix[:DEPTH]|FILE|none",
        help="Group the operators by name prefix or by a manifest. By default, by the "
        "blocks.toml beside a recipe.",
    ),
]
JsonOption = Annotated[
    Path | None, typer.Option("--json", metavar="FILE", help="Also write the report as JSON.")
]


@dataclass(frozen=True)
class Forms:
    verbose: VerboseOption = False
    json: JsonOption = None


FormOptions = Annotated[Forms, Group(Forms)]


def finish(report: "Report", forms: Forms) -> NoReturn:
    from workbench.files import write_file
    from workbench.reports import terminal
    from workbench.reports.json_format import to_json

    console.show(terminal.render(report, verbose=forms.verbose))
    console.warn(*report.warnings)
    for run in report.failed_runs:
        console.error(run.message or "")
    if forms.json:
        write_file(forms.json, to_json(report))
    raise typer.Exit(report.exit_code)
