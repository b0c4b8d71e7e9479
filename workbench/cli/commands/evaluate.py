from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.accuracy_options import (
    ClassesOption,
    LabelsOption,
    MinAgreementOption,
    MinSnrOption,
    MinTop1Option,
    ScoresOption,
)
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
    labels: LabelsOption = None,
    classes: ClassesOption = None,
    scores: ScoresOption = None,
    float_model: Annotated[
        str | None,
        typer.Option("--float", metavar="FLOAT_MODEL", help="Also measure against this model."),
    ] = None,
    runtimes: RuntimesOption = None,
    min_top1: MinTop1Option = None,
    min_agreement: MinAgreementOption = None,
    min_snr: MinSnrOption = None,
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
            labels=labels,
            classes=classes,
            scores=scores,
            float_model=float_model,
            min_top1=min_top1,
            min_agreement=min_agreement,
            min_snr=min_snr,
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
