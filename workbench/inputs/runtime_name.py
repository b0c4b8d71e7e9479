"""A RUNTIME as the user writes it: ENGINE[:ARGUMENT][@PLACE:WHERE]."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from os.path import isfile
from pathlib import Path
from typing import Self

PLACES = {"venv": "DIR", "qemu": "BOARD", "ssh": "HOST", "adb": "SERIAL"}
"""The kinds of places, and what follows each."""

# These take a path or a command, which may hold anything, and never a place.
_VERBATIM = re.compile(r"(dump|profile|exec)(?::(.*))?()", re.DOTALL)
_PLACED = re.compile(rf"([^:@]*)(?::(.*?)(?=@(?:{'|'.join(PLACES)}):|\Z))?(@.*)?", re.DOTALL)


@dataclass(frozen=True)
class RuntimeName:
    """The parts of a name. Whether there is such a runtime is for the catalog to say."""

    engine: str
    argument: str | None = None
    place: str | None = None
    """The kind of place, such as "ssh"; None for this machine."""
    where: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = _VERBATIM.fullmatch(text) or _PLACED.fullmatch(text)
        assert parts  # Every text has this form.
        engine, argument, at = parts.groups()
        place, _, where = (at or "@")[1:].partition(":")
        return cls(engine, argument, place if at else None, where)

    def rebased(self, folder: Path) -> Self:
        """The name as it reads from here, where its paths were written relative to `folder`."""

        def moved(path: str) -> str:
            return path if not path or path.startswith("~") else str(folder / path)

        def moved_if_there(path: str) -> str:
            return moved(path) if isfile(folder / path) else path  # noqa: PTH113

        if folder == Path():
            return self
        argument = self.argument or ""
        if self.engine == "dump":
            argument = moved(argument)
        elif self.engine == "profile":  # One that is no file may be a shipped one.
            argument = moved_if_there(argument)
        elif self.engine == "delegate" and self.place != "ssh":
            library, comma, options = argument.partition(",")
            argument = moved_if_there(library) + comma + options
        elif self.engine == "exec":
            with suppress(ValueError):  # The catalog says what is wrong with it.
                program, *words = shlex.split(argument)
                program = moved(program) if "/" in program else program
                argument = shlex.join([program, *map(moved_if_there, words)])
        where = moved(self.where) if self.place == "venv" else self.where
        return replace(self, argument=self.argument and argument, where=where)

    def __str__(self) -> str:
        argument = "" if self.argument is None else f":{self.argument}"
        place = "" if self.place is None else f"@{self.place}" + f":{self.where}" * bool(self.where)
        return self.engine + argument + place
