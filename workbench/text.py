"""Text for a terminal: users' words made harmless, and laid out in 100 columns."""

import textwrap
import unicodedata
from collections.abc import Sequence

WIDTH = 100


def printable(text: str, keep: str = "") -> str:
    """Spell out control and format characters, so that they cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text
    )


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def shorten(text: str, limit: int) -> str:
    """Printable, and cut in the middle: converters' names differ at both ends."""
    text = printable(text)
    if width(text) <= limit:
        return text
    keep = limit - 3
    while width(short := f"{text[: keep // 2]}...{text[len(text) - (keep + 1) // 2 :]}") > limit:
        keep -= 1
    return short


def wrap(text: str, first: str = "", rest: str | None = None) -> list[str]:
    """Printable lines that fit, behind the given indents."""
    rest = " " * len(first) if rest is None else rest
    lines: list[str] = []
    for paragraph in printable(text, keep="\n").split("\n"):
        room = WIDTH if paragraph.isascii() else WIDTH - min(WIDTH // 2, _extra_width(paragraph))
        indent = rest if lines else first
        lines += textwrap.wrap(
            paragraph, room, initial_indent=indent, subsequent_indent=rest, break_on_hyphens=False
        )
    return lines


def table(header: Sequence[str], rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    """Aligned lines. A heading that starts with ">" aligns its column to the right.

    Where the table is too wide, its widest left-aligned columns are shortened.
    """
    right = [heading.startswith(">") for heading in header]
    cells = [[h.removeprefix(">") for h in header], *([printable(c) for c in row] for row in rows)]
    widths = [max(width(row[column]) for row in cells) for column in range(len(header))]
    for _ in range(len(indent) + sum(widths) + 2 * (len(widths) - 1) - WIDTH):
        widest = max(range(len(widths)), key=lambda column: (not right[column], widths[column]))
        if widths[widest] <= 8:
            break
        widths[widest] -= 1

    def padded(cell: str, room: int, to_right: bool) -> str:
        cell = shorten(cell, max(room, 3))
        gap = " " * (room - width(cell))
        return gap + cell if to_right else cell + gap

    return [(indent + "  ".join(map(padded, row, widths, right))).rstrip() for row in cells]


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """Never "0%" or "100%" unless it is exactly that."""
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{share:.0%}" if share in (0, 1) else f"{share:.1%}"


def dimensions(shape: Sequence[int]) -> str:
    return f"[{','.join(map(str, shape))}]"


def _extra_width(text: str) -> int:
    return max(0, width(text) - len(text))
