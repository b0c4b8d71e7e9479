"""Results to standard output; progress, warnings and errors to standard error."""

import io
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import typer

from workbench.support.errors import InputError
from workbench.support.text import harmless, printable, quotes_source, wrap

_COLOURS = {
    "green": ("PASS", "exact"),
    "cyan": ("explained", "within"),
    "yellow": ("WARN", "unchecked"),
    "red": ("FAIL", "ERROR", "unexplained"),
}
_COLOUR_OF = {word: colour for colour, words in _COLOURS.items() for word in words}
_CI_COMMAND = re.compile(r"^\s*::|##(?=(?:vso)?\[)", re.MULTILINE)
# Progress on a terminal is redrawn in place; in a log every update is a line, so they are rare.
_TERMINAL_PAUSE, _LOG_PAUSE = 0.5, 10.0


def prepare_streams() -> None:
    """A stream that was closed, or that cannot spell a name, must not end the run."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def show(text: str | Iterable[str]) -> None:
    """Print text or lines. On a terminal, verdicts are coloured."""
    joined = printable(text, keep="\n") if isinstance(text, str) else "\n".join(map(harmless, text))
    joined = _disarmed(joined).removesuffix("\n")
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        words = rf"(?<!\S)({'|'.join(_COLOUR_OF)})(?=  |,|$| on )"
        joined = re.sub(
            words, lambda word: typer.style(word[0], fg=_COLOUR_OF[word[0]]), joined, flags=re.M
        )
    with writing(sys.stdout):
        print(joined, flush=True)


@contextmanager
def writing(stream: TextIO) -> Iterator[None]:
    """A reader that stops early, as `head` does, changes neither the work nor the exit code."""
    try:
        yield
    except OSError as error:
        # What is still buffered would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot write to standard output: {error.strerror}.") from error


def warn(*messages: str) -> None:
    for message in messages:
        _tell("warning: ", message)


def note(*messages: str) -> None:
    for message in messages:
        _tell("note: ", message)


def error(message: str) -> None:
    _to_stderr(harmless(message) + "\n")


def is_one_screen() -> bool:
    """Whether results and errors go to one terminal or log, so that nothing need be said twice."""
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except OSError:
        return False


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
            _to_stderr(f"\r\x1b[K{line}" if on_terminal else f"{line}\n")

    try:
        yield update
    finally:
        if on_terminal and shown != start:
            _to_stderr("\r\x1b[K")


def _tell(label: str, message: str) -> None:
    is_laid_out = quotes_source(message)
    lines = [label + harmless(message)] if is_laid_out else wrap(printable(message), label)
    _to_stderr("\n".join([*lines, ""]))


def _disarmed(text: str) -> str:
    """CI services obey a line that starts with `::`, or that holds `##[`. A name may do either."""
    return _CI_COMMAND.sub(lambda found: f"{found[0][:-1]}\\x{ord(found[0][-1]):02x}", text)


def _to_stderr(text: str) -> None:
    with writing(sys.stderr):
        print(_disarmed(text), end="", file=sys.stderr, flush=True)
