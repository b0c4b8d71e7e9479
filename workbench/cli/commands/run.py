from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import RuntimeOption, ScenarioOptions, TargetArgument, TimeoutOption
from workbench.inputs.scenario import DEFAULT_TIMEOUT
from workbench.support.text import count


def command(
    target: TargetArgument,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.npz", help="Where to.")],
    runtime: RuntimeOption = "litert",
    every_operand: Annotated[
        bool, typer.Option("--all", help="Save every operand that is not a constant.")
    ] = False,
    scenario: ScenarioOptions,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Run a model on one runtime and save its outputs."""
    from workbench.commands.run import run_to_file

    with console.progress("samples") as progress:
        saved = run_to_file(
            target,
            runtime,
            scenario,
            output,
            every_operand=every_operand,
            timeout=timeout,
            progress=progress,
        )
    console.warn(*saved.warnings)
    console.note(*saved.notes)
    console.show(f"{output}: {count(saved.operands, 'operand')}, {count(saved.samples, 'sample')}")
