from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.reporting import FormOptions, finish, finish_suite
from workbench.support.errors import InputError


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
    """Show a saved report or suite again, in any form. It exits as the saved run did."""
    from workbench.reports.saved import decode_report, read_saved

    if "reports" not in (saved := read_saved(file)):
        finish(decode_report(saved, file), forms)
    if forms.csv or forms.overlay:
        raise InputError(f"{file} holds a suite, and --csv and --overlay are forms of one report.")

    from workbench.commands.suite.result import decode_suite

    finish_suite(decode_suite(saved, file), forms)
