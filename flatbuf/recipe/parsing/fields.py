"""Checks a parsed block against the fields that it may have, and gives its values their types."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isinf
from struct import pack, unpack
from typing import Any, cast

from flatbuf.errors import did_you_mean
from flatbuf.recipe.parsing.syntax import QUOTES, Block, Field, to_bytes, unquote
from flatbuf.recipe.problems import Problems
from flatbuf.wording import quoted

Scalar = Callable[[str], Any]
"""Turns a value's text into the value, or raises BadValue."""

_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]{1,40}|(0[0-7]{1,40})|0|[1-9][0-9]{0,40})")
_REAL = re.compile(
    r"([-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|inf(?:inity)?|nan))f?", re.IGNORECASE
)
_TRUTH = dict.fromkeys(("true", "True", "t", "1"), True)
_TRUTH |= dict.fromkeys(("false", "False", "f", "0"), False)


class BadValue(Exception):
    """Its arguments are what was expected, and the way out."""


@dataclass(frozen=True)
class Many:
    """A field that repeats."""

    kind: "Scalar | Message"


@dataclass(frozen=True)
class Message:
    """The fields that a block may have."""

    fields: "Mapping[str, Scalar | Message | Many]"
    required: tuple[str, ...] = ()
    keeps_others: bool = False
    """Whether other fields are left to the caller, as an operation's options are."""


@dataclass(slots=True)
class Node:
    """A checked block. A field with a bad value is left out, and the node is then not `sound`."""

    block: Block
    values: dict[str, Any] = field(default_factory=dict)
    sound: bool = True

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.values.get(name, default)

    def all(self, name: str) -> Sequence[Any]:
        values: Sequence[Any] = self.values.get(name, ())
        return values

    def at(self, name: str = "", index: int = 0) -> int:
        """Where a field's value stands; where the block does, if the field was not given."""
        entry = self.block.fields.get(name)
        return entry.places[index] if entry and index < len(entry.places) else self.block.at


def check(block: Block, message: Message, title: str, problems: Problems) -> Node:
    node = Node(block)
    errors = len(problems.errors)
    for name, entry in block.fields.items():
        if kind := message.fields.get(name):
            values = _values(name, entry, kind, problems)
            if values is not None:
                node.values[name] = values if isinstance(kind, Many) else values[0]
        elif not message.keeps_others:
            way_out = choices(name, list(message.fields), "It takes")
            problems.error(entry.at, f"{title} has no field {quoted(name)}", way_out)
    if len(problems.errors) == errors:  # Otherwise the missing field is likely the misspelt one.
        for name in message.required:
            if name not in block.fields:
                problems.error(block.at, f'this {title} has no "{name}"', f"Add {name}: …")
    node.sound = len(problems.errors) == errors
    return node


def choices(word: str, known: Sequence[str], lead: str = "Use one of") -> str:
    """The way out of a wrong word: the closest right one, or all of them."""
    return did_you_mean(word, known) or (f"{lead} {', '.join(known)}." if known else "Remove it.")


def _values(
    name: str, entry: Field, kind: Scalar | Message | Many, problems: Problems
) -> list[Any] | None:
    if isinstance(kind, Many):
        kind = kind.kind
    elif entry.listed:
        way_out = _as_block(name, kind) if isinstance(kind, Message) else "Remove the brackets."
        problems.error(entry.at, f'"{name}" does not take a list', way_out)
        return None
    elif len(entry.values) > 1:
        way_out = f"Keep this one or the one on line {problems.line(entry.at)}."
        problems.error(entry.places[1], f'"{name}" is given twice', way_out)
    if not isinstance(kind, Message) and Block not in map(type, entry.values):
        try:  # The quick way, for a million good values; the loop below finds the bad ones.
            return list(map(kind, cast(list[str], entry.values)))
        except BadValue:
            pass
    values = []
    for value, at in zip(entry.values, entry.places, strict=True):
        try:
            values.append(_value(name, value, kind, problems))
        except BadValue as bad:
            wanted, way_out = bad.args
            found = "a block" if isinstance(value, Block) else _shown(value)
            problems.error(at, f'"{name}" takes {wanted}, not {found}', way_out)
    return values if len(values) == len(entry.values) else None


def _value(name: str, value: str | Block, kind: Scalar | Message, problems: Problems) -> Any:
    if isinstance(value, str):
        if isinstance(kind, Message):
            raise BadValue("a block", _as_block(name, kind))
        return kind(value)
    if not isinstance(kind, Message):
        raise BadValue("a value", f"Write {name}: …")
    return check(value, kind, name, problems)


def _as_block(name: str, message: Message) -> str:
    example = "".join(f"{first}: … " for first in list(message.fields)[:1])
    return f"Write {name} {{ {example}}}"


def _shown(token: str) -> str:
    return f"the string {quoted(token[1:-1])}" if token[0] in QUOTES else quoted(token)[1:-1]


def string(token: str) -> str:
    return _unquoted(token)


def binary(token: str) -> bytes:
    return to_bytes(_unquoted(token))


def _unquoted(token: str) -> str:
    if token[0] not in QUOTES:
        raise BadValue("a string", f"Put it in quotes: {quoted(token)}")
    try:
        return unquote(token)
    except ValueError:
        raise BadValue("a string with C escapes", r"Write a backslash as \\.") from None


def argument(token: str) -> str:
    """A filler's argument: a string, whose quotes a number may do without."""
    return _unquoted(token) if token[0] in QUOTES else token.replace(" ", "")


def integer(low: int, high: int) -> Scalar:
    def convert(token: str) -> int:
        found = _INTEGER.fullmatch(token.replace(" ", ""))
        if not found:
            raise BadValue("a whole number", "Write digits only, without quotes.")
        value = int(found[0], 8 if found[1] else 0)
        if not low <= value <= high:
            raise BadValue(f"a number from {low} to {high}", "Use one in that range.")
        return value

    return convert


INT32 = integer(-(1 << 31), (1 << 31) - 1)
INT64 = integer(-(1 << 63), (1 << 63) - 1)


def real(token: str) -> float:
    """A float32, held as a Python float."""
    found = _REAL.fullmatch(token.replace(" ", ""))
    if not found:
        raise BadValue("a number", "Write it as 0.5 or 1e-3, without quotes.")
    try:
        value: float = unpack("<f", pack("<f", float(found[1])))[0]
        if isinf(value) and "n" not in token.lower():
            raise OverflowError
    except OverflowError:
        raise BadValue("a float32", "The largest is 3.4e38; write inf for infinity.") from None
    return value


def boolean(token: str) -> bool:
    if token not in _TRUTH:
        raise BadValue("true or false", "Write one of the two, without quotes.")
    return _TRUTH[token]


def one_of(members: Sequence[str]) -> Scalar:
    """An enum, given by a member's name or number. The value is the name."""
    names = {str(number): name for number, name in enumerate(members)} | {n: n for n in members}

    def convert(token: str) -> str:
        if token in names:
            return names[token]
        word = token.strip(QUOTES)
        way_out = "Remove the quotes." if word in members else choices(word, members)
        few = len(members) <= 6
        raise BadValue(" or ".join(members) if few else "one of the schema's names", way_out)

    return convert
