"""Plain records to flatbuffer bytes: the decoder's inverse."""

from collections.abc import Mapping
from typing import Any

import flatbuffers
import numpy as np
from flatbuffers import number_types as types

from flatbuf.errors import InputError, did_you_mean
from flatbuf.tflite.schema import IDENTIFIER, SCALARS, Field, fields

ALIGNMENT = 16
"""Of every vector of bytes. Kernels load constants straight from the mapped file."""

_FLAGS = {
    "bool": types.BoolFlags,
    "byte": types.Int8Flags,
    "int": types.Int32Flags,
    "uint": types.Uint32Flags,
    "long": types.Int64Flags,
    "ulong": types.Uint64Flags,
    "float": types.Float32Flags,
}


def encode(name: str, record: Mapping[str, Any], size_hint: int) -> bytes:
    """A file whose root table is `record`. A field that is missing or None is left out."""
    builder = flatbuffers.Builder(size_hint)
    builder.Finish(_table(builder, name, record), IDENTIFIER)
    return bytes(memoryview(builder.Bytes)[builder.Head() :])


def _table(builder: Any, name: str, record: Mapping[str, Any]) -> int:
    known = fields(name)
    offsets: dict[int, int] = {}
    scalars: list[tuple[Any, int, Any, int]] = []
    for field in reversed(known.values()):
        value = record.get(field.name)
        if value is None:
            continue
        try:
            if field.kind == "union":
                scalars.append((types.Uint8Flags, field.slot, field.members.index(value[0]), 0))
                offsets[field.slot + 1] = _table(builder, *value)
            elif field.is_vector or field.kind not in SCALARS:
                offsets[field.slot] = _child(builder, field, value)
            else:
                flags, number = _FLAGS[field.kind], _number(field, value)
                types.enforce_number(number, flags)
                scalars.append((flags, field.slot, number, field.stored_default))
        except (OverflowError, TypeError) as error:
            raise InputError(
                f"cannot store {str(value)[:60]} in {name}.{field.name}, of type {field.kind}"
            ) from error
    builder.StartObject(max((field.slot + 2 for field in known.values()), default=0))
    for slot, offset in offsets.items():
        builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
    for scalar in sorted(scalars, key=lambda scalar: -scalar[0].bytewidth):
        builder.PrependSlot(*scalar)
    return int(builder.EndObject())


def _child(builder: Any, field: Field, value: Any) -> int:
    if field.kind == "string":
        return int(builder.CreateString(value, errors="surrogateescape"))
    if field.kind != "table":
        return _numbers(builder, field, value)
    if not field.is_vector:
        return _table(builder, field.members[0], value)
    # The builder works from the end, so this leaves the tables in reading order.
    tables = [_table(builder, field.members[0], item) for item in reversed(value)]
    builder.StartVector(4, len(tables), 4)
    for table in tables:
        builder.PrependUOffsetTRelative(table)
    return int(builder.EndVector())


def _numbers(builder: Any, field: Field, value: Any) -> int:
    if isinstance(value, bytes):
        value = np.frombuffer(value, np.uint8)
    elif field.is_enum:
        value = [_number(field, member) for member in value]
    array = np.ascontiguousarray(value, "<" + SCALARS[field.kind])
    builder.StartVector(array.itemsize, array.size, ALIGNMENT if field.is_bytes else array.itemsize)
    builder.head -= array.nbytes
    stored = array.view(np.uint8).data
    memoryview(builder.Bytes)[builder.head : builder.head + array.nbytes] = stored
    return int(builder.EndVector())


def _number(field: Field, value: Any) -> Any:
    if field.kind == "float":
        with np.errstate(over="ignore"):
            return float(np.float32(value))
    if not (field.is_enum and isinstance(value, str)):
        return value.item() if isinstance(value, np.generic) else value
    if value not in field.members:
        hint = did_you_mean(value, field.members)
        raise InputError(f'"{value}" is not a value of {field.name}. {hint}'.rstrip())
    return field.members.index(value)
