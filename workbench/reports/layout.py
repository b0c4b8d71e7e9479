"""Fits the terminal report's commands, sentences and tables into its width."""

import re
import shlex
from collections.abc import Sequence

from workbench.support.text import WIDTH, printable, shorten, table, width, wrap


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


def table_of_names(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """A name that is too long for the first column stands above its row."""
    titles = [heading.removeprefix(">") for heading in header]
    widths = [max(map(width, column)) for column in zip(titles, *rows, strict=True)]
    room = WIDTH - sum(size + 2 for size in widths) + widths[0]
    are_long = [width(printable(name)) > room for name, *_ in rows]
    cells = [
        ["" if is_long else row[0], *row[1:]] for row, is_long in zip(rows, are_long, strict=True)
    ]
    heading, *body = table(header, cells)
    lines = [heading]
    for row, is_long, line in zip(rows, are_long, body, strict=True):
        for part in _folded(shorten(row[0], 2 * WIDTH - 4), WIDTH - 2) if is_long else ():
            lines += sentence(part, "  ")
        lines.append(line)
    return lines


def table_with_rules(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Where the table is tight, rules go on in the next line: half a name would mislead."""
    at = header.index("rules")
    titles = [heading.removeprefix(">") for heading in header]
    widths = [max(map(width, column)) for column in zip(titles, *rows, strict=True)]
    room = WIDTH - sum(size + 2 for size in widths) + widths[at]
    cells = [_folded(row[at], room) for row in rows]
    if any(width(line) > room for lines in (["rules"], *cells) for line in lines):
        return _rules_beneath(header, rows, at)
    folded: list[list[str]] = []
    for row, (first, *more) in zip(rows, cells, strict=True):
        folded.append([*row[:at], first, *row[at + 1 :]])
        folded += ([line if n == at else "" for n in range(len(row))] for line in more)
    return table(header, folded)


def _folded(names: str, room: int) -> list[str]:
    lines = [""]
    for name in re.split(r"(?<=[/+ ])", names):
        if lines[-1] and width(lines[-1] + name.rstrip()) > room:
            lines.append("")
        lines[-1] += name
    return [line.rstrip() for line in lines]


def _rules_beneath(header: Sequence[str], rows: Sequence[Sequence[str]], at: int) -> list[str]:
    titles, *cells = ([*row[:at], *row[at + 1 :]] for row in (header, *rows))
    heading, *body = table(titles, cells)
    lines = [heading]
    for line, row in zip(body, rows, strict=True):
        lines += [line, *(sentence(row[at], "      rules: ") if row[at] != "-" else ())]
    return lines
