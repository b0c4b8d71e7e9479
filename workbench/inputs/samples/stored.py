"""Arrays that stay in their file until a part is asked for: .npy, .npz, .safetensors and raw."""

import json
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from pathlib import Path
from threading import Lock
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from flatbuf.dtype import Array, DType, Shape
from flatbuf.model import Tensor
from flatbuf.tflite.buffers import stored_size, unpack
from flatbuf.tflite.identify import identify, identify_stand_in
from workbench.support.errors import InputError

KEYED_SUFFIXES = (".npz", ".safetensors")
RAW_SUFFIXES = (".bin", ".raw", ".dat")

_NPY_MAGIC = b"\x93NUMPY"
_MAX_SAFETENSORS_HEADER = 16 << 20
_SAFETENSORS_TYPES = {"BOOL": "?", "BF16": "<u2", "C64": "<c8"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}"
    for kind, sizes in (("F", (2, 4, 8)), ("I", (1, 2, 4, 8)), ("U", (1, 2, 4, 8)))
    for size in sizes
}
# What zipfile, json and NumPy's header parser raise over damaged bytes.
_DAMAGE = (
    *(ValueError, LookupError, TypeError, ArithmeticError, EOFError, RuntimeError),
    *(SyntaxError, TokenError, zipfile.BadZipFile, zlib.error, struct.error),
)

_ReadBytes = Callable[[int, int], bytes]
"""Takes an offset and a size."""


@dataclass(frozen=True, eq=False)
class StoredArray:
    source: str
    """The file, and the key if it has one, for messages."""
    dtype: np.dtype[Any]
    shape: Shape
    elements: Callable[[int, int], Array]
    """Elements `start` to `stop − 1` of the flattened array."""
    notes: tuple[str, ...] = ()
    """What was assumed or changed to read it."""

    def rows(self, start: int, stop: int) -> Array:
        """`array[start:stop]`."""
        start, stop, _ = slice(start, stop).indices(self.shape[0])
        width = prod(self.shape[1:])
        return self.elements(start * width, stop * width).reshape(stop - start, *self.shape[1:])


class _Keyed(Mapping[str, StoredArray]):
    """Opens an array when it is looked up, so one that nobody needs cannot be in the way."""

    def __init__(self, openers: Mapping[str, Callable[[], StoredArray]]) -> None:
        self._openers = {key: cache(opener) for key, opener in openers.items()}

    def __getitem__(self, key: str) -> StoredArray:
        return self._openers[key]()

    def __contains__(self, key: object) -> bool:
        return key in self._openers

    def __iter__(self) -> Iterator[str]:
        return iter(self._openers)

    def __len__(self) -> int:
        return len(self._openers)


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Turns whatever a missing or damaged file raises into a message that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{source}: cannot read it: {error.strerror or error}.") from error
    except _DAMAGE as error:
        cause = str(error).splitlines()[0][:200].rstrip(".") if str(error) else "it ends early"
        raise InputError(
            f"{source}: the file is truncated or corrupt ({cause}). Save or copy it again."
        ) from error


def head_of(path: Path) -> bytes:
    with reading(path), path.open("rb") as file:
        return file.read(2048)


def in_memory(source: str, values: ArrayLike) -> StoredArray:
    try:
        array = np.asarray(values)
        array = np.array(array.tolist()) if array.dtype.hasobject else array
    except ValueError as error:
        raise InputError(f"{source}: not an array with one shape.") from error
    flat = array.reshape(-1)
    return StoredArray(source, array.dtype, array.shape, lambda start, stop: flat[start:stop])


def open_npy(path: Path) -> StoredArray:
    if not (head := head_of(path)).startswith(_NPY_MAGIC):
        raise _not_a(path, "an .npy file", head)
    with reading(path), path.open("rb") as file:
        stored = _npy(str(path), file, path.stat().st_size, partial(_read_file, path, 0))
        file.seek(file.tell() + prod(stored.shape) * stored.dtype.itemsize)
        if file.read(len(_NPY_MAGIC)) == _NPY_MAGIC:
            raise InputError(f"{path}: it holds several arrays, one after another. Stack them.")
    return stored


def open_keyed(path: Path) -> Mapping[str, StoredArray]:
    """The arrays of an .npz or .safetensors file, by key."""
    head = head_of(path)
    with reading(path):
        if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return _open_npz(path)
        if head[8:9] == b"{" and not any(head[4:8]):
            return _open_safetensors(path)
    raise _not_a(path, "an .npz or .safetensors file", head)


def open_raw(path: Path, tensor: Tensor) -> StoredArray:
    """Whole samples of `tensor` back to back, little-endian, as a runtime holds them."""
    dtype, size = tensor.dtype, stored_size(tensor.size, tensor.dtype)
    if what := identify_stand_in(head := head_of(path)):
        raise InputError(f"{path}: not raw tensor data: it is {what}")
    if dtype is DType.STRING:
        raise InputError(f'{path}: "{tensor.name}" holds strings. Give them in an .npy file.')
    with reading(path):
        length = path.stat().st_size
    if not size or length % size:
        raise InputError(
            f'{path}: it has {length:,} bytes, but "{tensor.name}" takes {size:,} for each sample '
            f"({dtype} {list(tensor.shape)}). A raw file holds whole samples and no header."
        )
    if length % (4 * tensor.size) == 0 and _are_floats_of(tensor, head):
        raise InputError(
            f'{path}: it holds float32 values, but "{tensor.name}" is {dtype}. '
            "Save a raw file in the operand's own type, without dequantizing it."
        )
    shape = (length // size, *tensor.shape)
    if dtype.bits >= 8:
        return _flat(str(path), dtype.numpy, shape, partial(_read_file, path, 0))

    def elements(start: int, stop: int) -> Array:
        first, last = start // tensor.size, -(-stop // tensor.size)
        with reading(path):
            stored = _read_file(path, 0, first * size, (last - first) * size)
            samples = unpack(np.frombuffer(stored, np.uint8), dtype).reshape(last - first, -1)
        return samples[:, : tensor.size].reshape(-1)[start - first * tensor.size :][: stop - start]

    return StoredArray(str(path), dtype.numpy, shape, elements)


def _are_floats_of(tensor: Tensor, head: bytes) -> bool:
    """Whether the bytes, as float32, are whole steps of the tensor. Vendors' tools save those."""
    if not (tensor.is_quantized and tensor.quant):
        return False
    floats = np.frombuffer(head, "<f4")
    with np.errstate(all="ignore"):
        distinct = np.unique(floats[floats != 0]).astype(np.float64)
        steps = np.abs(distinct / np.array([[tensor.quant.scale[0]], [1]]))
        whole = (np.abs(steps - np.rint(steps)) < 0.01) & (steps > 0.5) & (steps < 1 << 16)
    return distinct.size >= 4 and bool(whole.all(axis=1).any())


def _not_a(path: Path, expected: str, head: bytes) -> InputError:
    what = identify(head)
    cause = f"it is {what}" if what else "it does not start like one. Name raw data .bin."
    return InputError(f"{path}: not {expected}: {cause}")


def _read_file(path: Path, base: int, offset: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(base + offset)
        return file.read(size)


def _flat(
    source: str, dtype: np.dtype[Any], shape: Shape, read: _ReadBytes, base: int = 0
) -> StoredArray:
    native = dtype.newbyteorder("=")

    def elements(start: int, stop: int) -> Array:
        with reading(source):
            stored = read(base + start * dtype.itemsize, (stop - start) * dtype.itemsize)
            return np.frombuffer(stored, dtype, stop - start).astype(native)

    return StoredArray(source, native, shape, elements)


def _npy(source: str, stream: IO[bytes], length: int, read: _ReadBytes) -> StoredArray:
    formats = np.lib.format
    old = formats.read_magic(stream) == (1, 0)
    read_header = formats.read_array_header_1_0 if old else formats.read_array_header_2_0
    shape, by_columns, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(
            f"{source}: it holds pickled Python objects, which are never loaded. "
            "Save plain arrays of numbers, one for each input."
        )
    if dtype.kind not in "biufcSU" or not dtype.itemsize:
        raise InputError(f"{source}: its type, {dtype}, is not a plain number or string.")
    base, size = stream.tell(), prod(shape)
    if min(shape, default=0) < 0 or base + size * dtype.itemsize > length:
        raise ValueError(f"{dtype} {list(shape)} does not fit in its {length:,} bytes")
    stored = _flat(source, dtype, shape, read, base)
    if not by_columns:
        return stored
    # Fortran order scatters each sample over the whole file.
    whole = cache(lambda: stored.elements(0, size).reshape(shape, order="F").ravel())
    return StoredArray(source, stored.dtype, shape, lambda start, stop: whole()[start:stop])


def _open_npz(path: Path) -> _Keyed:
    archive = zipfile.ZipFile(path)
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    if not members:
        raise InputError(
            f"{path}: this zip archive holds no .npy array. Unpack it and name the folder."
        )

    def open_member(member: zipfile.ZipInfo) -> StoredArray:
        source = f'{path}, array "{member.filename.removesuffix(".npy")}"'
        with reading(source), archive.open(member) as stream:
            return _npy(source, stream, member.file_size, _MemberReader(path, archive, member))

    return _Keyed({m.filename.removesuffix(".npy"): partial(open_member, m) for m in members})


class _MemberReader:
    def __init__(self, path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        self._path, self._archive, self._member = path, archive, member
        self._base: int | None = None
        self._inflating: IO[bytes] | None = None
        self._lock = Lock()

    def __call__(self, offset: int, size: int) -> bytes:
        with self._lock:
            if self._member.compress_type != zipfile.ZIP_STORED:
                self._inflating = self._inflating or self._archive.open(self._member)
                self._inflating.seek(offset)
                return self._inflating.read(size)
            if self._base is None:
                self._base = self._checked_start()
        return _read_file(self._path, self._base, offset, size)

    def _checked_start(self) -> int:
        """Where the bytes lie in the file, since zipfile reads from the start to seek back."""
        with self._archive.open(self._member) as stream:
            while stream.read(1 << 20):  # the last read checks the CRC
                pass
        header = self._member.header_offset
        name_and_extra: int = sum(struct.unpack("<HH", _read_file(self._path, header, 26, 4)))
        return header + 30 + name_and_extra


def _open_safetensors(path: Path) -> _Keyed:
    """Read here because the library maps the whole file, and has no NumPy type for BF16."""
    header_size = int.from_bytes(_read_file(path, 0, 0, 8), "little")
    if header_size > _MAX_SAFETENSORS_HEADER:
        raise ValueError(f"its header claims {header_size:,} bytes")
    header = json.loads(_read_file(path, 0, 8, header_size))
    base = 8 + header_size

    def open_entry(key: str) -> StoredArray:
        source = f'{path}, array "{key}"'
        with reading(source):
            kind, shape = header[key]["dtype"], tuple(map(int, header[key]["shape"]))
            if kind not in _SAFETENSORS_TYPES:
                raise InputError(f"{source}: its type, {kind}, cannot be read. Save it as F32.")
            dtype = np.dtype(_SAFETENSORS_TYPES[kind])
            start, stop = map(int, header[key]["data_offsets"])
            fits = min(start, *shape, 0) == 0 and base + stop <= path.stat().st_size
            if not fits or stop - start != prod(shape) * dtype.itemsize:
                raise ValueError(f"{kind} {list(shape)} does not fit its bytes {start} to {stop}")
        stored = _flat(source, dtype, shape, partial(_read_file, path, base + start))
        return _widened(stored) if kind == "BF16" else stored

    return _Keyed({key: partial(open_entry, key) for key in header if key != "__metadata__"})


def _widened(bfloat16: StoredArray) -> StoredArray:
    def elements(start: int, stop: int) -> Array:
        return (bfloat16.elements(start, stop).astype(np.uint32) << 16).view(np.float32)

    return StoredArray(bfloat16.source, np.dtype(np.float32), bfloat16.shape, elements)
