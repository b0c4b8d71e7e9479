from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import RuntimeOption, SeedOption, TimeoutOption, VerboseOption
from workbench.cli.reporting import JsonOption
from workbench.errors import Exit


def command(
    runtime: RuntimeOption = "litert",
    cases: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Stop after N cases. By default 1,000.")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", min=0.001, help="Stop after this time.")
    ] = None,
    seed: SeedOption = 0,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="GENERATOR", help="Use these generators; globs such as 'conv*' work."),
    ] = None,
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Where unexplained cases go.")
    ] = Path("build/fuzz"),
    json: JsonOption = None,
    verbose: VerboseOption = False,
    timeout: TimeoutOption = 60.0,
) -> None:
    """Search a runtime for differences that no rule explains."""
    from workbench.files import write_file
    from workbench.fuzz.campaign import fuzz
    from workbench.fuzz.summary import render
    from workbench.reports.json_format import to_json

    with console.progress("cases") as progress:
        campaign = fuzz(
            runtime,
            folder=folder,
            seed=seed,
            cases=cases,
            seconds=seconds,
            only=only or (),
            timeout=timeout,
            progress=progress,
        )
    console.show(render(campaign, folder, verbose=verbose))
    if json:
        write_file(json, to_json(campaign))
    raise typer.Exit(Exit.FINDING if campaign.totals["unexplained"] else Exit.PASSED)
