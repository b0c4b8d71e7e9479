from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.accuracy_options import LabelOptions, MinimumOptions
from workbench.cli.options import RuntimeOption, ScenarioOptions, TimeoutOption, VerboseOption
from workbench.cli.reporting import DocumentOptions
from workbench.inputs.scenario import DEFAULT_TIMEOUT


def command(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A recipe or a .tflite file.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Another build of it.")],
    *,
    labelling: LabelOptions,
    runtime: RuntimeOption = "litert",
    minimums: MinimumOptions,
    scenario: ScenarioOptions,
    verbose: VerboseOption = False,
    documents: DocumentOptions,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Say what changed between two models, in their files and in their results."""
    from workbench.commands.compare.comparing import compare
    from workbench.reports.changes_text import render

    with console.progress("samples") as progress:
        found = compare(
            old,
            new,
            scenario,
            runtime=runtime,
            **vars(labelling),
            **vars(minimums),
            timeout=timeout,
            progress=progress,
        )
    documents.write("compare", found)
    console.show(render(found, verbose=verbose))
    console.note(*found.notes)
    console.warn(*found.warnings)
    for message in () if console.is_one_screen() else found.errors:
        console.error(message)
    raise typer.Exit(found.exit_code)
