"""From a TARGET, as the user writes it, to a model."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from os import PathLike, fspath
from os.path import isfile
from pathlib import Path
from typing import Self

from flatbuf.errors import InputError, did_you_mean
from flatbuf.model import Model
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from workbench.inputs.library import (
    MODEL_SUFFIXES,
    RECIPE_FILE,
    named_recipe,
    named_recipes,
    target_name,
)
from workbench.inputs.scenario import Fillers


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    spelling: str
    """How to name it on the command line."""
    model: Model
    content: bytes
    recipe: Path | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    data_files: tuple[str, ...] = ()
    """What the recipe read, relative to its folder."""

    @classmethod
    def of(cls, model: Model, name: str) -> Self:
        return cls(name, name, model, write_model(model))

    @cached_property
    def sha256(self) -> str:
        """Of the file, or if it has side files, of the one file that would hold it all."""
        return hashlib.sha256(self.whole).hexdigest()

    @property
    def whole(self) -> bytes:
        """The model as one file, which can be stored or sent elsewhere."""
        return write_model(self.model) if self.model.side_files else self.content


TargetLike = str | PathLike[str] | bytes | Target
"""A TARGET, or the bytes of a .tflite file."""


def load_target(
    target: TargetLike, *, seed: int = 0, fillers: Fillers = "auto", check_scale_counts: bool = True
) -> Target:
    if isinstance(target, Target):
        return target
    if isinstance(target, bytes | bytearray):
        content = bytes(target)
        return Target("model", "model.tflite", read_model(content, "the model's bytes"), content)
    spelling = fspath(target)
    try:
        path = locate(spelling)
        name = target_name(path)
        if _holds_model(path):
            content = path.read_bytes()
            return Target(
                name, spelling, read_model(content, str(path), path.absolute().parent), content
            )
    except OSError as error:
        raise InputError(f"{spelling}: cannot read it: {error.strerror or error}") from error

    from flatbuf.recipe.compiler import compile_recipe

    compiled = compile_recipe(
        path, seed=seed, fillers=fillers, check_scale_counts=check_scale_counts
    )
    content = write_model(compiled.model)
    warnings = (*_hidden_folder(spelling, path), *compiled.warnings)
    return Target(
        name, spelling, compiled.model, content, path, compiled.notes, warnings, compiled.files
    )


def _hidden_folder(spelling: str, chosen: Path) -> list[str]:
    here = Path(spelling, RECIPE_FILE)
    if not isfile(here) or here.samefile(chosen):  # noqa: PTH113
        return []
    return [f'"{spelling}" is the recipe {chosen}. For the folder here, write ./{spelling}']


def locate(spelling: str) -> Path:
    """The file that a TARGET stands for."""
    path = Path(spelling)
    if path.is_file():
        return path
    if named := named_recipe(spelling):
        return named
    if (path / RECIPE_FILE).is_file():
        return path / RECIPE_FILE
    if path.is_dir():
        raise InputError(f"{path}: this folder has no {RECIPE_FILE}. Name a file in it.")
    if path.exists():
        raise InputError(f"{path}: not a regular file.")
    if path.stem in (recipes := named_recipes()):
        raise InputError(f'{path}: no such file. Did you mean the recipe "{path.stem}"?')
    if path.suffix or path.name != spelling:
        raise InputError(f"{path}: no such file.")
    hint = did_you_mean(spelling, recipes) or "`workbench list` shows the recipes."
    raise InputError(f'There is no recipe or file named "{spelling}". {hint}')


def _holds_model(path: Path) -> bool:
    if path.suffix.lower() in MODEL_SUFFIXES:
        return True
    with path.open("rb") as file:
        return file.read(8)[4:] in (b"TFL3", b"CIR0")
