"""Writing an .npz a batch at a time, in memory that does not grow with the samples."""

import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from os import fstat
from pathlib import Path
from stat import S_ISREG
from tempfile import TemporaryFile
from types import SimpleNamespace, TracebackType
from typing import IO, Any, BinaryIO, Self, cast

import numpy as np

from flatbuf.dtype import Array, Shape
from workbench.support.errors import InputError
from workbench.support.files import whole_file


@dataclass
class _Entry:
    dtype: np.dtype[Any]
    shape: Shape
    count: int = 0
    pieces: list[tuple[int, int, np.dtype[Any]]] = field(default_factory=list)
    """Where each batch lies in the spool: its offset, its bytes and its type."""


class NpzWriter:
    """`with NpzWriter(path) as out: out.append({key: batch})`, each batch sample axis first.

    A zip file holds one array after another, while batches bring a little of each. So they wait
    in a temporary file, and the .npz appears whole when the block ends without an error.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: dict[str, _Entry] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._stream = stack.enter_context(whole_file(self._path))
            # Beside the result, since the system's temporary folder is often held in memory.
            folder: Path | None = Path(self._stream.name).parent
            if not S_ISREG(fstat(self._stream.fileno()).st_mode):
                # zipfile would trust the positions that a device such as /dev/null makes up.
                writable = SimpleNamespace(write=self._stream.write, flush=self._stream.flush)
                self._stream, folder = cast(BinaryIO, writable), None
            self._spool: IO[bytes] = stack.enter_context(TemporaryFile(dir=folder))
            self._stack = stack.pop_all()
        return self

    def append(self, batch: Mapping[str, Array]) -> None:
        for key, values in batch.items():
            # Strings go as fixed-width bytes: NumPy would pickle an array of objects.
            array = np.ascontiguousarray(values, np.bytes_ if values.dtype.hasobject else None)
            entry = self._entries.setdefault(key, _Entry(array.dtype, array.shape[1:]))
            if array.shape[1:] != entry.shape:
                raise InputError(
                    f'{self._path}: "{key}" changes its shape from {list(entry.shape)} to '
                    f"{list(array.shape[1:])}, so its samples do not fit one array. "
                    "Save one sample at a time."
                )
            entry.dtype = np.promote_types(entry.dtype, array.dtype)
            entry.count += len(array)
            entry.pieces.append((self._spool.tell(), array.nbytes, array.dtype))
            self._spool.write(array.reshape(-1).view(np.uint8).data)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            self._stack.__exit__(kind, error, traceback)
            return
        with self._stack, zipfile.ZipFile(self._stream, "w") as archive:
            for key, entry in self._entries.items():
                # A bare ZipInfo is dated 1980, so the same arrays give the same bytes.
                member = zipfile.ZipInfo(member_name(key))
                with archive.open(member, "w", force_zip64=True) as out:
                    self._copy(entry, out)

    def _copy(self, entry: _Entry, out: IO[bytes]) -> None:
        shape = (entry.count, *entry.shape)
        header = {"descr": entry.dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(out, header)
        for offset, size, dtype in entry.pieces:
            self._spool.seek(offset)
            piece = self._spool.read(size)
            same = dtype == entry.dtype
            out.write(piece if same else np.frombuffer(piece, dtype).astype(entry.dtype).tobytes())


def member_name(key: str) -> str:
    """A key's name inside the archive. Zip names end at a NUL and hold at most 65,535 bytes."""
    name = key.replace("\0", "\\0")
    if len(name.encode()) > 65_000:
        from hashlib import sha256

        name = f"{name[:1000]}#{sha256(name.encode()).hexdigest()}"
    return f"{name}.npy"
