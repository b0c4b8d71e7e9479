from typing import Annotated

import typer

from workbench.cli import console

_CHOICES = "micro, tflite-runtime, tensorflow, quantizer, qemu:pi4, qemu:pi5 or ssh:HOST."


def command(what: Annotated[str, typer.Argument(metavar="WHAT", help=_CHOICES)]) -> None:
    """Prepare another runtime, in your cache or on a board."""
    from workbench.runtimes.environments.setup import set_up

    console.show(set_up(what, say=console.note))
