"""Recipe text for people to read: literals that read back exactly, in lines of 100 columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from flatbuf.dtype import Array
from flatbuf.recipe.parsing.syntax import to_bytes

WIDTH = 100
_INDENT = "  "


@dataclass(frozen=True)
class Values:
    """A repeated field. With no values it is left out."""

    name: str
    literals: Sequence[str]


class Braces:
    """A block. If it needs several lines, the items of a row share one where they fit."""

    def __init__(self, name: str, *rows: "Item | list[Item]") -> None:
        self.name = name
        listed = (row if isinstance(row, list) else [row] for row in rows)
        self.rows = [kept for row in listed if (kept := list(filter(_is_given, row)))]


Item = str | Values | Braces | None


def lines(item: Item, indent: str = "") -> Iterator[str]:
    if not _is_given(item):
        return
    if flat := _flat([item], WIDTH - len(indent)):
        yield indent + flat
    elif isinstance(item, Braces):
        inner = indent + _INDENT
        yield f"{indent}{item.name} {{"
        for row in item.rows:
            if flat := _flat(row, WIDTH - len(inner)):
                yield inner + flat
            else:
                yield from (line for part in row for line in lines(part, inner))
        yield f"{indent}}}"
    elif isinstance(item, Values):
        yield from _wrapped(item, indent)
    else:
        yield f"{indent}{item}"


def setting(name: str, value: object, default: object = None) -> str | None:
    """`name: value`, or None if that is the default."""
    return None if value == default else f"{name}: {literal(value)}"


def literal(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return numbers(np.array([value], np.float32))[0]
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, bytes):
        return _string(value.decode("ascii", "surrogateescape"))
    return str(value)


def numbers(values: Array) -> list[str]:
    """The shortest digits that give each value back."""
    values = values.reshape(-1)
    if values.dtype.kind != "f":
        return list(map(literal if values.dtype.kind in "bO" else str, values.tolist()))
    texts = [str(value) for value in values]
    # A recipe's numbers pass through a double, and rounding twice can land on a neighbour.
    read = np.array(list(map(float, texts))).astype(values.dtype)
    for index in np.flatnonzero(read != values).tolist():
        sign = "-" * bool(np.signbit(values[index]))
        texts[index] = sign + repr(abs(float(values[index])))
    return texts


def _string(text: str) -> str:
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    if not text.isprintable():
        text = "".join(
            char if char.isprintable() else "".join(f"\\x{byte:02x}" for byte in to_bytes(char))
            for char in text
        )
    return f'"{text}"'


def _is_given(item: Item) -> bool:
    return bool(item.literals if isinstance(item, Values) else item)


def _flat(items: Sequence[Item], room: int) -> str | None:
    """The items on one line, if they fit."""
    parts = []
    for item in items:
        if isinstance(item, Braces):
            inside = _flat([part for row in item.rows for part in row], room)
            if inside is None:
                return None
            parts.append(f"{item.name} {{ {inside}{' ' * bool(inside)}}}")
        elif isinstance(item, Values):
            joined = ", ".join(item.literals[:room])
            parts.append(f"{item.name}: {joined if len(item.literals) == 1 else f'[{joined}]'}")
        else:
            parts.append(str(item))
    line = " ".join(parts)
    return line if len(line) <= room else None


def _wrapped(item: Values, indent: str) -> Iterator[str]:
    inner = indent + _INDENT
    per_line = (WIDTH - len(inner)) // (max(map(len, item.literals)) + 2)
    if per_line < 2 or len(item.literals) == 1:
        yield from (f"{indent}{item.name}: {value}" for value in item.literals)
        return
    yield f"{indent}{item.name}: ["
    for start in range(0, len(item.literals), per_line):
        more = start + per_line < len(item.literals)
        yield inner + ", ".join(item.literals[start : start + per_line]) + "," * more
    yield f"{indent}]"
