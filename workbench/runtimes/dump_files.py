"""Finding each operand's array in a keyed file, or in a folder that firmware or a tool wrote."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from flatbuf.model import Graph, Tensor
from workbench.inputs.samples.delimited import TEXT_SUFFIXES, Spool, open_csv
from workbench.inputs.samples.file_names import is_hidden, natural_order, plain_name
from workbench.inputs.samples.npz import member_name
from workbench.inputs.samples.stored import (
    RAW_SUFFIXES,
    StoredArray,
    open_keyed,
    open_npy,
    open_raw,
    reading,
)
from workbench.support.errors import InputError
from workbench.support.text import shorten

_SUFFIXES = (".npy", *RAW_SUFFIXES, *TEXT_SUFFIXES)
_INDEX = re.compile(r"(?:tensor[_-]?|t|.*#)?([0-9]{1,9})")
_NUMBERED = re.compile(r"[0-9]+[_-](.+)")


@dataclass
class Found:
    parts: dict[int, list[StoredArray]] = field(default_factory=dict)
    """By tensor index, in the order of the samples."""
    strays: list[str] = field(default_factory=list)
    """The keys or files that name no operand."""


def find_arrays(path: Path, graph: Graph, wanted: set[int]) -> Found:
    names = _Names(graph)
    return (_in_folder if path.is_dir() else _in_keyed_file)(path, graph, names, wanted)


class _Names:
    """An operand's own name wins over every other reading of a label."""

    def __init__(self, graph: Graph) -> None:
        self._count = len(graph.tensors)
        spelt = (member_name(key).removesuffix(".npy") for key in graph.keys)
        self._exact = {key: index for index, key in enumerate(spelt)}
        self._plain = defaultdict(list)
        for index, key in enumerate(graph.keys):
            self._plain[plain_name(key)].append(index)

    def find(self, label: str) -> int | None:
        if (index := self.by_name(label)) is not None:
            return index
        if found := _INDEX.fullmatch(label):
            return int(found[1]) if int(found[1]) < self._count else None
        # Tools number their files by layer as often as by tensor, so only the name counts.
        return self.by_name(found[1]) if (found := _NUMBERED.fullmatch(label)) else None

    def by_name(self, label: str) -> int | None:
        alike = self._plain.get(plain_name(label), [])
        return self._exact.get(label, alike[0] if len(alike) == 1 else None)


def _in_keyed_file(path: Path, graph: Graph, names: _Names, wanted: set[int]) -> Found:
    if path.suffix.lower() in _SUFFIXES and path.is_file():
        raise InputError(f"{path}: this is one array. For a dump, name the folder that holds it.")
    arrays, found = open_keyed(path), Found()
    for key in arrays:
        index = names.find(key)
        if index is None:
            found.strays.append(key)
        elif index in found.parts:
            raise _twice(path, graph, index, [found.parts[index][0].source, key])
        elif index in wanted:
            found.parts[index] = [arrays[key]]
    return found


def _in_folder(path: Path, graph: Graph, names: _Names, wanted: set[int]) -> Found:
    with reading(path):
        files = [file.relative_to(path) for file in path.rglob("*") if file.is_file()]
    found, seen, spool = Found(), dict[tuple[str, int], Path](), Spool()
    for file in sorted((file for file in files if not is_hidden(file)), key=natural_order):
        sample, index = _place_of(file, names)
        if index is None:
            found.strays.append(str(file))
        elif index in wanted:
            if seen.setdefault((sample, index), file) != file:
                raise _twice(path, graph, index, [seen[sample, index], file])
            tensor = replace(graph.tensors[index], name=shorten(graph.keys[index], 60))
            found.parts.setdefault(index, []).append(_open(path / file, tensor, spool))
    return found


def _open(path: Path, tensor: Tensor, spool: Spool) -> StoredArray:
    if path.suffix.lower() in TEXT_SUFFIXES:
        return open_csv(path, tensor, spool, stored=tensor.dtype.is_integer)
    return open_raw(path, tensor) if path.suffix.lower() in RAW_SUFFIXES else open_npy(path)


def _place_of(file: Path, names: _Names) -> tuple[str, int | None]:
    """The sample's folder, if any, and the operand. A / in a name may have made folders too."""
    if file.suffix.lower() not in _SUFFIXES:
        return "", None
    parts = file.with_suffix("").parts
    splits = [("/".join(parts[:at]), "/".join(parts[at:])) for at in range(len(parts))]
    for find, tried in ((names.by_name, splits), (names.find, splits[::-1])):
        for sample, label in tried:
            if (index := find(label)) is not None:
                return sample, index
    return "", None


def _twice(path: Path, graph: Graph, index: int, labels: Iterable[object]) -> InputError:
    both = " and ".join(map(str, labels))
    return InputError(f'{path}: {both} both stand for "{graph.keys[index]}". Remove one.')
