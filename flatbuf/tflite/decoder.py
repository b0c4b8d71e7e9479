"""Flatbuffer bytes to plain records, with every offset checked before it is followed."""

from collections.abc import Iterator
from functools import cache
from struct import Struct
from typing import Any

import numpy as np

from flatbuf.tflite.schema import SCALARS, Field, fields

Record = dict[str, Any]
"""A table's fields by name. Enums are names, vectors of numbers are views into the file, and a
union is the pair of its member's name and record."""

MAX_TABLES = 1_000_000
"""Tensors, operators, buffers and the other listed parts of one file."""

_STRUCTS = {kind: Struct("<" + letter) for kind, letter in SCALARS.items()}
_DTYPES = {kind: np.dtype("<" + letter) for kind, letter in SCALARS.items()}


class Corrupt(Exception):
    """The bytes contradict the format. `path` grows as the error passes up through the tables."""

    def __init__(self, cause: str, path: str = "") -> None:
        super().__init__(cause)
        self.path = path


class PastTheEnd(Corrupt):
    """An offset leads beyond the last byte, as in a download that was cut short."""


class Unreadable(Exception):
    """The file may be sound, but it is too large or too new. The text is a whole sentence."""


class Tables:
    """A vector of tables, each decoded when it is asked for, so that none is held for long."""

    def __init__(self, decoder: "Decoder", name: str, start: int, count: int) -> None:
        self._decoder, self._name, self._start, self._count = decoder, name, start, count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Record]:
        decoder = self._decoder
        for index in range(self._count):
            try:
                yield decoder.table(decoder.follow(self._start + 4 * index), self._name)
            except Corrupt as error:
                error.path = f"{self._name} {index}, {error.path}".rstrip(", ")
                raise

    def field_position(self, index: int, field: str) -> int | None:
        """Where one table stores a field, if it does."""
        at = self._decoder.follow(self._start + 4 * index)
        present = self._decoder.fields_at(at, self._name)
        return next((at + offset for known, offset in present if known.name == field), None)


class Decoder:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.unknown: dict[str, None] = {}
        """What a newer schema has added, in the order met."""
        # Offsets may share a target, so a small file can unfold into a huge model. Honest
        # sharing of names and shapes stays far below this.
        self._budget = 4 * len(content) + (1 << 20)
        self._tables = 0
        self._layouts: dict[tuple[int, str], list[tuple[Field, int]]] = {}

    def root(self, name: str) -> Record:
        return self.table(self.follow(0), name)

    def fields_at(self, at: int, name: str) -> list[tuple[Field, int]]:
        """The fields that the table at `at` stores, each with its offset from there."""
        key = at - self._scalar("int", at), name
        if key not in self._layouts:
            self._layouts[key] = self._layout(*key)
        return self._layouts[key]

    def table(self, at: int, name: str) -> Record:
        record = _defaults(name).copy()
        for field, offset in self.fields_at(at, name):
            try:
                if field.kind == "union":
                    record[field.name] = self._union(field, at, offset)
                else:
                    record[field.name] = self._value(field, at + offset)
            except Corrupt as error:
                error.path = f"{field.name}.{error.path}".rstrip(".")
                raise
        return record

    def follow(self, at: int) -> int:
        target: int = at + self._scalar("uint", at)
        return target

    def span(self, start: int, size: int) -> memoryview:
        if start + size > len(self.content):
            raise PastTheEnd(f"it needs bytes {start:,} to {start + size:,}")
        return memoryview(self.content)[start : start + size]

    def charge(self, size: int) -> None:
        """Account for what the model holds, or would write out, apart from the file itself."""
        self._budget -= size
        if self._budget < 0:
            raise Corrupt("its parts overlap, and unfold to many times the size of the file")

    def _scalar(self, kind: str, at: int) -> Any:
        layout = _STRUCTS[kind]
        if at < 0:
            raise Corrupt("an offset leads to before the start of the file")
        if at + layout.size > len(self.content):
            raise PastTheEnd(f"an offset leads to byte {at:,}")
        return layout.unpack_from(self.content, at)[0]

    def _layout(self, vtable: int, name: str) -> list[tuple[Field, int]]:
        size = self._scalar("ushort", vtable)
        if size < 4 or size % 2:
            raise Corrupt(f"its list of fields has an impossible size, {size}")
        self.charge(size)
        offsets = np.frombuffer(self.span(vtable + 4, size - 4), "<u2")
        known = fields(name).values()
        slots = [field.slot + (field.kind == "union") for field in known]
        if offsets[max(slots, default=-1) + 1 :].any():
            self.unknown[f"a field of {name} that is newer than this program's schema"] = None
        return [
            (field, int(offsets[slot]))
            for field, slot in zip(known, slots, strict=True)
            if slot < len(offsets) and offsets[slot]
        ]

    def _value(self, field: Field, at: int) -> Any:
        if field.is_vector:
            return self._vector(field, self.follow(at))
        if field.kind == "table":
            return self.table(self.follow(at), field.members[0])
        if field.kind == "string":
            start = self.follow(at)
            raw = self.span(start + 4, self._scalar("uint", start))
            self.charge(len(raw))
            return str(raw, errors="surrogateescape")
        value = self._scalar(field.kind, at)
        return member_name(field, value) if field.members else value

    def _vector(self, field: Field, at: int) -> Any:
        count = self._scalar("uint", at)
        if field.kind == "table":
            self.span(at + 4, 4 * count)
            self._count_tables(count)
            return Tables(self, field.members[0], at + 4, count)
        dtype = _DTYPES[field.kind]
        return np.frombuffer(self.span(at + 4, count * dtype.itemsize), dtype)

    def _count_tables(self, count: int) -> None:
        """Before any of them is decoded, so that too many are refused at once."""
        self._tables += count
        if self._tables > MAX_TABLES:
            raise Unreadable(
                f"it has more tensors, operators and buffers than the limit of {MAX_TABLES:,}."
            )
        self.charge(32 * count)  # a table and its offset take 8 bytes at the least

    def _union(self, field: Field, at: int, offset: int) -> tuple[str, Record] | None:
        vtable = at - self._scalar("int", at)
        tag_offset = self._scalar("ushort", vtable + 4 + 2 * field.slot)
        tag = self._scalar("ubyte", at + tag_offset) if tag_offset else 0
        if tag >= len(field.members):
            self.unknown[f"{field.name} of type {tag}, newer than this program's schema"] = None
        if not 0 < tag < len(field.members):
            return None
        return field.members[tag], self.table(self.follow(at + offset), field.members[tag])


def member_name(field: Field, value: int) -> str | int:
    """A member that is newer than the schema stays a number, and so survives a rewrite."""
    return field.members[value] if 0 <= value < len(field.members) else value


@cache
def _defaults(name: str) -> Record:
    return {
        field.name: None if field.is_vector and field.kind != "table" else field.default
        for field in fields(name).values()
    }
