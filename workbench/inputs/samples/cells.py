"""A text table's lines, its delimiter, and each line's cells."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from json import detect_encoding
from pathlib import Path

from flatbuf.tflite.identify import identify
from workbench.inputs.samples.stored import head_of, reading
from workbench.support.errors import InputError

MAX_LINE = 8 << 20
"""Characters. A 224 × 224 × 3 sample at full precision takes under half of this."""

_TIDY = str.maketrans({"\u2212": "-", "\u2013": "-", "\ufeff": None, "\u200b": None, "\x1a": None})
DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([,.'\xa0\u202f])\d{3}(\1\d{3})*(?!\1)[.,]\d+")
"""Such as 1,250.5, where the decimal mark leaves no doubt."""
# A spreadsheet's #N/A or #DIV/0! is a missing value, not a comment or a heading.
SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|[A-Z/0]+[!?])")
COMMENT = re.compile(rf"\s*(?!{SPREADSHEET_ERROR.pattern})(#+|//|```)")
REMARK = re.compile(rf"{COMMENT.pattern}(\s|$)")
"""A comment for certain, whereas "#1" may be a row's id."""
_QUOTED = re.compile(r'(?<![^,;|\s])"[^"]*+(""[^"]*+)*+"')
_OPEN_QUOTE = re.compile(r'(^|[,;|\t]) *"')
_DELIMITERS = ";\t|,"
"""The comma comes last, since beside another it is the decimal mark."""
_PIECE = 1 << 16


def rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row of a table of any text, with its line number. Spaces separate no cells here."""
    with reading(path):
        delimiter = delimiter_in(path) or "\0"
        for number, line in filled_lines(path):
            if not REMARK.match(line):
                yield number, cells_of(line, delimiter)


def filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number. A quoted cell may run over several."""
    head = head_of(path)
    if what := identify(head):
        raise InputError(f"{path}: not a CSV file: it is {what}")
    with path.open(encoding=detect_encoding(head), errors="replace") as file:
        lines = enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1)
        for number, first in lines:
            line = _with_rest_of_quote(first, lines, f"{path}:{number}")
            if number == 1 and re.search(r"[\0-\6]", line[:2048]):
                raise InputError(f"{path}: not a CSV file: it is binary. Name raw data .bin.")
            if len(line) >= MAX_LINE:
                raise InputError(
                    f"{path}:{number}: the line is past the limit of {MAX_LINE:,} characters. "
                    "Write one value a line, or use an .npy file."
                )
            line = line if line.isascii() and "\x1a" not in line else line.translate(_TIDY)
            if line.strip().strip(',;|" \t'):
                yield number, line


def _with_rest_of_quote(line: str, lines: Iterator[tuple[int, str]], place: str) -> str:
    if line.count('"') % 2 == 0 or REMARK.match(line) or len(line) >= MAX_LINE:
        return line
    if not _OPEN_QUOTE.search(_QUOTED.sub("_", line)):
        return line
    for _, more in islice(lines, 1000):
        line += more
        if more.count('"') % 2 or len(line) >= MAX_LINE:
            return line
    raise InputError(f"{place}: a quotation mark opens a cell here, and none closes it.")


def delimiter_in(path: Path) -> str | None:
    """The mark that most of the first lines share, so that no one label decides. None: spaces."""
    numeric: list[str] = []
    worded: list[str] = []
    for _, line in filled_lines(path):
        if not REMARK.match(line):
            text = _QUOTED.sub(lambda cell: re.sub(r"[\s;|,]", "", cell[0][1:-1]), line[:_PIECE])
            text = text.strip().replace(",\t", ",")
            (numeric if any(map(is_number, re.split(r"[\s;|,]", text))) else worded).append(text)
        if len(numeric) == 20 or len(worded) == 1000:
            break
    body = numeric or worded
    marks = [
        mark
        for mark in _DELIMITERS
        if 2 * sum(mark in line for line in body) >= max(1, len(body))
        and (not numeric or any(_separates_numbers(mark, line) for line in numeric))
    ]
    lines = body + worded[-1:]  # The last line of words is most likely the header.
    return max(marks, key=lambda mark: sum(mark in line for line in lines), default=None)


def _separates_numbers(mark: str, line: str) -> bool:
    return mark in line and any(map(is_number, line.split(mark)))


def cells_of(line: str, delimiter: str | None) -> list[str]:
    return list(chain.from_iterable(cell_batches(line, delimiter)))


def cell_batches(line: str, delimiter: str | None) -> Iterator[list[str]]:
    """The cells, a few thousand at a time: as strings they take twenty times the line's size."""
    line = line.rstrip(f"{delimiter or ''} \t\n")
    boundary, start = re.compile(re.escape(delimiter) if delimiter else r"\s"), 0
    counted = quotes = 0
    while found := boundary.search(line, max(start + _PIECE, counted)):
        quotes += line.count('"', counted, found.end())
        counted = found.end()
        if quotes % 2 == 0:
            yield _split(line[start : found.start()], delimiter)
            start = found.end()
    cells = _split(line[start:], delimiter)
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    yield cells


def _split(text: str, delimiter: str | None) -> list[str]:
    if '"' not in text:
        return [cell.strip() for cell in text.split(delimiter)]
    try:
        cells = next(
            csv.reader([text.strip(" ")], delimiter=delimiter or " ", skipinitialspace=True)
        )
    except csv.Error as error:
        raise ValueError(error) from error
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return bool(DECIMAL_COMMA.fullmatch(cell) or THOUSANDS.fullmatch(cell))
    return True
