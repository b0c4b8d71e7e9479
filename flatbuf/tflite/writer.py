"""A Model as .tflite bytes. The same model always gives the same bytes."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from flatbuf.dtype import Array
from flatbuf.errors import InputError
from flatbuf.model import NEWER_CODE, Graph, Model, Op, Quant, Signature, Sparsity, Tensor
from flatbuf.tflite.attachments import with_attachments
from flatbuf.tflite.buffers import pack
from flatbuf.tflite.encoder import ALIGNMENT, encode
from flatbuf.tflite.options import builtin_number, check_option_names, option_fields, options_table
from flatbuf.tflite.schema import VERSION, members

Record = dict[str, Any]

MAX_INSIDE = (1 << 31) - (1 << 27)
"""A flatbuffer ends at 2 GB. More bytes of constants than this are stored after it."""

_INDEX_TABLES = {"int32": "Int32Vector", "uint16": "Uint16Vector", "uint8": "Uint8Vector"}


def write_model(model: Model) -> bytes:
    if model.uncarried:
        raise InputError(
            f"cannot rewrite this model without losing {'; '.join(model.uncarried[:5])}"
        )
    return with_attachments(_Writer().write(model), model.attachments)


class _Writer:
    def __init__(self) -> None:
        self._codes: dict[tuple[str, str | None, int], int] = {}
        self._buffers: list[Record] = [{}]
        self._shared: dict[Hashable, int] = {}
        self._constants: list[Record] = []
        self._ops: list[Record] = []

    def write(self, model: Model) -> bytes:
        root = {
            "version": VERSION,
            "subgraphs": [self._graph(graph) for graph in model.graphs],
            "operator_codes": [_operator_code(*key) for key in self._codes],
            "description": model.description or None,
            "metadata": [
                {"name": name, "buffer": self._add_buffer(np.frombuffer(content, np.uint8))}
                for name, content in model.metadata
            ]
            or None,
            "metadata_buffer": [
                self._add_buffer(np.frombuffer(content, np.uint8))
                for content in model.unnamed_metadata
            ]
            or None,
            "signature_defs": [_signature(signature) for signature in model.signatures] or None,
            "buffers": self._buffers,
        }
        movable = [(buffer, "data", "") for buffer in self._constants] + [
            (op, "custom_options", "large_custom_options_") for op in self._ops
        ]
        movable = [entry for entry in movable if entry[0][entry[1]] is not None]
        size = sum(len(record[field]) for record, field, _ in movable)
        if model.external_data or size > MAX_INSIDE:
            return _with_data_outside(root, movable)
        return encode("Model", root, size + 512 * (len(self._buffers) + len(self._ops)))

    def _graph(self, graph: Graph) -> Record:
        return {
            "tensors": [self._tensor(tensor) for tensor in graph.tensors],
            "inputs": graph.inputs,
            "outputs": graph.outputs,
            "operators": [self._op(op) for op in graph.ops],
            "name": graph.name or None,
            "debug_metadata_index": graph.debug_index,
        }

    def _tensor(self, tensor: Tensor) -> Record:
        return {
            "shape": tensor.shape,
            "type": tensor.dtype.name,
            "buffer": self._buffer_of(tensor),
            "name": tensor.name,
            "quantization": tensor.quant and _quantization(tensor.quant),
            "is_variable": tensor.is_variable,
            "sparsity": tensor.sparsity and _sparsity(tensor.sparsity),
            "shape_signature": tensor.shape_signature,
            "has_rank": tensor.has_rank,
            "variant_tensors": [
                {"shape": part.shape, "type": part.dtype.name, "has_rank": part.has_rank}
                for part in tensor.variants
            ]
            or None,
        }

    def _buffer_of(self, tensor: Tensor) -> int:
        data = tensor.data
        if data is None or not data.size:
            return 0
        # Tensors that view the same memory shared a buffer when they were read.
        place = (data.ctypes.data, data.nbytes) if data.flags.c_contiguous else id(data)
        as_held = data.dtype == tensor.dtype.numpy and tensor.dtype.bits >= 8
        key = place, None if as_held else (data.dtype, tensor.dtype)
        if key not in self._shared:
            self._shared[key] = self._add_buffer(pack(data, tensor.dtype))
            self._constants.append(self._buffers[-1])
        return self._shared[key]

    def _add_buffer(self, stored: Array) -> int:
        self._buffers.append({"data": stored if stored.size else None})
        return len(self._buffers) - 1

    def _op(self, op: Op) -> Record:
        code = self._codes.setdefault((op.code, op.custom_code, op.version), len(self._codes))
        record = {
            "opcode_index": code,
            "inputs": op.inputs,
            "outputs": op.outputs,
            "custom_options": op.custom_options or None,
            "mutating_variable_inputs": op.mutating_inputs or None,
            "intermediates": op.intermediates or None,
            "debug_metadata_index": op.debug_index,
            **_options(op),
        }
        self._ops.append(record)
        return record


def _with_data_outside(root: Record, movable: list[tuple[Record, str, str]]) -> bytes:
    blobs = [record.pop(field) for record, field, _ in movable]
    for (record, _, prefix), blob in zip(movable, blobs, strict=True):
        record.update({f"{prefix}offset": 1, f"{prefix}size": len(blob)})
    # Offsets have a fixed width, so a draft with stand-ins has the length of the real thing.
    end = len(encode("Model", root, 1024))
    tail = []
    for (record, _, prefix), blob in zip(movable, blobs, strict=True):
        padding = bytes(-end % ALIGNMENT)
        record[f"{prefix}offset"] = end + len(padding)
        tail += [padding, blob]
        end += len(padding) + len(blob)
    # XNNPACK may read a vector's width past the end of a constant.
    return b"".join([encode("Model", root, 1024), *tail, bytes(ALIGNMENT + -end % ALIGNMENT)])


def _operator_code(code: str, custom_code: str | None, version: int) -> Record:
    newer = code.startswith(NEWER_CODE) and code.removeprefix(NEWER_CODE).isdecimal()
    number = int(code.removeprefix(NEWER_CODE)) if newer else builtin_number(code)
    return {
        "deprecated_builtin_code": min(number, 127),
        "custom_code": custom_code,
        "version": version,
        "builtin_code": number,
    }


def _options(op: Op) -> Record:
    if op.options_type is None:
        return {}
    known = option_fields(op.options_type) | option_fields(options_table(op.code))
    check_option_names(op.code, op.options, known)
    first = op.options_type in members("BuiltinOptions")
    return {"builtin_options" if first else "builtin_options_2": (op.options_type, op.options)}


def _quantization(quant: Quant) -> Record:
    vectors = {name: getattr(quant, name) for name in ("min", "max", "scale", "zero_point")}
    record: Record = {name: values for name, values in vectors.items() if values.size}
    record["quantized_dimension"] = quant.dimension
    if blocks := quant.blocks:
        details: Record = {
            "scales": blocks.scales,
            "zero_points": blocks.zero_points,
            "block_size": blocks.size,
            "block_shape": blocks.shape or None,
            "quantized_dimensions": blocks.axes,
        }
        kind = "BlockwiseQuantization" if blocks.axes is None else "MultiAxisQuantization"
        record["details"] = kind, details
    elif quant.custom is not None:
        record["details"] = "CustomQuantization", {"custom": quant.custom}
    return record


def _sparsity(sparsity: Sparsity) -> Record:
    def indices(values: Array | None) -> tuple[str, Record] | None:
        if values is None:
            return None
        return _INDEX_TABLES.get(values.dtype.name, "Int32Vector"), {"values": values}

    return {
        "traversal_order": sparsity.traversal_order,
        "block_map": sparsity.block_map,
        "dim_metadata": [
            {
                "format": dimension.format,
                "dense_size": dimension.dense_size,
                "array_segments": indices(dimension.segments),
                "array_indices": indices(dimension.indices),
            }
            for dimension in sparsity.dimensions
        ],
    }


def _signature(signature: Signature) -> Record:
    return {
        "inputs": [{"name": name, "tensor_index": index} for name, index in signature.inputs],
        "outputs": [{"name": name, "tensor_index": index} for name, index in signature.outputs],
        "signature_key": signature.key,
        "subgraph_index": signature.graph,
    }
