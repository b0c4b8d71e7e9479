"""Quoting what another program printed."""

import re

_ROUTINE = re.compile(r"INFO: |VERBOSE: |I\d{4} |WARNING: All log messages before")
_TRACEBACK = re.compile(r"^Traceback \(most recent call last\):\n(?:[ \t].*\n)*", re.MULTILINE)
_LINES = 8
_COLUMNS = 600


def quoted(*texts: str) -> str:
    """The last lines that tell something, each indented on a line of its own; "" if none do."""
    lines = (line.strip() for line in _TRACEBACK.sub("", "\n".join(texts)).splitlines())
    telling = dict.fromkeys(line for line in lines if line and not _ROUTINE.match(line))
    return "".join(f"\n  {_printable(line[:_COLUMNS])}" for line in list(telling)[-_LINES:])


def _printable(line: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
