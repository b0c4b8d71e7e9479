from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.reporting import FormOptions, finish
from workbench.errors import InputError


def _print_schema(asked: bool) -> None:
    if asked:
        from workbench.reports import schema

        console.show(schema.render())
        raise typer.Exit


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE.json", help="A report that --json wrote.")],
    *,
    forms: FormOptions,
    schema: Annotated[
        bool,
        typer.Option(
            "--schema", callback=_print_schema, is_eager=True, help="Print the JSON Schema."
        ),
    ] = False,
) -> None:
    """Show a saved report again, in any form. It exits as the saved run did."""
    from workbench.reports.saved import load_report

    report = load_report(file)
    if any(path.exists() and path.samefile(file) for path in forms.paths):
        raise InputError(f"{file}: this is the report being read. Write to another file.")
    finish(report, forms)
