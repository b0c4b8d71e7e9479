"""Decides whether a decompiled constant stands in the text or in a file beside it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from io import BytesIO

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.errors import InputError
from flatbuf.model import Tensor
from flatbuf.recipe.printing.layout import Braces, Values, literal, numbers, setting
from flatbuf.recipe.tensors.fillers import WRITABLE
from flatbuf.wording import quoted

INLINE_VALUES = 64
INLINE_BYTES = 64
MOST_WITHOUT_FILES = 4_000_000
"""So many floats still make a text that is within the limit of a recipe."""

_NEEDS_FILES = "Write the recipe to a file with -o, so that constants can go to side files."


@dataclass
class SideFiles:
    folder: str | None
    """Relative to the recipe. With None, everything stands in the text."""
    contents: dict[str, bytes | Array] = field(default_factory=dict)
    """Arrays stay views of the model until each is written."""
    _paths: dict[str, str] = field(default_factory=dict)
    _inline_values: int = 0

    def filler(self, tensor: Tensor) -> Braces | None:
        if tensor.data is None:
            return None
        data = tensor.data
        count = setting("count", data.size, tensor.size)
        writable = tensor.dtype in WRITABLE and not _has_odd_nan(data)
        if writable and data.size > 1 and _all_alike(data):
            return Braces(
                "filler", ['tag: "constant"', Values("arg", numbers(data.flat[:1])), count]
            )
        small = data.size <= INLINE_VALUES or tensor.dtype is DType.STRING
        if not data.size or (writable and (small or self.folder is None)):
            self._count_inline(data.size)
            return Braces("filler", ['tag: "explicit"', count], Values("arg", numbers(data)))
        if self.folder is None:
            cause = f"the values of {quoted(tensor.name)} cannot be written as text"
            raise InputError(f"{cause}. {_NEEDS_FILES}")
        path = self._add(tensor.name, "npy", data)
        return Braces("filler", ['tag: "npy"', setting("arg", path), count])

    def raw(self, name: str, content: bytes) -> str | None:
        """The `data` or `file` field for metadata or custom options."""
        if self.folder is None or len(content) <= INLINE_BYTES:
            self._count_inline(len(content))
            return setting("data", content, b"")
        return f"file: {literal(self._add(name, 'bin', content))}"

    def _count_inline(self, count: int) -> None:
        self._inline_values += count
        if self.folder is None and self._inline_values > MOST_WITHOUT_FILES:
            raise InputError(f"its constants are too many to be written as text. {_NEEDS_FILES}")

    def _add(self, name: str, suffix: str, content: bytes | Array) -> str:
        """A file is named for its content, so it never replaces one that holds something else."""
        digest = sha256(_file_of(content)).hexdigest()
        if digest not in self._paths:
            words = re.sub(r"[^A-Za-z0-9]+", "_", name.partition(";")[0])[-40:].strip("_")
            self._paths[digest] = f"{self.folder}/{words or 'data'}-{digest[:10]}.{suffix}"
            self.contents[self._paths[digest]] = content
        return self._paths[digest]


@dataclass(frozen=True, eq=False)
class Files(Mapping[str, bytes]):
    """Side files, each made when it is asked for."""

    contents: Mapping[str, bytes | Array]

    def __getitem__(self, path: str) -> bytes:
        return _file_of(self.contents[path])

    def __iter__(self) -> Iterator[str]:
        return iter(self.contents)

    def __len__(self) -> int:
        return len(self.contents)


def _file_of(content: bytes | Array) -> bytes:
    if isinstance(content, bytes):
        return content
    stream = BytesIO()
    np.save(stream, content, allow_pickle=False)
    return stream.getvalue()


def _all_alike(data: Array) -> bool:
    if data.dtype.hasobject:
        return len(set(data.flat)) == 1
    bits = data.view(f"u{data.itemsize}")  # Since 0.0 == -0.0
    return bool((bits == bits.flat[0]).all())


def _has_odd_nan(data: Array) -> bool:
    """Whether a NaN has a payload, which "nan" would lose."""
    if data.dtype.kind != "f":
        return False
    found = np.abs(data[np.isnan(data)])
    return found.tobytes() != np.full(found.shape, np.nan, data.dtype).tobytes()
