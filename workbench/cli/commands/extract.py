from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import (
    ForceOption,
    OperandOption,
    SampleOption,
    ScenarioOptions,
    TargetArgument,
    TimeoutOption,
)
from workbench.inputs.scenario import DEFAULT_TIMEOUT
from workbench.support.text import count, dimensions, table, wrap


def command(
    target: TargetArgument,
    *,
    operand: OperandOption,
    folder: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to.")],
    runtime: Annotated[
        str | None,
        typer.Option(
            "--runtime",
            metavar="RUNTIME",
            help="Observe and shrink on this runtime. By default litert, unshrunk.",
        ),
    ] = None,
    keep_size: Annotated[
        bool, typer.Option("--no-shrink", help="Keep the operator and its inputs as they are.")
    ] = False,
    sample: SampleOption = None,
    scenario: ScenarioOptions,
    force: ForceOption = False,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Write a small reproducer of one operator, for a bug report."""
    from workbench.commands.extract import extract
    from workbench.reports.wording import finding

    done = extract(
        target,
        operand,
        runtime or "litert",
        scenario,
        folder,
        sample=sample,
        shrinks=bool(runtime) and not keep_size,
        overwrite=force,
        timeout=timeout,
    )
    row, after = done.evidence.row, done.evidence.specimen.graph
    shapes = [
        [key, dimensions(old.shape), dimensions(new.shape)]
        for key, old, new in zip(
            after.keys, done.original.graph.tensors, after.tensors, strict=True
        )
    ]
    console.show(
        wrap(f"{folder}: {row.op} is {row.verdict} on {done.evidence.runtime}; {finding(row)}.")
    )
    if done.runs:
        console.show(
            [f"Shrunk in {count(done.runs, 'run')}:", *table(["operand", "was", "is"], shapes)]
        )
    console.show(wrap(f"{folder / 'reproduce.py'} runs it without the workbench."))
    console.warn(*done.evidence.info.warnings, *filter(None, [done.warning]))
