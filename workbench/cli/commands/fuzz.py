from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import (
    JobsOption,
    SchedulerOption,
    SeedOption,
    TimeoutOption,
    VerboseOption,
)
from workbench.cli.reporting import JsonOption
from workbench.inputs.scenario import LITERT_PATHS
from workbench.support.errors import Exit, RuntimeFailure
from workbench.support.text import count


def command(
    runtimes: Annotated[
        list[str] | None,
        typer.Option(
            "--runtime",
            metavar="RUNTIME",
            help="ENGINE or ENGINE@PLACE. By default litert, or with --pin its three paths.",
        ),
    ] = None,
    pin: Annotated[
        bool, typer.Option("--pin", help="Pin each case, and look for any difference at all.")
    ] = False,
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
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    json: JsonOption = None,
    verbose: VerboseOption = False,
    timeout: TimeoutOption = 60.0,
) -> None:
    """Search a runtime for differences that no rule explains."""
    from workbench.commands.fuzz.campaign import fuzz
    from workbench.commands.fuzz.summary import render
    from workbench.reports.json_format import to_json
    from workbench.support.files import write_file

    with console.progress("cases") as progress:
        campaign = fuzz(
            list(dict.fromkeys(runtimes or (LITERT_PATHS if pin else ["litert"]))),
            pinned=pin,
            folder=folder,
            seed=seed,
            cases=cases,
            seconds=seconds,
            only=only or (),
            jobs=jobs,
            scheduler=scheduler,
            timeout=timeout,
            progress=progress,
        )
    console.show(render(campaign, folder, verbose=verbose))
    if json:
        write_file(json, to_json(campaign))
    if campaign.lost:
        raise RuntimeFailure(
            f"{count(len(campaign.lost), 'case')} got no verdict. {campaign.lost[0]}"
        )
    raise typer.Exit(Exit.PASSED if campaign.passed else Exit.FINDING)
