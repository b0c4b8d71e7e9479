from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.accuracy_options import LabelOptions, MinimumOptions
from workbench.cli.options import (
    RuntimesOption,
    ScenarioOptions,
    TargetArgument,
    TimeoutOption,
    VerboseOption,
)
from workbench.cli.reporting import DocumentOptions
from workbench.inputs.scenario import DEFAULT_TIMEOUT, LITERT_PATHS


def command(
    target: TargetArgument,
    *,
    labelling: LabelOptions,
    float_model: Annotated[
        str | None,
        typer.Option("--float", metavar="FLOAT_MODEL", help="Also measure against this model."),
    ] = None,
    runtimes: RuntimesOption = None,
    minimums: MinimumOptions,
    scenario: ScenarioOptions,
    verbose: VerboseOption = False,
    documents: DocumentOptions,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Measure accuracy on each runtime, against labels or a float model."""
    from workbench.commands.evaluate import evaluate
    from workbench.reports.evaluation_text import render

    with console.progress("samples") as progress:
        found = evaluate(
            target,
            runtimes or LITERT_PATHS,
            scenario,
            **vars(labelling),
            float_model=float_model,
            **vars(minimums),
            timeout=timeout,
            progress=progress,
        )
    documents.write("evaluate", found)
    console.show(render(found, verbose=verbose))
    console.note(*found.notes)
    console.warn(*found.warnings)
    for run in () if console.is_one_screen() else found.failed_runs:
        console.error(run.error or "")
    raise typer.Exit(found.exit_code)
