"""What stands above a CSV file's numbers, and the columns that it gives to an input."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from flatbuf.model import Tensor
from workbench.inputs.samples.cells import (
    SPREADSHEET_ERROR,
    cell_batches,
    delimiter_of,
    filled_lines,
    is_number,
)
from workbench.support.text import listed

# Such a line is a sample that cannot be read, and must not vanish as a header.
_MISSPELT_NUMBER = re.compile(r"(?i)[-+\[{(]*(0x[0-9a-f]+|\.?\d[\d.]*(e[-+]?\d*)?[ful%]*)[\]});]*")


@dataclass(frozen=True)
class Header:
    line: int = 0
    """The last line before the numbers."""
    names: Sequence[str] = ()

    @property
    def has_index(self) -> bool:
        """Whether the first column holds the row numbers that pandas writes."""
        return len(self.names) > 1 and _is_unnamed(self.names[0])

    def columns_of(self, tensor: Tensor, names: Collection[str]) -> list[int] | None:
        """The columns NAME0, NAME_1, NAME[2], … in order; None unless each element has one."""
        for name in names:
            element = re.compile(rf"{re.escape(name)}(?:[_ .\[]?([0-9]{{1,9}})\]?)?")
            matches = enumerate(map(element.fullmatch, self.names))
            found = sorted((int(match[1] or 0), at) for at, match in matches if match)
            if found and len(found) == len(dict(found)) == tensor.size:
                return [at for _, at in found]
        return None

    def notes(self, tensor: Tensor, columns: Sequence[int] | None) -> list[str]:
        named = range(self.has_index, len(self.names))
        notes = ["The unnamed first column was taken as row numbers."] * self.has_index
        if columns is not None:
            taken = listed([self.names[at] for at in columns])
            notes.append(f'By their names, "{tensor.name}" took the columns {taken}.')
        elif len(named) > 1:
            taken = listed(self.names[named.start :])
            notes.append(f'In the order of the file, "{tensor.name}" took the columns {taken}.')
        return notes


def read_header(path: Path) -> Header:
    """Of several lines without numbers, the last is the header and the others are titles."""
    header = Header()
    for number, line in filled_lines(path):
        if SPREADSHEET_ERROR.match(line.lstrip()):
            break
        batches = cell_batches(line, delimiter_of(line))
        first = next(batches)
        counts = len(first) > 1 and all(cell == str(n) for n, cell in enumerate(first[1:]))
        has_numbers = any(is_number(cell) or _MISSPELT_NUMBER.fullmatch(cell) for cell in first)
        if has_numbers and not (counts and _is_unnamed(first[0])):
            break
        header = Header(number, [*first, *chain.from_iterable(batches)])
    return header


def _is_unnamed(cell: str) -> bool:
    return cell == "" or cell.startswith("Unnamed: ")
