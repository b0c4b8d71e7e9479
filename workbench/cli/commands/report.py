from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.reporting import FormOptions, finish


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

    finish(load_report(file), forms)
