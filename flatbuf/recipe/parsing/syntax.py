"""Protobuf's text format, read into a tree that remembers where everything stood."""

import re
from array import array
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NoReturn

from flatbuf.recipe import limits
from flatbuf.recipe.problems import Problems, character
from flatbuf.wording import quoted

QUOTES = "\"'“”„‘’‚"

_SKIP = r"[\s\u200b\ufeff]*+(?:#[^\n]*+[\s\u200b\ufeff]*+)*+"
_STRING = "|".join(
    rf"[{opening}][^{closing}\\\n]*+(?:\\.[^{closing}\\\n]*+)*+[{closing}]"
    for opening, closing in (('"', '"'), ("'", "'"), ("“”„", '“”"'), ("‘’‚", "‘’'"))
)
_SCALAR = rf"(?:{_STRING})(?:{_SKIP}(?:{_STRING}))*+|(?:-[ ]*+)?[-+.A-Za-z0-9_]++"
_NAME = r"[A-Za-z_][A-Za-z0-9_]*+"

# One match for a whole `name: value` is what makes a million arguments quick.
_FIELD = re.compile(
    rf"{_SKIP}({_NAME}){_SKIP}(?::{_SKIP}({_SCALAR})(?!{_SKIP}:){_SKIP}[,;]?|:?{_SKIP}([{{<\[]))"
)
_ITEM = re.compile(rf"{_SKIP}(?:({_SCALAR}){_SKIP}([,\]])?|([{{<]))")
# The plainly written values of one field, however many. It never needs to match all of them.
_PLAIN_STRING = r'"[^"\\\n]*+"'
_PLAIN_LIST = rf"\[(?:[-+.\w\s,]++|{_PLAIN_STRING})*+\]"
_PLAIN_VALUE = rf" *+: *+(?:{_PLAIN_STRING}|[-+.\w]++|{_PLAIN_LIST})[,;]?"
_RUN = re.compile(rf"({_NAME}){_PLAIN_VALUE}(?:\s*+\1{_PLAIN_VALUE})*+", re.ASCII)
_MARK = re.compile(rf"{_SKIP}(.?)")
_SEPARATOR = re.compile(rf"{_SKIP}[,;]?")
_HALF_FIELD = re.compile(rf"({_NAME}){_SKIP}(:?){_SKIP}")
_ONE_STRING = re.compile(rf"{_SKIP}({_STRING})")
_CODE = re.compile(rf"(?:[^{QUOTES}#]++|{_STRING})*+")
_ESCAPE = re.compile(rb"\\([0-7]{1,3}|[xX][0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_SIMPLE_ESCAPES = dict(zip(b"abfnrtv\\'\"?", b"\a\b\f\n\r\t\v\\'\"?", strict=True))
_CLOSING = {"{": "}", "<": ">"}


@dataclass(slots=True)
class Field:
    """Every value given under one name in a block. A scalar is still its text."""

    at: int
    values: "list[str | Block]" = field(default_factory=list)
    places: "array[int]" = field(default_factory=lambda: array("i"))
    listed: bool = False


@dataclass(slots=True)
class Block:
    at: int
    fields: dict[str, Field] = field(default_factory=dict)


def parse(problems: Problems, skipped: Collection[str] = ()) -> Block:
    """The tree of `problems.text`. Reading stops at the first error of syntax.

    The `skipped` fields may be left out, which is many times faster than reading them.
    """
    _check_counts(problems)
    root = Block(0)
    _Parser(problems, skipped).fill(root, 0, closing="", depth=0)
    return root


def is_code(text: str, at: int) -> bool:
    """Whether the place lies outside every string and comment."""
    return _CODE.fullmatch(text, text.rfind("\n", 0, at) + 1, at) is not None


def unquote(token: str) -> str:
    """What a string, or several adjacent ones, stands for. Stray bytes become surrogates."""
    inside = token[1:-1]
    if token[0] == '"' == token[-1] and '"' not in inside and "\\" not in inside:
        return inside
    parts = (to_bytes(part[1:-1]) for part in _ONE_STRING.findall(token))
    return b"".join(_ESCAPE.sub(_unescape, part) for part in parts).decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _unescape(escape: re.Match[bytes]) -> bytes:
    kind, digits = escape[1][:1], escape[1][1:]
    if kind in b"01234567" and int(escape[1], 8) < 256:
        return bytes([int(escape[1], 8)])
    if kind in b"xX" and digits:
        return bytes([int(digits, 16)])
    if digits and kind in b"uU" and int(digits, 16) <= 0x10FFFF:
        return chr(int(digits, 16)).encode()
    if kind[0] in _SIMPLE_ESCAPES:
        return bytes([_SIMPLE_ESCAPES[kind[0]]])
    raise ValueError(escape[0])


def _check_counts(problems: Problems) -> None:
    """Counting marks is an estimate from above, but takes no time and no memory."""
    for marks, limit, what in (("{<", limits.BLOCKS, "blocks"), (":,", limits.VALUES, "values")):
        if sum(map(problems.text.count, marks)) > limit:
            cause = f"a recipe may hold {limit:,} {what} at most"
            problems.fatal(0, cause, "Split the model, or move its constants to .npy files.")


class _Parser:
    def __init__(self, problems: Problems, skipped: Collection[str]) -> None:
        self.problems, self.skipped = problems, skipped
        self.text = problems.text

    def fill(self, block: Block, at: int, closing: str, depth: int) -> int:
        """Reads fields into `block` and returns the place after its closing mark."""
        text, fields = self.text, block.fields
        while found := _FIELD.match(text, at):
            name, scalar, opening = found.groups()
            if name in self.skipped and (run := _RUN.match(text, found.start(1))):
                at = run.end()
                continue
            entry = fields.get(name) or fields.setdefault(name, Field(found.start(1)))
            at = found.end()
            if scalar:
                entry.values.append(scalar)
                entry.places.append(found.start(2))
                continue
            if opening == "[":
                at = self._list(entry, at, depth)
            else:
                at = self._block(entry, found.start(1), at, depth)
            at = self._match(_SEPARATOR, at).end()
        mark = self._match(_MARK, at)
        if mark[1] != closing:
            self._explain(block, mark.start(1), closing)
        return mark.end()

    def _block(self, entry: Field, start: int, at: int, depth: int) -> int:
        if depth == limits.NESTING:
            cause = f"blocks are nested more than {limits.NESTING} deep"
            self.problems.fatal(start, cause, 'Look for a missing "}" above.')
        block = Block(start)
        entry.values.append(block)
        entry.places.append(start)
        return self.fill(block, at, _CLOSING[self.text[at - 1]], depth + 1)

    def _list(self, entry: Field, at: int, depth: int) -> int:
        entry.listed = True
        while item := _ITEM.match(self.text, at):
            scalar, mark, opening = item.groups()
            at = item.end()
            if opening:
                after = self._match(_MARK, self._block(entry, at - 1, at, depth))
                mark, at = after[1], after.end() if after[1] in (",", "]") else after.start(1)
            else:
                entry.values.append(scalar)
                entry.places.append(item.start(1))
            if mark == "]":
                return at
            if mark != ",":
                self._unexpected(at, '"," or "]"', "Write a list as [1, 2, 3].")
        end = self._match(_MARK, at)
        if end[1] != "]":
            self._unexpected(end.start(1), 'a value or "]"', "Write a list as [1, 2, 3].")
        return end.end()

    def _match(self, pattern: re.Pattern[str], at: int) -> re.Match[str]:
        found = pattern.match(self.text, at)
        assert found, "the pattern also matches nothing"
        return found

    def _explain(self, block: Block, at: int, closing: str) -> NoReturn:
        """Says why what stands at `at` is neither a field nor the end of `block`."""
        char = self.text[at : at + 1]
        if not char:
            self.problems.fatal(block.at, "this block is never closed", f'Add its "{closing}".')
        if char in "}>" and not closing:
            self.problems.fatal(at, f'this "{char}" closes nothing', "Remove it.")
        if half := _HALF_FIELD.match(self.text, at):
            name = quoted(half[1])
            way_out = "Write a field as name: value, and a block as name { … }."
            if not half[2]:
                self._unexpected(half.end(), f'":" or "{{" after {name}', way_out)
            if _HALF_FIELD.match(self.text, half.end()):
                self.problems.fatal(at, f"{name} has no value", way_out)
            self._unexpected(half.end(), f"a value for {name}", way_out)
        way_out = 'Fields are written as name: value, and comments start with "#".'
        if char in "-0123456789" + QUOTES:
            way_out = "Several values go in a list, as in dim: [1, 2]; a fraction is written 0.5."
        self._unexpected(at, f'a field or "{closing}"' if closing else "a field", way_out)

    def _unexpected(self, at: int, wanted: str, way_out: str) -> NoReturn:
        char = self.text[at : at + 1]
        if not char:
            cause = f"the recipe ends where {wanted} should follow"
            self.problems.fatal(len(self.text.rstrip()), cause, way_out)
        if char in QUOTES and not _ONE_STRING.match(self.text, at):
            way_out = "Add the quote, of the same kind as the first: straight or curly."
            self.problems.fatal(at, "this string is not closed on its line", way_out)
        found = "a string" if char in QUOTES else quoted(char)
        if char == "\x1b":
            found, way_out = "a terminal's colour code", "Save the text without colours."
        elif not char.isascii() and char not in QUOTES:
            found += f" ({character(char)})"
            way_out = "Outside strings and comments, write plain ASCII."
        self.problems.fatal(at, f"expected {wanted}, but found {found}", way_out)
