"""Numbers in text, as scripts, firmware logs and spreadsheets write them."""

import codecs
import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from tempfile import SpooledTemporaryFile
from threading import Lock
from weakref import finalize

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from flatbuf.tflite.identify import identify
from workbench.errors import InputError
from workbench.samples.stored import StoredArray, head_of, reading

MAX_LINE = 8 << 20
"""Characters. A 224 × 224 × 3 sample at full precision takes under half of this."""

_TIDY = str.maketrans({"\u2212": "-", "\u2013": "-", "\ufeff": None, "\u200b": None, "\x1a": None})
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")
# A spreadsheet's #N/A or #DIV/0! is a missing value, not a comment or a heading.
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|[A-Z/0]+[!?])")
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


def open_csv(path: Path, tensor: Tensor, spool: Spool | None = None) -> StoredArray:
    """Samples of `tensor`: int64 if every value is written as an integer, else float64."""
    numbers = spool or Spool()
    table = _Table(path, numbers, numbers.count)
    with reading(path):
        for number, line in _lines(path):
            table.add(number, line)
    table.finish()
    dtype = np.dtype(np.int64 if table.is_integer else np.float64)
    return StoredArray(
        str(path),
        dtype,
        (table.samples_of(tensor), *tensor.shape),
        lambda start, stop: numbers.read(table.start + start, table.start + stop).astype(dtype),
        tuple(table.notes),
    )


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    head = head_of(path)
    encoding = _encoding(head)
    if (what := identify(head)) or (encoding == "utf-8" and b"\0" in head):
        raise InputError(f"{path}: not a CSV file: it is {what or 'binary. Name raw data .bin.'}")
    with path.open(encoding=encoding, errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise InputError(
                    f"{path}:{number}: the line is past the limit of {MAX_LINE:,} characters. "
                    "Write one value a line, or use an .npy file."
                )
            yield number, (line if line.isascii() and "\x1a" not in line else line.translate(_TIDY))


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for encoding, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        if len(head) > 1 and not any(head[high:64:2]) and all(head[low:64:2]):
            return encoding
    return "utf-8"


@dataclass
class _Table:
    path: Path
    spool: Spool
    start: int
    is_integer: bool = True
    notes: list[str] = field(default_factory=list)
    _delimiter: str | None = None
    _has_index: bool = False
    _rows: int = 0
    _first_is_a_count: bool = False
    _widths: dict[int, int] = field(default_factory=dict)
    """The first line with each number of values."""
    _marks: dict[str, tuple[int, str]] = field(default_factory=dict)
    """The first line and value with each decimal mark."""
    _decimal_marks: set[str] = field(default_factory=set)
    """The marks that stand, in some value, where no thousands separator could."""

    def add(self, number: int, line: str) -> None:
        text = line.strip()
        is_error = bool(_SPREADSHEET_ERROR.match(text))
        if not text.strip(',;|" \t') or (text.startswith(("#", "//", "```")) and not is_error):
            return
        delimiter = self._delimiter or _delimiter_of(line)
        cells = _cells(line, delimiter)
        if not self._rows and not is_error and self._is_header(cells):
            return
        self._delimiter = delimiter
        if self._has_index:
            cells = cells[1:]
        values = self._values(number, cells)
        if not self._rows:
            counts = np.array_equal(values, np.arange(values.size))
            self._first_is_a_count = counts and self.is_integer and values.size > 2
        self._rows += 1
        self._widths.setdefault(values.size, number)
        self.spool.append(values)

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

    def _is_header(self, cells: list[str]) -> bool:
        unnamed_first = cells[0] == "" or cells[0].startswith("Unnamed: ")
        numbered = len(cells) > 1 and all(cell == str(n) for n, cell in enumerate(cells[1:]))
        if any(map(_is_number, cells)) and not (unnamed_first and numbered):
            return False
        self._has_index = unnamed_first and len(cells) > 1
        self.notes = ["The unnamed first column was taken as row numbers."] * self._has_index
        return True

    def _values(self, number: int, cells: list[str]) -> Array:
        text = " ".join(cells)
        self.is_integer = self.is_integer and not _NOT_INTEGER.search(text)
        for mark in {".", ","} - self._decimal_marks:
            if mark in text:
                marked = [cell for cell in cells if mark in cell]
                self._marks.setdefault(mark, (number, marked[0]))
                if not all(map(_GROUPED.fullmatch, marked)):
                    self._decimal_marks.add(mark)
        if "," in text:
            cells = [c.replace(",", ".") if _DECIMAL_COMMA.fullmatch(c) else c for c in cells]
        try:
            values = np.fromiter(map(float, cells), np.float64, len(cells))
        except ValueError:
            at, cell = next((at, cell) for at, cell in enumerate(cells, 1) if not _is_number(cell))
            cause = f'"{cell[:40]}", is not a number' if cell else "is empty"
            raise InputError(
                f"{self.path}:{number}: value {at + self._has_index}{',' * bool(cell)} {cause}. "
                "Below the header, every cell must be a plain number."
            ) from None
        if self.is_integer and np.abs(values).max(initial=0) >= 2.0**53:
            raise InputError(
                f"{self.path}:{number}: integers from 2^53 on would lose digits. Use an .npy file."
            )
        return values


def _delimiter_of(line: str) -> str | None:
    """None for spaces. The comma comes last, since beside another it is the decimal mark."""
    unquoted = re.sub(r'"[^"]*"', "_", line).strip()
    if re.search(r",\t", unquoted):
        return ","
    return next((mark for mark in ";\t|," if mark in unquoted), None)


def _cells(line: str, delimiter: str | None) -> list[str]:
    if '"' in line:
        try:
            cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(error) from error
    else:
        cells = line.split(delimiter)
    cells = [cell.strip() for cell in cells]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return bool(_DECIMAL_COMMA.fullmatch(cell))
    return True
