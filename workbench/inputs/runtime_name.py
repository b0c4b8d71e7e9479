"""A RUNTIME as the user writes it: ENGINE[:ARGUMENT][@PLACE:WHERE]."""

import re
from dataclasses import dataclass
from typing import Self

PLACES = ("venv", "qemu", "ssh", "adb")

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

    def __str__(self) -> str:
        argument = "" if self.argument is None else f":{self.argument}"
        place = "" if self.place is None else f"@{self.place}" + f":{self.where}" * bool(self.where)
        return self.engine + argument + place
