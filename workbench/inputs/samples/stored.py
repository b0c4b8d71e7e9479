"""Arrays that stay in their file until a part is asked for: .npy, .npz, .safetensors and raw."""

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
from safetensors import SafetensorError, safe_open

from flatbuf.dtype import Array, DType, Shape
from flatbuf.model import Tensor
from flatbuf.tflite.buffers import stored_size, unpack
from flatbuf.tflite.identify import identify, identify_stand_in
from workbench.support.errors import InputError

KEYED_SUFFIXES = (".npz", ".safetensors")
RAW_SUFFIXES = (".bin", ".raw", ".dat")

_NPY_MAGIC = b"\x93NUMPY"
_SAFETENSORS_TYPES = {"BOOL": "?", "BF16": "f4", "C64": "c8"} | {
    f"{kind}{8 * size}": f"{kind.lower()}{size}"
    for kind, sizes in (("F", (2, 4, 8)), ("I", (1, 2, 4, 8)), ("U", (1, 2, 4, 8)))
    for size in sizes
}
# What the readers raise over damaged bytes.
_DAMAGE = (
    *(ValueError, LookupError, TypeError, ArithmeticError, EOFError, RuntimeError),
    *(SyntaxError, TokenError, zipfile.BadZipFile, zlib.error, SafetensorError),
)

_Read = Callable[[int, int], Array]
"""Takes a start and a stop."""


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
        dtype, shape, _ = _npy_header(str(path), file, path.stat().st_size)
        file.seek(file.tell() + prod(shape) * dtype.itemsize)
        if file.read(len(_NPY_MAGIC)) == _NPY_MAGIC:
            raise InputError(f"{path}: it holds several arrays, one after another. Stack them.")

    def elements(start: int, stop: int) -> Array:
        # Mapped anew each time, so that neither open files nor pages pile up.
        array = np.load(path, mmap_mode="r")
        return np.asarray((array.ravel() if array.flags.c_contiguous else array.flat)[start:stop])

    return _stored(str(path), dtype, shape, elements)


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

    def whole(start: int, stop: int) -> Array:
        values = np.fromfile(path, dtype.numpy, stop - start, offset=start * dtype.numpy.itemsize)
        return values.reshape(stop - start)

    def packed(first: int, last: int) -> Array:
        stored = np.fromfile(path, np.uint8, (last - first) * size, offset=first * size)
        return unpack(stored, dtype).reshape(last - first, -1)[:, : tensor.size]

    return _stored(
        str(path), dtype.numpy, shape, whole if dtype.bits >= 8 else _by_rows(packed, shape)
    )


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


def _stored(source: str, dtype: np.dtype[Any], shape: Shape, read: _Read) -> StoredArray:
    native = dtype.newbyteorder("=")

    def elements(start: int, stop: int) -> Array:
        with reading(source):
            return read(start, stop).astype(native) if stop > start else np.empty(0, native)

    return StoredArray(source, native, shape, elements)


def _by_rows(rows: _Read, shape: Shape) -> _Read:
    """Elements of the flattened array, from a reader that can only slice its first axis."""
    width = prod(shape[1:])
    return lambda start, stop: rows(start // width, -(-stop // width)).ravel()[start % width :][
        : stop - start
    ]


def _npy_header(source: str, stream: IO[bytes], length: int) -> tuple[np.dtype[Any], Shape, bool]:
    """The type, the shape, and whether it is in Fortran order."""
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
    if min(shape, default=0) < 0 or stream.tell() + prod(shape) * dtype.itemsize > length:
        raise ValueError(f"{dtype} {list(shape)} does not fit in its {length:,} bytes")
    return dtype, shape, by_columns


def _open_npz(path: Path) -> _Keyed:
    archive = zipfile.ZipFile(path)
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    if not members:
        raise InputError(
            f"{path}: this zip archive holds no .npy array. Unpack it and name the folder."
        )
    keys = {member.filename.removesuffix(".npy"): member for member in members}
    return _Keyed(
        {k: partial(_open_member, f'{path}, array "{k}"', archive, m) for k, m in keys.items()}
    )


def _open_member(source: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> StoredArray:
    """np.load would read the whole array, which may be larger than memory."""
    with reading(source), archive.open(member) as stream:
        dtype, shape, by_columns = _npy_header(source, stream, member.file_size)
        base = stream.tell()
    if by_columns:  # Fortran order scatters each sample over the whole array.
        whole = cache(lambda: np.lib.format.read_array(archive.open(member)).ravel())
        return _stored(source, dtype, shape, lambda start, stop: whole()[start:stop])
    streams: list[IO[bytes]] = []
    lock = Lock()

    def elements(start: int, stop: int) -> Array:
        offset = base + start * dtype.itemsize
        with lock:
            # zipfile reads from the start to seek back, so each reader keeps a stream of its own.
            behind = [stream for stream in streams if stream.tell() <= offset]
            if not behind:
                streams[:] = [*streams[-3:], *(behind := [archive.open(member)])]
            stream = max(behind, key=lambda stream: stream.tell())
            stream.seek(offset)
            return np.frombuffer(stream.read((stop - start) * dtype.itemsize), dtype, stop - start)

    return _stored(source, dtype, shape, elements)


def _open_safetensors(path: Path) -> _Keyed:
    with safe_open(path, "np") as file:
        slices = {key: file.get_slice(key) for key in file.keys()}  # noqa: SIM118
        entries = {key: (x.get_dtype(), tuple(x.get_shape())) for key, x in slices.items()}
    return _Keyed({key: partial(_open_entry, path, key, *entries[key]) for key in entries})


def _open_entry(path: Path, key: str, kind: str, shape: Shape) -> StoredArray:
    source = f'{path}, array "{key}"'
    if kind not in _SAFETENSORS_TYPES:
        raise InputError(f"{source}: its type, {kind}, cannot be read. Save it as F32.")
    if kind == "BF16":
        import ml_dtypes  # noqa: F401  It gives NumPy that type.

    def rows(start: int, stop: int) -> Array:
        with safe_open(path, "np") as file:
            return np.asarray(file.get_slice(key)[start:stop] if shape else file.get_tensor(key))

    return _stored(source, np.dtype(_SAFETENSORS_TYPES[kind]), shape, _by_rows(rows, shape))
