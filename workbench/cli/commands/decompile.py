import sys
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import console
from workbench.errors import InputError
from workbench.library import RECIPE_FILE
from workbench.text import count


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
    from workbench.decompiling import save_recipe
    from workbench.targets import load_target, locate

    target = load_target(model)
    console.warn(*target.warnings)
    comment = f"Decompiled from {target.name}."
    if output is None:
        # A pipe gets a recipe that is complete in itself; a person is spared a million numbers.
        folder = "data" if sys.stdout.isatty() else None
        recipe = decompile(target.model, data_folder=folder, comment=comment, source=model)
        sys.stdout.buffer.write(recipe.text.encode())
        sys.stdout.buffer.flush()
        if recipe.files:
            console.note(f"{count(len(recipe.files), 'side file')} not written; use -o FILE.")
        return
    path = Path(output)
    if output.endswith("/") or path.is_dir():
        path /= RECIPE_FILE
    if path.exists() and path.samefile(locate(model)):
        raise InputError(f"{path}: this is the file being read. Choose another for -o.")
    recipe = save_recipe(target.model, path, comment=comment, source=model)
    if path.is_file():
        lines = count(recipe.text.count("\n"), "line")
        console.show(f"{path}: {lines}, {count(len(recipe.files), 'side file')}")
