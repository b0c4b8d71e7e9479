from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import GateOptions, RuntimesOption, TimeoutOption
from workbench.cli.reporting import FormOptions, finish
from workbench.inputs.scenario import DEFAULT_TIMEOUT, LITERT_PATHS


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A folder from `workbench record`.")
    ],
    *,
    runtimes: RuntimesOption = None,
    blocks: Annotated[
        list[str] | None,
        typer.Option(
            "--block", metavar="NAME", help="Replay this block alone, from its recorded inputs."
        ),
    ] = None,
    by_block: Annotated[bool, typer.Option("--by-block", help="Replay every block alone.")] = False,
    model: Annotated[
        str | None, typer.Option(metavar="TARGET", help="Hold this rebuilt model to the goldens.")
    ] = None,
    parent: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Check that they follow from these goldens.")
    ] = None,
    gate: GateOptions,
    forms: FormOptions,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Check the goldens' hashes, and replay them on each runtime."""
    from workbench.commands.goldens.verifying import EVERY_BLOCK, verify

    with console.progress("samples") as progress:
        report = verify(
            folder,
            list(dict.fromkeys(runtimes)) if runtimes else LITERT_PATHS,
            gate,
            blocks=[EVERY_BLOCK] if by_block else blocks or (),
            model=model,
            parent=parent,
            timeout=timeout,
            progress=progress,
        )
    finish(report, forms)
