"""The folder that keeps each passed job's record, for `--resume`."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from workbench.support.errors import InputError
from workbench.support.files import write_file


class Records:
    """A file for each target and set of runtimes. What cannot be kept is only warned of."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.warnings: list[str] = []

    def read(self, name: str, runtimes: Sequence[str]) -> bytes | None:
        with suppress(OSError):
            return self._path(name, runtimes).read_bytes()
        return None

    def keep(self, name: str, runtimes: Sequence[str], record: str) -> None:
        # On ext4, replacing a file waits for the disk, and the job processes would wait too.
        self.forget(name, runtimes)
        try:
            write_file(self._path(name, runtimes), record)
        except InputError as error:
            self.warnings = self.warnings or [f"Results are not kept for --resume: {error}"]

    def forget(self, name: str, runtimes: Sequence[str]) -> None:
        with suppress(OSError):
            self._path(name, runtimes).unlink()

    def _path(self, name: str, runtimes: Sequence[str]) -> Path:
        key = hashlib.sha256(ascii([name, *runtimes]).encode()).hexdigest()[:32]
        return self._folder / f"{key}.json"
