"""What stands above a CSV file's numbers, and the columns that it gives to an input."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from flatbuf.model import Tensor
from workbench.inputs.samples.cells import (
    COMMENT,
    REMARK,
    SPREADSHEET_ERROR,
    cell_batches,
    cells_of,
    delimiter_in,
    filled_lines,
    is_number,
)
from workbench.support.text import listed

# Such a line is a sample that cannot be read, and must not vanish as a header.
_MISSPELT_NUMBER = re.compile(
    r"(?i)[-+\[{(]*(0x[0-9a-f]+|\.?\d[\d.]*(e[-+]?\d*)?[ful%]*)[\]});]*|(?-i:NA|NULL|null|None)"
)


@dataclass(frozen=True)
class Header:
    line: int
    """The last line before the numbers."""
    delimiter: str | None
    names: Sequence[str] = ()
    columns: Sequence[int] | None = None
    """Those named after the input, in the order of its elements; None to read them all."""

    @property
    def has_index(self) -> bool:
        """Whether the first column holds the row numbers that pandas writes."""
        return len(self.names) > 1 and _is_unnamed(self.names[0])

    def fits(self, line: str) -> bool:
        """Whether the line has a row's cells, and starts with an id rather than a value."""
        if not (self.has_index if self.columns is None else 0 not in self.columns):
            return False
        last = len(self.names) - 1 if self.columns is None else max(self.columns)
        cells = cells_of(line, self.delimiter)
        return last < len(cells) <= len(self.names) and any(map(is_number, cells[1:]))

    def notes(self, tensor: Tensor) -> list[str]:
        named = range(self.has_index, len(self.names))
        notes = ["The unnamed first column was taken as row numbers."] * self.has_index
        if self.columns is not None:
            taken = listed([self.names[at] for at in self.columns])
            notes.append(f'By their names, "{tensor.name}" took the columns {taken}.')
        elif len(named) > 1:
            taken = listed(self.names[named.start :])
            notes.append(f'In the order of the file, "{tensor.name}" took the columns {taken}.')
        return notes


def read_header(path: Path, tensor: Tensor, names: Collection[str]) -> Header:
    """Of the lines above the numbers, the one that names the input's columns, or else the last.

    That may be a comment, as np.savetxt writes its header.
    """
    header = Header(0, delimiter := delimiter_in(path))
    for number, line in filled_lines(path):
        if comment := COMMENT.match(line):
            if header.fits(line) and not REMARK.match(line):
                break
            if len(header.names) > 1:
                continue
        elif _is_row(line, header):
            break
        cells = _headings(line[comment.end() :] if comment else line, delimiter)
        columns = next(_named_columns(cells, tensor.size, names), None)
        if columns and (len(cells) > 1 or not comment):
            header = Header(number, delimiter, cells, columns)
        elif not comment:
            kept = header.names if header.columns else cells
            header = Header(number, delimiter, kept, header.columns)
    return header


def _headings(line: str, delimiter: str | None) -> list[str]:
    """A header that was typed by hand may have a delimiter of its own."""
    marks = (mark for mark in (delimiter, *";\t|,") if mark and mark in line)
    return cells_of(line, next(marks, None))


def _is_row(line: str, above: Header) -> bool:
    first = next(cell_batches(line, above.delimiter))
    if len(first) > 1 and _is_unnamed(first[0]) and first[1:] == [*map(str, range(len(first) - 1))]:
        return False  # pandas, with row numbers and without names
    if len(first) == 1 and not first[0][:1].isalpha():
        first = re.split(r"[\s;|,]+", first[0])  # Numbers behind another delimiter are no title.
    return bool(SPREADSHEET_ERROR.match(line.lstrip())) or any(
        is_number(cell) or _MISSPELT_NUMBER.fullmatch(cell) for cell in first
    )


def _named_columns(cells: Sequence[str], size: int, names: Collection[str]) -> Iterator[list[int]]:
    """The columns NAME0, NAME_1, NAME[2], … in order, if each element has one."""
    for spell in (str, _loosely):
        headings = list(map(spell, cells))
        for name in names:
            element = re.compile(rf"{re.escape(spell(name))}(?:[_ .\[]?([0-9]{{1,9}})\]?)?")
            matches = enumerate(map(element.fullmatch, headings))
            found = sorted((int(match[1] or 0), at) for at, match in matches if match)
            if found and len(found) == len(dict(found)) == size:
                yield [at for _, at in found]


def _loosely(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def _is_unnamed(cell: str) -> bool:
    return cell == "" or cell.startswith("Unnamed: ")
