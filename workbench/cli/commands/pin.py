from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import ScenarioOptions, TargetArgument, TimeoutOption, VerboseOption
from workbench.cli.reporting import DocumentOptions
from workbench.inputs.scenario import DEFAULT_TIMEOUT
from workbench.support.errors import Exit


def command(
    target: TargetArgument,
    *,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .tflite file, or a .recipe.")
    ],
    no_margin: Annotated[
        bool,
        typer.Option("--no-margin", help="Keep all 8 bits of the weights where that is possible."),
    ] = False,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="OPERATOR", help="Never replace this type by others; repeat it."),
    ] = None,
    runtimes: Annotated[
        list[str] | None,
        typer.Option(
            "--runtime",
            metavar="RUNTIME",
            help="Where to measure the cost; repeat it. By default litert and litert-builtin.",
        ),
    ] = None,
    scenario: ScenarioOptions,
    documents: DocumentOptions,
    verbose: VerboseOption = False,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Rewrite a model so that every runtime gives the same bits, and prove it."""
    from flatbuf.tflite.reader import read_model
    from workbench.commands.pin.pinning import DEFAULT_RUNTIMES, pin
    from workbench.commands.pin.terminal import render
    from workbench.inputs.recipe_saving import save_recipe
    from workbench.support.files import write_file

    with console.progress("samples") as progress:
        result = pin(
            target,
            scenario,
            margin=not no_margin,
            keep=keep or (),
            runtimes=runtimes or DEFAULT_RUNTIMES,
            timeout=timeout,
            progress=progress,
        )
    report = result.report
    if output.suffix == ".recipe":
        model = read_model(result.content, str(output))
        save_recipe(model, output, comment=f"{report.model.name}, pinned.", source=target)
    else:
        write_file(output, result.content)
    documents.write("pin", report)
    console.warn(*report.warnings)
    console.note(*report.notes)
    if output.is_file():  # Not into the model, if that went to standard output.
        console.show(render(report, str(output), verbose=verbose))
    raise typer.Exit(Exit.PASSED if report.passed else Exit.FINDING)
