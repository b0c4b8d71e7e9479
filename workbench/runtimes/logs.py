"""Quoting what another program printed."""

import re
from collections.abc import Iterator

from workbench.support.text import printable

_ROUTINE = re.compile(
    r"INFO: |VERBOSE: |I\d{4} |WARNING: (All log messages|Logging) before|Warning: maxDynamic"
    # CompiledModel looks for every vendor's NPU, and traces an error through lines without text.
    r"|WARNING: \[(compiler_plugin|npu_registry)|└ Could not load shared library \S*/vendors/"
    r"|(└ )?ERROR: \[\S+\]$"
)
_TRACEBACK = re.compile(r"^Traceback \(most recent call last\):\n(?:[ \t].*\n)*", re.MULTILINE)
_RUN_ON = re.compile(r"(?<=\.)(?=(?:Tensor|Node number) \d)")
_LINES = 8
_COLUMNS = 600
_OPENING = 24


def quoted(*texts: str) -> str:
    """The last lines that tell something, each indented on a line of its own; "" if none do.

    Of the lines that differ only in their numbers, the first stands for all.
    """
    alike: dict[str, dict[str, None]] = {}
    for line in map(str.strip, _TRACEBACK.sub("", "\n".join(texts)).splitlines()):
        if line and not _ROUTINE.match(line):
            for message in _messages(line):
                alike.setdefault(re.sub(r"\d+", "0", message), {})[message] = None
    return "".join(
        f"\n  {printable(_cut(first))}" + f" (and {len(others):,} more like it)" * bool(others)
        for first, *others in list(alike.values())[-_LINES:]
    )


def _messages(line: str) -> Iterator[str]:
    """LiteRT joins its messages with nothing between them, and repeats one for each tensor."""
    opening = re.escape(line[:_OPENING])
    for message in re.split(rf"(?<=\.)(?={opening})", line) if len(line) > _OPENING else [line]:
        yield _RUN_ON.sub(" ", message)


def _cut(line: str) -> str:
    return line if len(line) <= _COLUMNS else f"{line[:_COLUMNS].rsplit(' ', 1)[0]} ..."
