from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import FillerMode, FillersOption, SeedOption, TargetArgument
from workbench.errors import InputError
from workbench.files import write_file
from workbench.text import count


def command(
    target: TargetArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default build/NAME.tflite."),
    ] = None,
    seed: SeedOption = 0,
    fillers: FillersOption = FillerMode.auto,
) -> None:
    """Compile a recipe to a .tflite file."""
    from workbench.targets import load_target

    loaded = load_target(target, seed=seed, fillers=fillers.value)
    output = output or Path("build", f"{loaded.name}.tflite")
    if loaded.recipe and output.resolve() == loaded.recipe.resolve():
        raise InputError(f"{output}: this is the recipe itself. Choose another file for -o.")
    console.warn(*loaded.warnings)
    console.note(*loaded.notes)
    write_file(output, loaded.content)
    operators = count(sum(len(graph.ops) for graph in loaded.model.graphs), "operator")
    console.show(f"{output}: {operators}, {count(len(loaded.content), 'byte')}")
