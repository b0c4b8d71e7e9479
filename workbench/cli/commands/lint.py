from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import (
    FillerMode,
    FillersOption,
    SeedOption,
    TargetArgument,
    VerboseOption,
)
from workbench.cli.reporting import JsonOption


def command(
    target: TargetArgument,
    *,
    nnapi: Annotated[
        int | None,
        typer.Option(
            metavar="LEVEL",
            help="Also check for NNAPI: an API level from 27, or a feature level from 1 to 8.",
        ),
    ] = None,
    disable: Annotated[
        list[str] | None,
        typer.Option(metavar="RULE", help="Switch a rule off; repeat it for several."),
    ] = None,
    seed: SeedOption = 0,
    fillers: FillersOption = FillerMode.auto,
    verbose: VerboseOption = False,
    json: JsonOption = None,
) -> None:
    """Find the faults that are visible without running a model."""
    from workbench.inputs.targets import load_target
    from workbench.linting.run import lint
    from workbench.linting.terminal import render
    from workbench.reports.json_format import to_json
    from workbench.support.files import write_file

    loaded = load_target(target, seed=seed, fillers=fillers.value, check_scale_counts=False)
    report = lint(loaded, nnapi=nnapi, disable=disable or ())
    console.show(render(report, verbose=verbose))
    console.warn(*loaded.warnings)
    if json:
        write_file(json, to_json(report))
    raise typer.Exit(report.exit_code)
