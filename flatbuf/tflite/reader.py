""".tflite bytes as a Model. Constants are read-only views into those bytes, not copies."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from flatbuf.dtype import Array, DType, Shape
from flatbuf.edit import called_graphs
from flatbuf.errors import InputError
from flatbuf.model import (
    ABSENT,
    NEWER_CODE,
    Blocks,
    Graph,
    Model,
    Op,
    Quant,
    Signature,
    SparseDimension,
    Sparsity,
    Tensor,
)
from flatbuf.tflite.attachments import read_attachments
from flatbuf.tflite.buffers import stored_size, unpack
from flatbuf.tflite.decoder import Corrupt, Decoder, PastTheEnd, Record, Unreadable, member_name
from flatbuf.tflite.identify import identify
from flatbuf.tflite.options import absent_options, builtin_codes, option_fields
from flatbuf.tflite.schema import IDENTIFIER, VERSION
from flatbuf.tflite.side_files import SideFiles, Unavailable

MAX_GRAPHS = 10_000
"""Subgraphs, and signatures."""
MAX_LIST = 1_000_000
"""Entries in one list of operands or options."""
MAX_RANK = 64
MAX_ELEMENTS = 1 << 32
"""In one tensor."""

_NO_MEMBER: tuple[None, Record] = None, {}


def read_model(content: bytes, source: str, folder: Path | None = None) -> Model:
    """`source` names the file in messages. `folder` is where its side files are, if it has any."""
    if content[4:8] != IDENTIFIER:
        what = identify(content[:2048])
        cause = f"it is {what}" if what else 'bytes 4 to 7 are not "TFL3".'
        raise InputError(f"{source}: not a TFLite model: {cause}")
    try:
        return _Reader(content, folder).model()
    except Unreadable as error:
        raise InputError(f"{source}: {error}") from None
    except Corrupt as error:
        cause = f"{error.path}: {error}" if error.path else str(error)
        if isinstance(error, PastTheEnd):
            cause = f"truncated or corrupt: {cause}, but the file has {len(content):,} bytes"
        else:
            cause = f"corrupt: {cause}"
        raise InputError(
            f"{source}: the model is {cause}. Copy, download or convert it again."
        ) from None


class _Reader:
    def __init__(self, content: bytes, folder: Path | None) -> None:
        self._decoder = Decoder(content)
        self._root = self._decoder.root("Model")
        self._external_data = False
        self._unpacked: dict[tuple[int, DType], Array] = {}
        self._buffers: list[Array | None] = []
        self._codes: list[Record] = []
        self._folder, self._side_files = folder, SideFiles(self._root, folder)

    def model(self) -> Model:
        root = self._root
        if root["version"] > VERSION:
            raise Unreadable(
                f"it has schema version {root['version']}, and this program reads up to {VERSION}."
            )
        if max(len(root["subgraphs"]), len(root["signature_defs"])) > MAX_GRAPHS:
            raise Unreadable(
                f"it has more subgraphs or signatures than the limit of {MAX_GRAPHS:,}."
            )
        # Listing these counts their parts, which are decoded only if the total is within limits.
        subgraphs, signatures = list(root["subgraphs"]), list(root["signature_defs"])
        self._buffers = [self._stored(buffer, "data", "") for buffer in root["buffers"]]
        spans = {
            (stored.ctypes.data, stored.size) for stored in self._buffers if stored is not None
        }
        self._decoder.charge(sum(size for _, size in spans))
        self._codes = list(root["operator_codes"])
        graphs = tuple(self._graph(record) for record in subgraphs)
        if not graphs:
            raise Corrupt("it has no subgraph")
        for op in (op for graph in graphs for op in graph.ops if op.options_type):
            for callee in called_graphs(op):
                _checked(callee, len(graphs), f"its {op.code} operator", "subgraph")
        return Model(
            graphs,
            tuple(_signature(record, graphs) for record in signatures),
            tuple((entry["name"], self._metadata(entry["buffer"])) for entry in root["metadata"]),
            root["description"],
            self._external_data,
            tuple(self._metadata(index) for index in self._tuple(root["metadata_buffer"])),
            tuple(self._decoder.unknown),
            read_attachments(self._decoder.content),
            self._folder if self._side_files.paths else None,
            self._side_files.paths,
        )

    def _stored(self, record: Record, field: str, prefix: str) -> Array | None:
        """A vector of bytes, which large models keep after the flatbuffer."""
        if record[f"{prefix}offset"] <= 1:
            stored: Array | None = record[field]
            return stored
        self._external_data = True
        span = self._decoder.span(record[f"{prefix}offset"], record[f"{prefix}size"])
        return np.frombuffer(span, np.uint8)

    def _buffer(self, index: int, user: str) -> Array | None:
        if index == 0 and not self._buffers:
            return None
        return self._buffers[_checked(index, len(self._buffers), user, "buffer")]

    def _metadata(self, index: int) -> bytes:
        return self._bytes(self._buffer(index, "its metadata"))

    def _bytes(self, stored: Array | None) -> bytes:
        self._decoder.charge(0 if stored is None else stored.nbytes)
        return b"" if stored is None else stored.tobytes()

    def _tuple(self, values: Array | None) -> tuple[Any, ...]:
        if values is None:
            return ()
        if values.size > MAX_LIST:
            raise Unreadable(
                f"it has a list of {values.size:,} entries; the limit is {MAX_LIST:,}."
            )
        self._decoder.charge(4 * values.nbytes)
        return tuple(values.tolist())

    def _view(self, values: Array) -> Array:
        self._decoder.charge(values.nbytes)
        return values

    def _graph(self, record: Record) -> Graph:
        count = len(record["tensors"])
        tensors = [self._tensor(tensor, count) for tensor in record["tensors"]]
        ops = tuple(self._op(op, at, count) for at, op in enumerate(record["operators"]))
        inputs = self._indices(record["inputs"], count, "a subgraph's input")
        outputs = self._indices(record["outputs"], count, "a subgraph's output")
        # A constant without elements, such as the shape of a scalar, has no bytes to mark it.
        given = {*inputs, *(index for op in ops for index in op.outputs + op.intermediates)}
        for index, tensor in enumerate(tensors):
            empty = tensor.data is None and 0 in tensor.shape
            if empty and index not in given and not tensor.is_variable:
                tensors[index] = replace(tensor, data=np.empty(tensor.shape, tensor.dtype.numpy))
        name, debug_index = record["name"], record["debug_metadata_index"]
        return Graph(tuple(tensors), ops, inputs, outputs, name, debug_index)

    def _indices(self, values: Array | None, count: int, user: str, low: int = 0) -> Shape:
        indices = self._tuple(values)
        for index in indices:
            if not low <= index < count:
                _checked(index, count, user, "tensor")
        return indices

    def _tensor(self, record: Record, count: int) -> Tensor:
        user = f'tensor "{record["name"][:100]}"'
        dtype, shape = _dtype(record["type"], user), self._shape(record["shape"], user)
        signature = record["shape_signature"]
        return Tensor(
            record["name"],
            dtype,
            shape,
            self._data(record, dtype, shape, user),
            record["quantization"] and self._quant(record["quantization"], count, user),
            record["is_variable"],
            None if signature is None else self._tuple(signature),
            record["has_rank"],
            record["sparsity"] and self._sparsity(record["sparsity"]),
            variants=tuple(
                Tensor("", _dtype(v["type"], user), self._tuple(v["shape"]), has_rank=v["has_rank"])
                for v in record["variant_tensors"]
            ),
        )

    def _shape(self, values: Array | None, user: str) -> Shape:
        if values is not None and values.size > MAX_RANK:
            raise Unreadable(f"{user} has {values.size:,} dimensions; the limit is {MAX_RANK}.")
        shape = self._tuple(values)
        if min(shape, default=0) < 0:
            raise Corrupt(f"{user} has a negative size in its shape, {list(shape)}")
        if prod(size or 1 for size in shape) > MAX_ELEMENTS:
            raise Unreadable(
                f"{user} has shape {list(shape)}; the limit is {MAX_ELEMENTS:,} elements."
            )
        return shape

    def _data(self, record: Record, dtype: DType, shape: Shape, user: str) -> Array | None:
        stored, outside = self._buffer(record["buffer"], user), record["external_buffer"]
        if outside:
            stored = self._outside(outside)
        if stored is None or not stored.size or not (record["buffer"] or outside):
            return None
        key = -outside or record["buffer"], dtype
        if key not in self._unpacked:
            if (dtype is DType.STRING or dtype.bits < 8) and not outside:
                self._decoder.charge(stored.size)
            try:
                self._unpacked[key] = unpack(stored, dtype)
            except ValueError as error:
                raise Corrupt(f"the data of {user}: {error}") from None
        values, count = self._unpacked[key], prod(shape)
        if record["sparsity"]:
            return values
        padded = dtype.bits < 8 and stored.size == stored_size(count, dtype)
        return values[:count].reshape(shape) if padded or values.size == count else values

    def _outside(self, number: int) -> Array | None:
        try:
            return self._side_files.stored(number)
        except Unavailable as why:
            self._decoder.unknown[f"the constants that it keeps in other files ({why})"] = None
            return None

    def _quant(self, record: Record, count: int, user: str) -> Quant | None:
        names = ("scale", "zero_point", "min", "max")
        vectors = {name: record[name] for name in names if record[name] is not None}
        given: Record = {
            name: self._view(values) for name, values in vectors.items() if values.size
        }
        kind, details = record["details"] or _NO_MEMBER
        if kind == "CustomQuantization":
            given["custom"] = self._bytes(details["custom"])
        elif kind:
            axes = self._tuple(details.get("quantized_dimensions"))
            zero_points = details["zero_points"]
            given["blocks"] = Blocks(
                _checked(details["scales"], count, user, "tensor"),
                ABSENT if zero_points == ABSENT else _checked(zero_points, count, user, "tensor"),
                details["block_size"],
                self._tuple(details.get("block_shape")),
                axes if kind == "MultiAxisQuantization" else None,
            )
        return Quant(dimension=record["quantized_dimension"], **given) if given else None

    def _sparsity(self, record: Record) -> Sparsity:
        dimensions = tuple(
            SparseDimension(
                dimension["format"],
                dimension["dense_size"],
                self._sparse_indices(dimension["array_segments"]),
                self._sparse_indices(dimension["array_indices"]),
            )
            for dimension in record["dim_metadata"]
        )
        order, block_map = self._tuple(record["traversal_order"]), self._tuple(record["block_map"])
        return Sparsity(order, block_map, dimensions)

    def _sparse_indices(self, member: tuple[str, Record] | None) -> Array | None:
        values = member[1]["values"] if member else None
        return None if values is None else self._view(values)

    def _op(self, record: Record, at: int, count: int) -> Op:
        user = f"operator {at}"
        code = self._codes[_checked(record["opcode_index"], len(self._codes), user, "code")]
        name = _code_name(code)
        table, given = record["builtin_options"] or record["builtin_options_2"] or _NO_MEMBER
        return Op(
            name,
            self._indices(record["inputs"], count, user, ABSENT),
            self._indices(record["outputs"], count, user),
            absent_options(name) | self._options(table, given),
            table,
            code["version"],
            code["custom_code"] if name == "CUSTOM" else code["custom_code"] or None,
            self._bytes(self._stored(record, "custom_options", "large_custom_options_")),
            self._indices(record["intermediates"], count, user),
            self._tuple(record["mutating_variable_inputs"]),
            record["debug_metadata_index"],
        )

    def _options(self, table: str | None, record: Record) -> Record:
        for name, field in option_fields(table).items():
            if field.is_bytes:
                record[name] = self._bytes(record[name])
            elif field.is_vector:
                values = self._tuple(record[name])
                record[name] = (
                    tuple(member_name(field, v) for v in values) if field.members else values
                )
        return record


def _checked(index: int, count: int, user: str, what: str) -> int:
    if not 0 <= index < count:
        raise Corrupt(f"{user} refers to {what} {index:,}, but there are only {count:,}")
    return index


def _dtype(stored: str | int, user: str) -> DType:
    if isinstance(stored, int):
        raise Unreadable(f"{user} has type {stored}: it is corrupt, or newer than this program.")
    return DType[stored]


def _code_name(code: Record) -> str:
    """Old files fill only the one-byte field, and new ones cap it at 127."""
    codes, wide = builtin_codes(), code["builtin_code"]
    number = max(
        codes.index(wide) if isinstance(wide, str) else wide, code["deprecated_builtin_code"]
    )
    if number < 0:
        raise Corrupt(f"an operator has the code {number}")
    return codes[number] if number < len(codes) else f"{NEWER_CODE}{number}"


def _signature(record: Record, graphs: tuple[Graph, ...]) -> Signature:
    user = f'signature "{record["signature_key"][:100]}"'
    graph = _checked(record["subgraph_index"], len(graphs), user, "subgraph")
    inputs, outputs = (
        tuple(
            (end["name"], _checked(end["tensor_index"], len(graphs[graph].tensors), user, "tensor"))
            for end in record[side]
        )
        for side in ("inputs", "outputs")
    )
    return Signature(record["signature_key"], graph, inputs, outputs)
