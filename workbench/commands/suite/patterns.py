"""From a PATTERN to the targets that it stands for."""

import glob
import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from workbench.inputs.library import MODEL_SUFFIXES, RECIPE_FILE, named_recipes, target_name

_SUFFIXES = (".recipe", *MODEL_SUFFIXES)


@dataclass(frozen=True)
class Match:
    spelling: str
    """As a TARGET."""
    file: Path
    """Resolved, so that two spellings of one target are known as one."""
    name: str


class Finder:
    """Paths, and the `recipes` folder, are looked up from `folder`."""

    def __init__(self, folder: Path = Path()) -> None:
        self._folder = folder

    def find(self, pattern: str) -> list[Match]:
        """A file, a recipe's name, a folder or a glob, tried in that order."""
        path = self._folder / os.path.expanduser(pattern)  # noqa: PTH111
        if os.path.isfile(path):  # noqa: PTH113
            return [_match(path)]
        if pattern in self.recipes:
            return [self._named(pattern)]
        if pattern and os.path.isdir(path):  # noqa: PTH112
            return _inside(path) or self._glob(f"{glob.escape(pattern)}/**/*")
        names = [self._named(name) for name in self.recipes if fnmatchcase(name, pattern)]
        return names + self._glob(pattern)

    @cached_property
    def recipes(self) -> dict[str, Path]:
        return named_recipes(self._folder)

    def _named(self, name: str) -> Match:
        file = self.recipes[name]
        # A TARGET is looked up from the current folder, where a file of that name comes first.
        is_found = self._folder == Path() and not Path(name).is_file()
        return Match(name if is_found else str(file), file.resolve(), name)

    def _glob(self, pattern: str) -> list[Match]:
        """It does not search the folders that it matches, or "*" would take in a whole project."""
        pattern = os.path.expanduser(pattern)  # noqa: PTH111
        found = glob.iglob(pattern, root_dir=self._folder, recursive=True)  # noqa: PTH207
        matches = []
        for path in sorted(self._folder / name for name in found):
            if path.suffix.lower() in _SUFFIXES and not path.is_dir():
                matches.append(_match(path))
            else:
                matches += _inside(path)
        return matches


def _inside(folder: Path) -> list[Match]:
    """The recipe, if this is a recipe's folder."""
    return [_match(folder / RECIPE_FILE)] if os.path.isfile(folder / RECIPE_FILE) else []  # noqa: PTH113


def _match(file: Path) -> Match:
    return Match(str(file), Path(os.path.realpath(file)), target_name(file))
