from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import (
    ForceOption,
    RuntimeOption,
    ScenarioOptions,
    TargetArgument,
    TimeoutOption,
)
from workbench.cli.reporting import BlocksOption
from workbench.inputs.scenario import DEFAULT_TIMEOUT
from workbench.support.errors import Exit
from workbench.support.text import count


def command(
    target: TargetArgument,
    *,
    folder: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to.")],
    runtime: RuntimeOption = "ref",
    scenario: ScenarioOptions,
    blocks: BlocksOption = None,
    parent: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Earlier goldens that these follow from.")
    ] = None,
    headers: Annotated[
        list[str] | None,
        typer.Option(
            "--c-header", metavar="OPERAND", help="Also write its operator's vectors as a C header."
        ),
    ] = None,
    force: ForceOption = False,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Record goldens: the model, samples, every operand and a receipt."""
    from workbench.commands.goldens.recording import record
    from workbench.reports.wording import finding, operator

    with console.progress("samples") as progress:
        done = record(
            target,
            folder,
            runtime,
            scenario,
            blocks=blocks,
            parent=parent,
            headers=headers or (),
            overwrite=force,
            timeout=timeout,
            progress=progress,
        )
    receipt, doubts = done.receipt, [row for _, row in done.report.findings()]
    console.note(*done.report.notes)
    console.warn(*done.report.warnings)
    console.warn(*(f"{operator(row)} was recorded {row.verdict}: {finding(row)}" for row in doubts))
    cases = f"{count(receipt.samples, 'sample')}, {count(receipt.cases, 'case')}"
    console.show([f"{folder}: {cases} from {runtime}", f"receipt {receipt.digest}"])
    if any(row.verdict == "unexplained" for row in doubts):
        raise typer.Exit(Exit.FINDING)
