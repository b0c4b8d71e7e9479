from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.destinations import check_outputs, file_or_inside
from workbench.cli.options import FillerMode, FillersOption, SeedOption, TargetArgument
from workbench.support.errors import InputError
from workbench.support.files import write_file
from workbench.support.text import count


def command(
    target: TargetArgument,
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The model, or a folder for it. By default build/NAME.tflite.",
            show_default=False,
        ),
    ] = "build/",
    seed: SeedOption = 0,
    fillers: FillersOption = FillerMode.auto,
) -> None:
    """Compile a recipe to a .tflite file."""
    from workbench.inputs.targets import load_target

    loaded = load_target(target, seed=seed, fillers=fillers.value)
    path = file_or_inside(output, f"{loaded.name}.tflite")
    if path.suffix == ".recipe":
        raise InputError(f"{path}: that is a recipe's name. Choose another file for -o.")
    check_outputs([path], [target])
    console.warn(*loaded.warnings)
    console.note(*loaded.notes)
    write_file(path, loaded.content)
    if path.is_file():  # On /dev/stdout, a summary would become part of the model.
        operators = count(sum(len(graph.ops) for graph in loaded.model.graphs), "operator")
        console.show(f"{path}: {operators}, {count(len(loaded.content), 'byte')}")
