"""Saving a model as a recipe with its side files."""

from pathlib import Path

from flatbuf.model import Model
from flatbuf.recipe.decompiler import Decompiled, decompile
from workbench.support.errors import InputError
from workbench.support.files import write_file


def save_recipe(
    model: Model, path: Path, *, comment: str = "", source: str = "the model"
) -> Decompiled:
    """Write NAME.recipe, with large constants in the folder NAME.data beside it.

    `comment` heads the recipe, and `source` names the model in errors.
    """
    is_stream = path.exists() and not path.is_file()  # Nothing can lie beside /dev/stdout.
    folder = None if is_stream else f"{path.stem}.data"
    recipe = decompile(model, data_folder=folder, comment=comment, source=source)
    for name in recipe.files:
        if not (path.parent / name).resolve().is_relative_to(path.parent.resolve()):
            raise InputError(
                f"{path.parent / name}: a link leads outside the recipe's folder, where the recipe"
                " could not read it. Remove the link, or choose another name."
            )
    # The recipe comes last, so it never names a file that is not there yet.
    for name, content in recipe.files.items():
        write_file(path.parent / name, content)
    write_file(path, recipe.text)
    return recipe
