"""The files that a recipe names. They stay inside its folder, and are never unpickled."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from io import BytesIO
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np

from flatbuf.dtype import Array
from flatbuf.wording import counted, quoted

Folder = Path | Mapping[str, bytes | Array] | None
"""Where a recipe's data files are: on disk, in memory by name, or nowhere."""


class BadFile(Exception):
    """Its arguments are the cause and the way out."""


@dataclass(frozen=True)
class DataFiles:
    folder: Folder
    opened: set[str] = field(default_factory=set)
    """The files read from disk, as plain paths inside the folder."""
    _arrays: dict[tuple[str, int], Array] = field(default_factory=dict)

    def content(self, name: str, limit: int) -> bytes:
        with self._open(name) as stream:
            if _remaining(stream) > limit:
                raise BadFile(f"{quoted(name)} is too large", f"{limit:,} bytes are left for it.")
            return stream.read()

    def array(self, name: str, count: int) -> Array:
        """Operands that name the same file share its memory, and so one buffer in the model."""
        held = self.folder.get(name) if isinstance(self.folder, Mapping) else None
        if isinstance(held, np.ndarray):
            return held
        if (name, count) not in self._arrays:
            self._arrays[name, count] = self._read_array(name, count)
        return self._arrays[name, count]

    def _read_array(self, name: str, count: int) -> Array:
        """The header is checked first, so a false one costs no memory."""
        with self._open(name) as stream:
            shape, _, dtype = _header(stream, name)
            if dtype.kind not in "biufcS":
                cause = f"{quoted(name)} holds {'pickled objects' if dtype.hasobject else dtype}"
                raise BadFile(cause, "Save an array of numbers with numpy.save.")
            if prod(shape) != count or min(shape, default=0) < 0:
                cause = f"{quoted(name)} has shape {list(shape)}, not {counted(count, 'value')}"
                raise BadFile(cause, "Make the operand's shape and the file's agree.")
            if not dtype.itemsize or _remaining(stream) < count * dtype.itemsize:
                raise BadFile(f"{quoted(name)} is cut short", "Save or copy it again.")
            stream.seek(0)
            return np.lib.format.read_array(stream)

    def _open(self, name: str) -> BinaryIO:
        way_out = "Put the file beside the recipe, and give its relative path."
        if not isinstance(self.folder, Path):
            if self.folder and isinstance(content := self.folder.get(name), bytes):
                return BytesIO(content)
            raise BadFile(f"there is no folder to read {quoted(name)} from", way_out)
        try:
            path = Path(os.path.realpath(self.folder / name))
            if not path.is_relative_to(self.folder.resolve()):
                raise BadFile(f"{quoted(name)} leads outside the recipe's folder", way_out)
            if not path.is_file():  # Opening a pipe would wait for ever.
                raise BadFile(f"there is no file {quoted(name)} in the recipe's folder", way_out)
            spelt = Path(name)
            is_plain = not spelt.is_absolute() and ".." not in spelt.parts
            inside = spelt if is_plain else path.relative_to(self.folder.resolve())
            self.opened.add(inside.as_posix())
            return path.open("rb")
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "it is not a valid name"
            raise BadFile(f"cannot read {quoted(name)}: {reason}", way_out) from None


def _remaining(stream: BinaryIO) -> int:
    here = stream.tell()
    end = stream.seek(0, os.SEEK_END)
    stream.seek(here)
    return end - here


def _header(stream: BinaryIO, name: str) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    npy = np.lib.format
    start = BytesIO(stream.read(16384))  # A header's own length is not to be trusted.
    try:
        old = npy.read_magic(start) == (1, 0)
        header = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(start)
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError):
        raise BadFile(f"{quoted(name)} is not a .npy file", "Save it with numpy.save.") from None
    stream.seek(start.tell())
    return header
