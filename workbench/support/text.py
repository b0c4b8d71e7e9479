"""Text for a terminal: users' words made harmless, and laid out in 100 columns."""

import re
import textwrap
from collections.abc import Sequence

from flatbuf.wording import counted
from flatbuf.wording import printable as printable
from flatbuf.wording import shorten as shorten
from flatbuf.wording import width as width

WIDTH = 100

count = counted

_COMMAND = re.compile(r"`(?:workbench|ssh|adb) [^`]*`|(?:^|(?<=: ))(?:workbench|pip) [a-z].*")


def harmless(message: str) -> str:
    """Printable. Our own line breaks stay, and those inside a quoted name are spelled out."""
    if not quotes_source(message):
        message = re.sub(r'"[^"]*"', lambda name: printable(name[0]), message)
    return printable(message, keep="\n")


def quotes_source(message: str) -> bool:
    """Whether it shows a recipe's line with a mark under it, a layout that must stay."""
    return bool(re.search(r"\n *\d+ \|.*\n *\| *\^", message))


def wrap(text: str, first: str = "", rest: str | None = None) -> list[str]:
    """Printable lines that fit, behind the given indents. A command stays whole, fit or not."""
    rest = " " * len(first) if rest is None else rest
    lines: list[str] = []
    for paragraph in harmless(text).split("\n"):
        room = WIDTH if paragraph.isascii() else WIDTH - min(WIDTH // 2, _extra_width(paragraph))
        glued, commands = _COMMAND.subn(lambda command: command[0].replace(" ", "\0"), paragraph)
        wrapped = textwrap.wrap(
            glued,
            room,
            initial_indent=rest if lines else first,
            subsequent_indent=rest,
            break_long_words=not commands,
            break_on_hyphens=False,
        )
        lines += (line.replace("\0", " ") for line in wrapped)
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


def listed(names: Sequence[str]) -> str:
    """The first few, in quotes."""
    shown = ", ".join(f'"{name}"' for name in names[:6])
    return shown if len(names) <= 6 else f"{shown} and {len(names) - 6:,} more"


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
