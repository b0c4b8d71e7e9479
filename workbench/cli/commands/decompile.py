import sys
from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.destinations import check_outputs, file_or_inside
from workbench.inputs.library import MODEL_SUFFIXES, RECIPE_FILE
from workbench.support.errors import InputError
from workbench.support.text import count


def command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A .tflite file, or any TARGET.")],
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The recipe, or a folder for it; large constants go beside it. By default the"
            " recipe is printed.",
        ),
    ] = None,
) -> None:
    """Turn a .tflite file into a recipe."""
    from flatbuf.recipe.decompiler import decompile
    from workbench.inputs.recipe_saving import save_recipe
    from workbench.inputs.targets import load_target

    target = load_target(model)
    console.warn(*target.warnings)
    comment = f"Decompiled from {target.name}."
    if output is None:
        # A pipe gets a recipe that is complete in itself; a person is spared a million numbers.
        folder = "data" if sys.stdout.isatty() else None
        recipe = decompile(target.model, data_folder=folder, comment=comment, source=model)
        with console.writing(sys.stdout):
            sys.stdout.buffer.write(recipe.text.encode())
            sys.stdout.buffer.flush()
        if recipe.files:
            console.note(f"{count(len(recipe.files), 'side file')} not written; use -o FILE.")
        return
    path = file_or_inside(output, RECIPE_FILE)
    check_outputs([path], [model])
    if path.suffix.lower() in MODEL_SUFFIXES:
        raise InputError(f"{path}: that is a model's name. Choose another file for -o.")
    recipe = save_recipe(target.model, path, comment=comment, source=model)
    if path.is_file():
        lines = count(recipe.text.count("\n"), "line")
        console.show(f"{path}: {lines}, {count(len(recipe.files), 'side file')}")
