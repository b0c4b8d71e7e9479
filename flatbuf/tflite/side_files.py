"""Constants that a model keeps in files beside it: the schema's external buffers."""

from pathlib import Path

import numpy as np

from flatbuf.dtype import Array
from flatbuf.tflite.decoder import Record


class Unavailable(Exception):
    """The constant cannot be had. The text says why, in a few words."""


class SideFiles:
    def __init__(self, root: Record, folder: Path | None) -> None:
        self._folder = folder
        self._names = [group["name"] for group in root["external_buffer_groups"]]
        self._buffers = {buffer["id"]: buffer for buffer in root["external_buffers"]}
        self._files: dict[str, Array] = {}

    @property
    def paths(self) -> tuple[Path, ...]:
        """Those that were read, relative to the model's folder."""
        return tuple(map(Path, self._files))

    def stored(self, number: int) -> Array:
        buffer = self._buffers.get(number)
        if buffer is None or buffer["group"] >= len(self._names):
            raise Unavailable(f"it does not list external buffer {number}")
        name, end = self._names[buffer["group"]], buffer["offset"] + buffer["length"]
        if buffer["packing"] not in ("", "unpacked"):
            raise Unavailable(f'the packing "{buffer["packing"][:100]}" is unknown')
        if name not in self._files:
            self._files[name] = self._read(name)
        if end > (size := self._files[name].size):
            raise Unavailable(f"{name} has {size:,} bytes, and needs {end:,}")
        return self._files[name][buffer["offset"] : end]

    def _read(self, name: str) -> Array:
        # A model from elsewhere must not lead us to copy any file of this machine into a report.
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise Unavailable(f"{name[:200]} is outside the model's folder")
        try:
            if self._folder is None or not (self._folder / name).is_file():
                raise Unavailable(f"{name[:200]} is not beside the model")
            return np.frombuffer((self._folder / name).read_bytes(), np.uint8)
        except OSError as error:
            raise Unavailable(f"{name[:200]}: {error.strerror}") from None
