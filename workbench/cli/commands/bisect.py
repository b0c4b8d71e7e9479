from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import GateOptions, ScenarioOptions, TargetArgument, TimeoutOption
from workbench.cli.reporting import JsonOption
from workbench.inputs.scenario import DEFAULT_TIMEOUT
from workbench.support.errors import Exit


def command(
    target: TargetArgument,
    *,
    runtime: Annotated[
        str | None, typer.Option("--runtime", metavar="RUNTIME", help="ENGINE or ENGINE@PLACE.")
    ] = None,
    by_hand: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write each model here, and run it on a device yourself."),
    ] = None,
    max_runs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Stop cutting after so many runs."),
    ] = None,
    scenario: ScenarioOptions,
    gate: GateOptions,
    json: JsonOption = None,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Find the first wrong operator on a runtime that shows only outputs."""
    from workbench.commands.bisection.command import bisect
    from workbench.commands.bisection.terminal import render
    from workbench.reports.json_format import to_json
    from workbench.support.files import write_file

    with console.progress("runs") as progress:
        found = bisect(
            target,
            runtime,
            scenario,
            gate,
            by_hand=by_hand,
            max_runs=max_runs,
            timeout=timeout,
            progress=progress,
        )
    if json:
        write_file(json, to_json(found))
    console.show(render(found))
    console.note(*found.notes)
    console.warn(*found.warnings)
    raise typer.Exit(Exit.PASSED if found.passed else Exit.FINDING)
