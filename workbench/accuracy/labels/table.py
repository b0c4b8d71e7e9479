"""A text file of labels, as entries: a class, and perhaps the name of its sample's file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from workbench.inputs.samples.cells import is_number
from workbench.inputs.samples.cells import rows as cells_in
from workbench.support.errors import InputError
from workbench.support.text import count, listed

_LABEL_HEADING = re.compile(
    r"(?i)((true|actual|ground)[ _]?)?(labels?|class(es)?|targets?|category|truth|gt|y(_true)?)"
    r"([ _]?(id|idx|index|number|name))?"
)
_FILE_NAME = re.compile(r".*\.[A-Za-z]\w{1,10}")
_HEADER_WITHIN = 12

_Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Entry:
    place: str
    """The file and line, for messages."""
    label: str
    file: str | None = None


def read_entries(path: Path, classes: int, stems: set[str]) -> list[Entry]:
    """`stems` are the sample files' names without suffixes, by which a column of names is known."""
    header, rows = _under_header(_rows(path))
    if not rows:
        raise InputError(f"{path}: it holds no labels.")
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    if len(rows) == 1 and len(header) < 2 and not _FILE_NAME.fullmatch(rows[0][1][0]):
        return [Entry(f"{path}:{rows[0][0]}", cell) for cell in rows[0][1]]
    for number, cells in rows:
        if len(cells) != width:
            raise InputError(
                f"{path}:{number}: this line has {count(len(cells), 'cell')}, and most have "
                f"{width}. Write one sample a line: its class, alone or beside its file's name."
            )
    if width == 1 and all(_FILE_NAME.fullmatch(cells[0]) for _, cells in rows):
        raise InputError(f"{path}:{rows[0][0]}: these are names of files, without their classes.")
    columns = list(zip(*(cells for _, cells in rows), strict=True))
    files = _file_column(columns, header, stems)
    others = [at for at in range(width) if at != files]
    if len(others) == classes and (hot := _one_hot([columns[at] for at in others])):
        labels = hot
    else:
        labels = columns[_label_column(path, columns, header, others)]
    return [
        Entry(f"{path}:{number}", label, None if files is None else cells[files])
        for (number, cells), label in zip(rows, labels, strict=True)
    ]


def stem_of(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/").casefold())
    return path.stem if _FILE_NAME.fullmatch(path.name) else path.name


def text_rows(path: Path) -> list[_Row]:
    found = list(cells_in(path))
    for number, cells in found:
        if any("\ufffd" in cell for cell in cells) and number != found[0][0]:
            raise InputError(f"{path}:{number}: some letters cannot be read. Save it as UTF-8.")
    return found


def _rows(path: Path) -> list[_Row]:
    # A Python or JSON list loses its brackets.
    bare = ((number, [cell.strip("[] ") for cell in cells]) for number, cells in text_rows(path))
    rows = [(number, cells) for number, cells in bare if any(cells)]
    if 2 * sum(len(cells) > 1 for _, cells in rows) >= len(rows):
        return rows
    return [(number, _rejoined(" ".join(cells).split())) for number, cells in rows]


def _rejoined(words: list[str]) -> list[str]:
    """Where spaces part the cells, a file's or a class's name may hold some too."""
    if len(words) < 2 or all(map(is_number, words)):
        return words
    ends = [at + 1 for at, word in enumerate(words[:-1]) if _FILE_NAME.fullmatch(word)]
    cut = -1 if is_number(words[-1]) else 1 if is_number(words[0]) else next(iter(ends), 0)
    return [" ".join(part) for part in (words[:cut], words[cut:]) if part]


def _under_header(rows: list[_Row]) -> tuple[list[str], list[_Row]]:
    """The header, and the rows below it. What stands above it is a title."""
    for at, (_, cells) in enumerate(rows[:_HEADER_WITHIN]):
        is_named = any(map(_LABEL_HEADING.fullmatch, cells)) and not any(map(is_number, cells))
        # "y" and "target" can be classes too, and then they come again.
        if is_named and sum(other == cells for _, other in rows) == 1:
            return cells, rows[at + 1 :]
    for at, (_, cells) in enumerate(rows[:_HEADER_WITHIN]):
        is_pandas = cells[:2] == ["", "0"]
        if is_pandas or any(is_number(cell) or _FILE_NAME.fullmatch(cell) for cell in cells):
            at += is_pandas
            return rows[at - 1][1] if at else [], rows[at:]
    return [], rows


def _file_column(
    columns: Sequence[Sequence[str]], header: list[str], stems: set[str]
) -> int | None:
    headed = {at for at, name in enumerate(header) if not name or _LABEL_HEADING.fullmatch(name)}
    for at, cells in enumerate(columns if len(columns) > 1 else ()):
        names_samples = len(stems) > 1 and stems <= set(map(stem_of, cells))
        if at not in headed and (names_samples or all(map(_FILE_NAME.fullmatch, cells))):
            return at
    return None


def _one_hot(columns: Sequence[Sequence[str]]) -> Sequence[str] | None:
    found = []
    for cells in zip(*columns, strict=True):
        values = [float(cell.replace(",", ".")) if is_number(cell) else -1 for cell in cells]
        if sorted(values) != [0] * (len(values) - 1) + [1]:
            return None
        found.append(str(values.index(1)))
    return found


def _label_column(
    path: Path, columns: Sequence[Sequence[str]], header: list[str], candidates: list[int]
) -> int:
    names = dict(enumerate(header)) if len(header) == len(columns) else {}
    headed = [at for at in candidates if _LABEL_HEADING.fullmatch(names.get(at, ""))]
    left = headed or candidates
    if len(left) > 1:
        left = [at for at in left if names.get(at) != "" and not _counts_rows(columns[at])]
    if len(left) > 1 and headed:  # A class's number says more than its name does.
        left = [at for at in left if all(map(is_number, columns[at]))]
    if len(left) != 1:
        which = listed(header) if names else f"its {len(columns)} columns"
        raise InputError(f'{path}: which of {which} holds the classes? Head that one "label".')
    return left[0]


def _counts_rows(cells: Sequence[str]) -> bool:
    return any(list(cells) == [str(n + first) for n in range(len(cells))] for first in (0, 1))
