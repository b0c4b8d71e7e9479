from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import RuntimeOption, TimeoutOption


def command(
    runtime: RuntimeOption = "litert",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Save the profile, as JSON."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="OPERATOR", help="Probe these operators; globs such as 'conv*' work."),
    ] = None,
    timeout: TimeoutOption = 60.0,
) -> None:
    """Learn a runtime's arithmetic, so that profile:FILE can predict it."""
    from workbench.commands.probe.probing import probe
    from workbench.commands.probe.table import render
    from workbench.runtimes.catalog import open_runtime
    from workbench.runtimes.profiles.profile import profile_text
    from workbench.support.files import write_file

    with open_runtime(runtime, timeout=timeout) as opened, console.progress("series") as progress:
        profile = probe(opened, only or (), progress)
    try:
        console.show(render(profile))
    finally:  # A closed pipe, as after `| head`, must not cost the profile.
        if output:
            write_file(output, profile_text(profile))
