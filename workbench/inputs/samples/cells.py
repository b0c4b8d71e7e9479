"""A CSV file's lines, whatever its encoding, and each line's cells."""

import codecs
import csv
import re
from collections.abc import Iterator
from pathlib import Path

from flatbuf.tflite.identify import identify
from workbench.inputs.samples.stored import head_of
from workbench.support.errors import InputError

MAX_LINE = 8 << 20
"""Characters. A 224 × 224 × 3 sample at full precision takes under half of this."""

_TIDY = str.maketrans({"\u2212": "-", "\u2013": "-", "\ufeff": None, "\u200b": None, "\x1a": None})
DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
# A spreadsheet's #N/A or #DIV/0! is a missing value, not a comment or a heading.
SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|[A-Z/0]+[!?])")
_PIECE = 1 << 16


def filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is neither blank nor a comment, with its number."""
    for number, line in _lines(path):
        text = line.strip()
        is_comment = text.startswith(("#", "//", "```")) and not SPREADSHEET_ERROR.match(text)
        if text.strip(',;|" \t') and not is_comment:
            yield number, line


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


def delimiter_of(line: str) -> str | None:
    """None for spaces. The comma comes last, since beside another it is the decimal mark."""
    unquoted = re.sub(r'"[^"]*("|$)', "_", line.lstrip()[:_PIECE]).strip()
    if re.search(r",\t", unquoted):
        return ","
    return next((mark for mark in ";\t|," if mark in unquoted), None)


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
        return bool(DECIMAL_COMMA.fullmatch(cell))
    return True
