"""Results to standard output; progress, warnings and errors to standard error."""

import io
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import typer

from workbench.text import printable, wrap

_COLOURS = {
    "green": ("PASS", "exact"),
    "cyan": ("explained", "within"),
    "yellow": ("unchecked",),
    "red": ("FAIL", "ERROR", "unexplained"),
}
_COLOUR_OF = {word: colour for colour, words in _COLOURS.items() for word in words}
# Progress on a terminal is redrawn in place; in a log every update is a line, so they are rare.
_TERMINAL_PAUSE, _LOG_PAUSE = 0.5, 10.0


def tolerate_any_encoding() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def show(text: str | Iterable[str]) -> None:
    """Print text or lines. On a terminal, verdicts are coloured."""
    joined = text if isinstance(text, str) else "\n".join(text)
    joined = printable(joined, keep="\n").removesuffix("\n")
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        words = rf"(?<!\S)({'|'.join(_COLOUR_OF)})(?=  |,|$| on )"
        joined = re.sub(
            words, lambda word: typer.style(word[0], fg=_COLOUR_OF[word[0]]), joined, flags=re.M
        )
    print(joined, flush=True)


def warn(*messages: str) -> None:
    for message in messages:
        _tell("warning: ", message)


def note(*messages: str) -> None:
    for message in messages:
        _tell("note: ", message)


def error(message: str) -> None:
    print(printable(message, keep="\n"), file=sys.stderr)


def is_one_screen() -> bool:
    """Whether a reader sees results and errors together, so that nothing need be said twice."""
    return sys.stdout.isatty() and sys.stderr.isatty()


@contextmanager
def progress(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with (done, total). Short work shows nothing."""
    on_terminal = sys.stderr.isatty()
    pause = _TERMINAL_PAUSE if on_terminal else _LOG_PAUSE
    start = shown = time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal shown
        if (now := time.monotonic()) - shown >= pause and done != total:
            shown = now
            line = f"{done:,} of {total:,} {unit}" if total else f"{done:,} {unit}"
            if total and done:
                line += f", about {(now - start) * (total - done) / done:.0f} s to go"
            sys.stderr.write(f"\r\x1b[K{line}" if on_terminal else f"{line}\n")
            sys.stderr.flush()

    try:
        yield update
    finally:
        if on_terminal and shown != start:
            sys.stderr.write("\r\x1b[K")


def _tell(label: str, message: str) -> None:
    # A message of several lines quotes source text, whose layout must stay.
    lines = [label + printable(message, keep="\n")] if "\n" in message else wrap(message, label)
    print(*lines, sep="\n", file=sys.stderr)
