"""Collects what is wrong with a recipe, and says where, what and what to do."""

import unicodedata
from dataclasses import dataclass, field
from typing import NoReturn

from flatbuf.errors import InputError
from flatbuf.wording import printable, width

MOST_SHOWN = 20
_EXCERPT = 88


def character(char: str) -> str:
    """Its number and name, since it may look just like another."""
    return f"U+{ord(char):04X} {unicodedata.name(char, 'without a name')}"


@dataclass
class Problems:
    """A place is an offset into `text`."""

    source: str
    text: str
    errors: list[tuple[int, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def error(self, at: int, cause: str, way_out: str) -> None:
        if len(self.errors) == MOST_SHOWN:
            raise InputError(f"{self._report()}\n\nStopped after {MOST_SHOWN} errors.")
        self.errors.append((at, f"{self._place(at)}: {cause}\n{self._excerpt(at)}\n{way_out}"))

    def fatal(self, at: int, cause: str, way_out: str) -> NoReturn:
        """An error after which the rest of the text means nothing."""
        self.error(at, cause, way_out)
        raise InputError(self._report())

    def warn(self, at: int, message: str) -> None:
        if len(self.warnings) < MOST_SHOWN:
            self.warnings.append(f"{self._place(at)}: {message}")
        elif len(self.warnings) == MOST_SHOWN:
            self.warnings.append(f"{printable(self.source)}: further warnings are not shown")

    def stop_if_any(self) -> None:
        if self.errors:
            raise InputError(self._report())

    def line(self, at: int) -> int:
        return self.text.count("\n", 0, at) + 1

    def _report(self) -> str:
        return "\n\n".join(message for _, message in sorted(self.errors))

    def _line_start(self, at: int) -> int:
        return self.text.rfind("\n", 0, at) + 1

    def _place(self, at: int) -> str:
        return f"{printable(self.source)}:{self.line(at)}:{at - self._line_start(at) + 1}"

    def _excerpt(self, at: int) -> str:
        """The line with a caret under it, or the part of a long line around the place."""
        start = self._line_start(at)
        first = start if at - start < _EXCERPT - 16 else at - _EXCERPT // 2
        before = ("…" if first > start else "") + _visible(self.text[first:at])
        rest = self.text[at : first + _EXCERPT + 1].partition("\n")[0]
        if at + len(rest) > first + _EXCERPT:
            rest = rest[:-1] + "…"
        number = f"{self.line(at):5}"
        shown = f"{number} | {before}{_visible(rest)}".rstrip()
        return f"{shown}\n{' ' * len(number)} | {' ' * width(before)}^"


def _visible(text: str) -> str:
    return printable(text.replace("\t", "  ").replace("\xa0", " "))
