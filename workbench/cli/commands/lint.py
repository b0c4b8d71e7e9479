from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import FillerMode, FillersOption, SeedOption, VerboseOption
from workbench.cli.reporting import DocumentOptions


def command(
    targets: Annotated[
        list[str],
        typer.Argument(
            metavar="TARGET...", help="Recipes' names, files or folders, or .tflite files."
        ),
    ],
    *,
    devices: Annotated[
        list[str] | None,
        typer.Option(
            "--for",
            metavar="DEVICE",
            help="Also check for micro, tflite, tflite:VERSION, compiled-model, nnapi:LEVEL or an "
            "NPU such as ethos-u55-128; repeat it for several.",
        ),
    ] = None,
    max_arena: Annotated[
        int | None,
        typer.Option(metavar="BYTES", min=1, help="Fail if TFLite Micro needs a larger arena."),
    ] = None,
    max_flash: Annotated[
        int | None, typer.Option(metavar="BYTES", min=1, help="Fail if the model is larger.")
    ] = None,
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
    documents: DocumentOptions,
) -> None:
    """Find the faults that are visible without running a model, and whether it fits a device."""
    from workbench.commands.lint import lint
    from workbench.inputs.targets import load_target
    from workbench.linting.report import LintReport, LintReports
    from workbench.linting.terminal import conclusion, render
    from workbench.support.errors import InputError
    from workbench.support.text import printable

    reports: list[LintReport] = []
    unreadable: list[str] = []
    for target in targets:
        try:
            loaded = load_target(target, seed=seed, fillers=fillers.value, check_scale_counts=False)
        except InputError as error:
            if len(targets) == 1:
                raise
            console.error(str(error))
            unreadable.append(str(error))
            continue
        report = lint(
            loaded,
            nnapi=nnapi,
            disable=disable or (),
            devices=devices or (),
            max_arena=max_arena,
            max_flash=max_flash,
        )
        heading = [f"== {printable(target)}"] if len(targets) > 1 else []
        console.show([""] * bool(reports) + heading + render(report, verbose=verbose))
        console.warn(*loaded.warnings)
        reports.append(report)
    every = LintReports.of(reports, unreadable)
    if len(targets) > 1:
        console.show(["", conclusion(every)])
    documents.write("lint", every if len(targets) > 1 else reports[0])
    raise typer.Exit(every.exit_code)
