"""What the names of the files in a folder of samples, or in a dump, tell."""

import re
from pathlib import Path


def is_hidden(relative: Path) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in relative.parts)


def plain_name(name: str) -> str:
    """A name without the characters, such as / and :, that a file name cannot keep."""
    return re.sub(r"\W", "_", name)


def natural_order(path: Path) -> tuple[list[str | int], str]:
    """2.npy comes before 10.npy."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], str(path)
