"""Fits the terminal report's commands, sentences and tables into its width."""

import re
import shlex
from collections.abc import Sequence

from workbench.text import WIDTH, printable, table, width, wrap


def command_lines(command: str, indent: str) -> list[str]:
    """A shell command, continued over lines so that it both fits and can be pasted."""
    lines = [indent]
    for word in map(printable, shlex.split(command)):
        first, *more = _quoted_pieces(word, WIDTH - len(indent) - 4)
        if lines[-1].strip() and width(lines[-1] + first) + 2 > WIDTH:
            lines[-1:] = [f"{lines[-1]}\\", f"{indent}  "]
        lines[-1] += first
        for piece in more:  # A word goes on only where its next line has no indent.
            lines[-1:] = [f"{lines[-1]}\\", piece]
        lines[-1] += " "
    return [line.rstrip() for line in lines]


def _quoted_pieces(word: str, room: int) -> list[str]:
    pieces = [""]
    for character in word:
        if width(shlex.quote(pieces[-1] + character)) > room:
            pieces.append("")
        pieces[-1] += character
    return list(map(shlex.quote, pieces))


def sentence(text: str, first: str = "", rest: str | None = None) -> list[str]:
    """Wrapped as one paragraph, so that a line break in a name cannot start a line."""
    return wrap(printable(text), first, rest)


def table_with_rules(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Where the table is tight, rules go on in the next line: half a name would mislead."""
    at = header.index("rules")
    titles = [heading.removeprefix(">") for heading in header]
    widths = [max(map(width, column)) for column in zip(titles, *rows, strict=True)]
    room = WIDTH - sum(size + 2 for size in widths) + widths[at]
    folded = []
    for row in rows:
        lines = [""]
        for rule in re.split(r"(?<=[/+ ])", row[at]):
            if lines[-1] and width(lines[-1] + rule.rstrip()) > room:
                lines.append("")
            lines[-1] += rule
        for number, line in enumerate(lines):
            others = [""] * len(row) if number else row
            folded.append([*others[:at], line.rstrip(), *others[at + 1 :]])
    return table(header, folded)
