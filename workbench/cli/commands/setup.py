from typing import Annotated

import typer

from workbench.cli import console

_CHOICES = (
    "micro, tflite-runtime, tflite-runtime:2.7 to tflite-runtime:2.14, tensorflow, quantizer, "
    "vela, tosa, litert-gpu, qemu:pi4, qemu:pi5, qemu:armv7, ssh:HOST or a plugin's runtime."
)


def command(what: Annotated[list[str], typer.Argument(metavar="WHAT...", help=_CHOICES)]) -> None:
    """Prepare other runtimes and tools, in your cache or on a board."""
    from workbench.runtimes.setup import set_up

    for sentence in set_up(what, say=console.note):
        console.show(sentence)
