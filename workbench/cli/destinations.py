"""Where a command's results go. Every command's outputs are checked before it starts."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from workbench.inputs.library import MODEL_SUFFIXES, RECIPE_FILE, named_recipe
from workbench.inputs.scenario import FilePath
from workbench.support.errors import InputError
from workbench.support.files import check_writable
from workbench.support.plugin_loading import loaded

_NEVER_SAMPLES = {".html", ".json", ".md", ".recipe", ".tflite", ".xml"}
"""A result of these kinds may be written again in a folder that is read."""


def file_or_inside(output: str, name: str) -> Path:
    """`output`, or the file `name` in it if it is a folder or ends in a slash."""
    return Path(output, name) if output.endswith("/") or os.path.isdir(output) else Path(output)  # noqa: PTH112


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[FilePath | None]) -> None:
    """Each output can be written, and is neither another output nor a file that is read.

    `inputs` are as the user typed them: targets, files, folders, NAME=PATH or runtimes.
    """
    sources, seen = list(_paths([*inputs, *loaded.files])), set()
    for output in filter(None, outputs):
        check_writable(output)
        if (file := output.resolve()) in seen:
            raise InputError(f"{output}: two results cannot share one file.")
        seen.add(file)
        if output.is_file() and any(_is_read(file, source) for source in sources):
            raise InputError(f"{output}: this is a file being read. Choose another to write.")


def check_replaced_folder(folder: Path, inputs: Iterable[FilePath | None]) -> None:
    for source in _paths(inputs):
        if source.is_relative_to(folder.resolve()):
            raise InputError(f"{folder} holds {source}, which is being read. Write to another.")


def _paths(inputs: Iterable[FilePath | None]) -> Iterator[Path]:
    for typed in (os.fspath(x) for x in inputs if x):
        argument = typed.partition(":")[2]
        for text in filter(None, {typed, typed.partition("=")[2], argument, *argument.split()}):
            with suppress(OSError, ValueError):
                if (path := Path(os.path.expanduser(text))).exists():  # noqa: PTH111
                    yield path.resolve()
        with suppress(OSError, ValueError):
            yield from (recipe.resolve() for recipe in [named_recipe(typed)] if recipe)


def _is_read(file: Path, source: Path) -> bool:
    if (source / RECIPE_FILE).is_file() and not _is_goldens(source):
        source /= RECIPE_FILE
    if source.is_dir():
        return file.is_relative_to(source) and (
            file.suffix.lower() not in _NEVER_SAMPLES or file in _goldens_files(source)
        )
    if file.samefile(source):
        return True
    if not file.is_relative_to(source.parent):
        return False
    if source.suffix in MODEL_SUFFIXES and file.suffix not in _NEVER_SAMPLES:
        return file in _side_files(source)
    return source.suffix == ".recipe" and file in _recipe_files(source)


def _is_goldens(folder: Path) -> bool:
    return bool(_goldens_files(folder))


def _goldens_files(folder: Path) -> list[Path]:
    from workbench.commands.goldens.receipt import RECEIPT_FILE, recorded_files

    try:
        return [folder / name for name in recorded_files(folder)]
    except InputError:
        return [folder / RECEIPT_FILE] * (folder / RECEIPT_FILE).is_file()


def _recipe_files(recipe: Path) -> list[Path]:
    from workbench.inputs.blocks import MANIFEST_FILE
    from workbench.inputs.targets import load_target

    names = [MANIFEST_FILE]
    with suppress(InputError):  # The command itself will say what is wrong with the recipe.
        names += load_target(recipe, check_scale_counts=False).data_files
    return [(recipe.parent / name).resolve() for name in names]


def _side_files(model: Path) -> list[Path]:
    from workbench.inputs.targets import load_target

    with suppress(InputError):
        return [(model.parent / name).resolve() for name in load_target(model).model.side_files]
    return []
