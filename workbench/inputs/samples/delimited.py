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
    COMMENT,
    DECIMAL_COMMA,
    REMARK,
    THOUSANDS,
    cell_batches,
    filled_lines,
    is_number,
)
from workbench.inputs.samples.header import Header, read_header
from workbench.inputs.samples.stored import StoredArray, reading
from workbench.support.errors import InputError

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")
_NOT_INTEGER = re.compile(r"[.,eEnN]")
_TOTAL = r"(?:grand |sub-?)?totals?|sum|summe|gesamt\w*|totale|totaal|somme|suma|итого|合计|合計"
_SUMMARY = re.compile(
    rf'(?i)(?:^|[,;|\t])[ "]*((?P<total>{_TOTAL})|mean|average|avg|mittelwert|moyenne)[:"\s]*'
    r"(?:[,;|\t]|$|(?<= )[-+.\d])"
)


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
    path: Path,
    tensor: Tensor,
    spool: Spool | None = None,
    names: Collection[str] = (),
    *,
    stored: bool = False,
) -> StoredArray:
    """Samples of `tensor`: int64 if every value is written as an integer, else float64.

    Where the header has a column for each element under one of `names`, only those are read.
    With `stored`, a whole number is an integer however it is written, as 1.2e+01 is.
    """
    numbers = spool or Spool()
    with reading(path):
        header = read_header(path, tensor, names)
        table = _Table(path, numbers, numbers.count, header)
        for number, line in filled_lines(path):
            if number > header.line:
                table.add(number, line)
    table.finish(tensor)
    dtype = np.dtype(np.int64 if table.is_integer or (stored and table.is_whole) else np.float64)
    return StoredArray(
        str(path),
        dtype,
        (table.samples_of(tensor), *tensor.shape),
        lambda start, stop: numbers.read(table.start + start, table.start + stop).astype(dtype),
        (*header.notes(tensor), *table.notes),
    )


@dataclass
class _Table:
    path: Path
    spool: Spool
    start: int
    header: Header
    is_integer: bool = True
    is_whole: bool = True
    notes: list[str] = field(default_factory=list)
    _rows: int = 0
    _sums: Array | float = 0.0
    """Of each column so far."""
    _last: Array | float = 0.0
    _counting_line: int | None = None
    """The first row's line, if it counts 0, 1, 2, … as pandas does for columns without names."""
    _widths: dict[int, int] = field(default_factory=dict)
    """The first line with each number of values."""
    _marks: dict[str, tuple[int, str]] = field(default_factory=dict)
    """The first line and value with each decimal mark."""
    _decimal_marks: set[str] = field(default_factory=set)
    """The marks that stand, in some value, where no thousands separator could."""

    def add(self, number: int, line: str) -> None:
        if COMMENT.match(line):
            if not self.header.fits(line):
                return
            if REMARK.match(line):
                self.notes.append("Rows that start with a comment mark and a space were skipped.")
                return
            self.notes.append('Rows whose id starts like a comment, as "#1" does, were read.')
        before = self.is_integer, self.is_whole
        batches = [self._values(number, *batch) for batch in self._wanted_cells(number, line)]
        values = batches[0] if len(batches) == 1 else np.concatenate(batches)
        if self._is_summary(number, line, values):
            self.is_integer, self.is_whole = before
            return
        if self._rows < 2:
            self._watch_counting(number, values)
        self.spool.append(values)
        self._rows += 1
        self._widths.setdefault(values.size, number)
        if len(self._widths) == 1:
            with np.errstate(all="ignore"):
                self._sums, self._last = self._sums + values, values

    def _is_summary(self, number: int, line: str, values: Array) -> bool:
        """Whether it is a spreadsheet's row of totals or means. A class may have such a name."""
        has_labels = self.header.columns is not None or self.header.has_index
        if not (
            has_labels and self._rows and len(self._widths) == 1 and values.size in self._widths
        ):
            return False
        if not (label := _SUMMARY.search(line)):
            return False
        with np.errstate(all="ignore"):
            expected = self._sums if label["total"] else self._sums / self._rows
            if np.allclose(values, expected, rtol=1e-3, atol=0.006):
                self.notes.append(f'The row "{label[1]}" sums up the others, and was skipped.')
                return True
        if label["total"]:
            raise InputError(
                f'{self.path}:{number}: the row "{label[1]}" is not the sum of the rows above it, '
                "so it could be a summary or a sample. Remove it, or give it another label."
            )
        self.notes.append(f'The row "{label[1]}" is not the mean of those above, and was read.')
        return False

    def _watch_counting(self, number: int, values: Array) -> None:
        counts = np.array_equal(values, np.arange(values.size) + self._rows * values.size)
        is_named = len(self.header.names) - self.header.has_index == values.size
        if self._rows and counts and values.size > 1:
            self._counting_line = None  # It goes on counting: a ramp of test values.
        elif counts and self.is_integer and not (self._rows or is_named or self.header.columns):
            self._counting_line = number

    def _wanted_cells(self, number: int, line: str) -> Iterator[tuple[Sequence[int], list[str]]]:
        """Batches of cells, each with its columns."""
        if (columns := self.header.columns) is None:
            at, skip = 0, int(self.header.has_index)
            for cells in cell_batches(line, self.header.delimiter):
                yield range(at + skip, at + len(cells)), cells[skip:]
                at, skip = at + len(cells), 0
            return
        named = len(self.header.names)
        cells = list(
            islice(chain.from_iterable(cell_batches(line, self.header.delimiter)), named + 1)
        )
        if not max(columns) < len(cells) <= named:
            raise InputError(
                f"{self.path}:{number}: this line has {'more' if len(cells) > named else 'fewer'} "
                f"cells than the {named:,} that the header names."
            )
        yield columns, [cells[at] for at in columns]

    def finish(self, tensor: Tensor) -> None:
        if not self._rows:
            has_ids = any(COMMENT.match(line) for _, line in filled_lines(self.path))
            hint = " A line that starts with # is a comment, unless a header names the columns."
            raise InputError(f"{self.path}: it holds no line of numbers.{hint * has_ids}")
        if self._ends_in_sums():
            self.notes.append("The last row is the sum of the others, and was read as a sample.")
        # Where semicolons are usual, so is 1.500 for fifteen hundred.
        for mark in ",." if self.header.delimiter == ";" else ",":
            if mark in self._marks and (mark not in self._decimal_marks or len(self._marks) > 1):
                number, cell = self._marks[mark]
                raise InputError(
                    f'{self.path}:{number}: the "{mark}" in {cell} could be a decimal mark or a '
                    "thousands separator. Separate the values with commas, write decimal points, "
                    "and leave out thousands separators."
                )
        if self._counting_line and self._rows > 1 and len(self._widths) == 1:
            self._settle_counting_row(next(iter(self._widths)), tensor.size)

    def _ends_in_sums(self) -> bool:
        """As a row of totals does, whatever its label is."""
        if self._rows < 3 or np.count_nonzero(self._last) < 2 or len(self._widths) > 1:
            return False
        with np.errstate(all="ignore"):
            return np.allclose(self._sums - self._last, self._last, rtol=1e-3, atol=0)

    def _settle_counting_row(self, width: int, size: int) -> None:
        total = self.spool.count - self.start
        as_sample, as_header = (bool(size) and n % size == 0 for n in (total, total - width))
        if not as_header:
            return
        if not as_sample or (width > 2 and not self.is_integer):
            self.start += width
            self._rows -= 1
            self.notes.append("A first row that counts 0, 1, 2, … was taken as the header.")
        elif width == 1:
            self.notes.append("The 0 in the first row was taken as a sample, not as a header.")
        else:
            raise InputError(
                f"{self.path}:{self._counting_line}: this line counts 0, 1, …, so it could be the "
                "header that pandas writes or a sample. Remove it if it is a header. If it is a "
                "sample, put a line of column names above it."
            )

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
        if "," in text or "'" in text or not text.isascii():
            cells = [c.replace(m[1], "") if (m := THOUSANDS.fullmatch(c)) else c for c in cells]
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
        is_exact = np.abs(values).max(initial=0) < 2.0**53
        self.is_whole = self.is_whole and bool(is_exact and (values == np.floor(values)).all())
        if self.is_integer and not is_exact:
            raise InputError(
                f"{self.path}:{number}: integers from 2^53 on would lose digits. Use an .npy file."
            )
        return values
