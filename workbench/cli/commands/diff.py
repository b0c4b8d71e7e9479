from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import (
    GateOptions,
    RuntimesOption,
    ScenarioOptions,
    TargetArgument,
    TimeoutOption,
)
from workbench.cli.reporting import BlocksOption, FormOptions, finish
from workbench.inputs.scenario import DEFAULT_TIMEOUT, LITERT_PATHS


def command(
    target: TargetArgument,
    *,
    runtimes: RuntimesOption = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="RUNTIME", help="Compare with this runtime, not with our kernels."),
    ] = None,
    float_model: Annotated[
        str | None,
        typer.Option(
            "--float", metavar="FLOAT_MODEL", help="Also show what quantizing this model cost."
        ),
    ] = None,
    devices: Annotated[
        list[str] | None,
        typer.Option("--for", metavar="DEVICE", help="Advise only what this device can run."),
    ] = None,
    no_trials: Annotated[
        bool, typer.Option("--no-trials", help="Give --float's advice without trying it first.")
    ] = False,
    blocks: BlocksOption = None,
    scenario: ScenarioOptions,
    gate: GateOptions,
    forms: FormOptions,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Judge every operand on each runtime, and name its arithmetic."""
    from workbench.commands.diff import diff

    with console.progress("samples") as progress:
        report = diff(
            target,
            runtimes or LITERT_PATHS,
            scenario,
            gate,
            against=against,
            float_model=float_model,
            devices=devices or (),
            try_advice=not no_trials,
            blocks=blocks,
            timeout=timeout,
            progress=progress,
        )
    finish(report, forms)
