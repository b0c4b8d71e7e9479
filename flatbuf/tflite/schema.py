"""The tables, enums and unions of schema.txt, parsed as they are needed.

LiteRT's generated schema does not say which enum a field holds, checks no offset, and takes
longer to import than most models take to read. This one drives our decoder and encoder instead.
"""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

IDENTIFIER = b"TFL3"
VERSION = 3

SCALARS = {
    "bool": "?",
    "byte": "b",
    "ubyte": "B",
    "ushort": "H",
    "int": "i",
    "uint": "I",
    "long": "q",
    "ulong": "Q",
    "float": "f",
}
"""Each scalar type's letter, which `struct` and NumPy share."""


class Field(NamedTuple):
    name: str
    slot: int
    kind: str
    """A key of SCALARS, "string", "table" or "union". An enum's kind is its storage type."""
    is_vector: bool
    members: tuple[str, ...]
    """An enum's or a union's members by value; for a table, its name alone."""
    stored_default: int = 0

    @property
    def is_enum(self) -> bool:
        return self.kind in SCALARS and bool(self.members)

    @property
    def is_bytes(self) -> bool:
        return self.is_vector and self.kind == "ubyte"

    @property
    def default(self) -> Any:
        """The value of a field that the file leaves out."""
        if self.is_vector:
            return b"" if self.is_bytes else ()
        if self.is_enum:
            return self.members[self.stored_default]
        if self.kind in SCALARS:
            return {"bool": bool, "float": float}.get(self.kind, int)(self.stored_default)
        return "" if self.kind == "string" else None


@cache
def members(name: str) -> tuple[str, ...]:
    """The members of an enum or a union, by value."""
    keyword, *words = _declarations()[name].split()
    return tuple(words[1:]) if keyword == "enum" else ("NONE", *words)


@cache
def fields(table: str) -> dict[str, Field]:
    """A table's fields by name, in slot order."""
    found: dict[str, Field] = {}
    slot = 0
    for word in _declarations().get(table, "table").split()[1:]:
        if word != "-":
            field = _parse_field(word, slot)
            found[field.name] = field
            slot += field.kind == "union"
        slot += 1
    return found


def _parse_field(word: str, slot: int) -> Field:
    name, _, rest = word.partition(":")
    declared, _, default = rest.partition("=")
    kind = declared.strip("[]")
    names: tuple[str, ...] = ()
    if kind not in SCALARS and kind != "string":
        keyword, first = _declarations()[kind].split(maxsplit=2)[:2]
        names = (kind,) if keyword == "table" else members(kind)
        kind = first if keyword == "enum" else keyword
    return Field(name, slot, kind, declared.startswith("["), names, int(default or 0))


@cache
def _declarations() -> dict[str, str]:
    text = Path(__file__).with_suffix(".txt").read_text("ascii").replace("\n    ", " ")
    lines = (line.split(maxsplit=2) for line in text.splitlines() if line[:1].isalpha())
    return {name: f"{keyword} {body}" for keyword, name, body in lines}
