"""Numbers in text, as scripts, firmware logs and spreadsheets write them."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from math import prod
from pathlib import Path
from tempfile import SpooledTemporaryFile
from threading import Lock
from weakref import finalize

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from workbench.inputs.samples.cells import (
    DECIMAL_COMMA,
    cell_batches,
    delimiter_of,
    filled_lines,
    is_number,
)
from workbench.inputs.samples.header import Header, read_header
from workbench.inputs.samples.stored import StoredArray, reading
from workbench.support.errors import InputError

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")
_NOT_INTEGER = re.compile(r"[.,eEnN]")


class Spool:
    """Parsed numbers, kept on disk once they are many. Any number of files may share one."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(4 << 20)  # noqa: SIM115
        self._lock = Lock()
        self.count = 0
        finalize(self, self._file.close)

    def append(self, values: Array) -> None:
        self._file.seek(8 * self.count)
        self._file.write(values.tobytes())
        self.count += values.size

    def read(self, start: int, stop: int) -> Array:
        with self._lock:
            self._file.seek(8 * start)
            return np.frombuffer(self._file.read(8 * (stop - start)), np.float64)


def open_csv(
    path: Path, tensor: Tensor, spool: Spool | None = None, names: Collection[str] = ()
) -> StoredArray:
    """Samples of `tensor`: int64 if every value is written as an integer, else float64.

    Where the header has a column for each element under one of `names`, only those are read.
    """
    numbers = spool or Spool()
    with reading(path):
        header = read_header(path)
        table = _Table(path, numbers, numbers.count, header, header.columns_of(tensor, names))
        for number, line in filled_lines(path):
            if number > header.line:
                table.add(number, line)
    table.finish()
    dtype = np.dtype(np.int64 if table.is_integer else np.float64)
    return StoredArray(
        str(path),
        dtype,
        (table.samples_of(tensor), *tensor.shape),
        lambda start, stop: numbers.read(table.start + start, table.start + stop).astype(dtype),
        (*header.notes(tensor, table.columns), *table.notes),
    )


@dataclass
class _Table:
    path: Path
    spool: Spool
    start: int
    header: Header
    columns: Sequence[int] | None
    """The columns to read, in the order of the input's elements; None for all."""
    is_integer: bool = True
    notes: list[str] = field(default_factory=list)
    _delimiter: str | None = None
    _rows: int = 0
    _first_is_a_count: bool = False
    _widths: dict[int, int] = field(default_factory=dict)
    """The first line with each number of values."""
    _marks: dict[str, tuple[int, str]] = field(default_factory=dict)
    """The first line and value with each decimal mark."""
    _decimal_marks: set[str] = field(default_factory=set)
    """The marks that stand, in some value, where no thousands separator could."""

    def add(self, number: int, line: str) -> None:
        self._delimiter = self._delimiter or delimiter_of(line)
        width, counts = 0, not self._rows
        for places, cells in self._wanted_cells(number, line):
            values = self._values(number, places, cells)
            counts = counts and np.array_equal(values, np.arange(width, width + values.size))
            width += values.size
            self.spool.append(values)
        if not self._rows:
            is_named = len(self.header.names) - self.header.has_index == width
            self._first_is_a_count = counts and self.is_integer and width > 2 and not is_named
        self._rows += 1
        self._widths.setdefault(width, number)

    def _wanted_cells(self, number: int, line: str) -> Iterator[tuple[Sequence[int], list[str]]]:
        """Batches of cells, each with its columns."""
        if self.columns is None:
            at, skip = 0, int(self.header.has_index)
            for cells in cell_batches(line, self._delimiter):
                yield range(at + skip, at + len(cells)), cells[skip:]
                at, skip = at + len(cells), 0
            return
        named = len(self.header.names)
        cells = list(islice(chain.from_iterable(cell_batches(line, self._delimiter)), named + 1))
        if not max(self.columns) < len(cells) <= named:
            raise InputError(
                f"{self.path}:{number}: this line has {'more' if len(cells) > named else 'fewer'} "
                f"cells than the {named:,} that the header names."
            )
        yield self.columns, [cells[at] for at in self.columns]

    def finish(self) -> None:
        if not self._rows:
            raise InputError(f"{self.path}: it holds no line of numbers.")
        # Where semicolons are usual, so is 1.500 for fifteen hundred.
        for mark in ",." if self._delimiter == ";" else ",":
            if mark in self._marks and (mark not in self._decimal_marks or len(self._marks) > 1):
                number, cell = self._marks[mark]
                raise InputError(
                    f'{self.path}:{number}: the "{mark}" in {cell} could be a decimal mark or a '
                    "thousands separator. Separate the values with commas, write decimal points, "
                    "and leave out thousands separators."
                )
        if self._first_is_a_count and not self.is_integer and len(self._widths) == 1:
            # pandas numbers the columns that have no name.
            self.start += next(iter(self._widths))
            self._rows -= 1
            self.notes.append("A first row that counts 0, 1, 2, … was taken as the header.")

    def samples_of(self, tensor: Tensor) -> int:
        total, size = self.spool.count - self.start, tensor.size
        if total == size:
            return 1
        wanted = f'"{tensor.name}" takes {size:,} for each sample (shape {list(tensor.shape)})'
        (width, first), *others = self._widths.items()
        if others:
            raise InputError(
                f"{self.path}:{others[0][1]}: this line has {others[0][0]:,} values, but line "
                f"{first} has {width:,}, and {wanted}."
            )
        # Any other width could hide a column of labels or times among the values.
        whole_rows = {prod(tensor.shape[axis:]) for axis in range(len(tensor.shape) + 1)}
        if size and total % size == 0 and (width in whole_rows or self._rows == 1):
            return total // size
        hint = "Write one sample a line, or one value a line."
        if width in (size + 1, size + 2, 2):
            hint = "Remove any column of labels or indices, and write decimal points, not commas."
        raise InputError(
            f"{self.path}: it has {total:,} values, {width:,} to a line, but {wanted}. {hint}"
        )

    def _values(self, number: int, places: Sequence[int], cells: list[str]) -> Array:
        text = " ".join(cells)
        self.is_integer = self.is_integer and not _NOT_INTEGER.search(text)
        for mark in {".", ","} - self._decimal_marks:
            if mark in text:
                marked = [cell for cell in cells if mark in cell]
                self._marks.setdefault(mark, (number, marked[0]))
                if not all(map(_GROUPED.fullmatch, marked)):
                    self._decimal_marks.add(mark)
        if "," in text:
            cells = [c.replace(",", ".") if DECIMAL_COMMA.fullmatch(c) else c for c in cells]
        try:
            values = np.fromiter(map(float, cells), np.float64, len(cells))
        except ValueError:
            at, cell = next(p for p in zip(places, cells, strict=True) if not is_number(p[1]))
            cause = f'"{cell[:40]}", is not a number' if cell else "is empty"
            raise InputError(
                f"{self.path}:{number}: value {at + 1}{',' * bool(cell)} {cause}. "
                "Below the header, every cell must be a plain number."
            ) from None
        if self.is_integer and np.abs(values).max(initial=0) >= 2.0**53:
            raise InputError(
                f"{self.path}:{number}: integers from 2^53 on would lose digits. Use an .npy file."
            )
        return values
