"""The manifest file that says which operators form which block."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from workbench.support.documents import decode, read_document
from workbench.support.errors import InputError
from workbench.support.text import count, shorten

if TYPE_CHECKING:
    from flatbuf.model import Graph

MANIFEST_SCHEMA = 1
_MAX_BYTES = 4 << 20
_OPERATORS_SHOWN = 3


@dataclass(frozen=True)
class _Entry:
    name: str
    prefixes: list[str] = field(default_factory=list)
    """Of the names of the operators' outputs."""
    operators: list[int | str] = field(default_factory=list)
    """Indices, or inclusive ranges such as "3-7"."""
    # These follow from the graph. They are allowed so that saved blocks are a manifest again.
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    parameters: list[int] = field(default_factory=list)
    borrowed: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class _Document:
    schema: int
    blocks: list[_Entry]
    rest: str | None = None
    """The block that takes the operators that no entry claims."""


@dataclass(frozen=True)
class Manifest:
    path: Path
    document: _Document

    def claims(self, graph: "Graph") -> dict[int, str]:
        """The block of each operator that an entry names."""
        names: dict[int, str] = {}
        taken: set[str] = set()
        for entry in self.document.blocks:
            if not entry.name or entry.name in taken:
                self._refuse(f'each block needs a name of its own, but one is "{entry.name}".')
            taken.add(entry.name)
            for op_index in self._members(entry, graph):
                if names.setdefault(op_index, entry.name) != entry.name:
                    self._refuse(
                        f'{_described(graph, op_index)} is in both "{names[op_index]}" and '
                        f'"{entry.name}". Narrow one of them: an operator is in one block.'
                    )
        return names

    def completed(self, graph: "Graph", claimed: Mapping[int, str]) -> list[str]:
        """Every operator's block."""
        rest = self.document.rest or ""
        left = [op_index for op_index in range(len(graph.ops)) if op_index not in claimed]
        if left and not rest:
            shown = ", ".join(_described(graph, index) for index in left[:_OPERATORS_SHOWN])
            self._refuse(
                f"no block holds {count(len(left), 'operator')}: {shown}"
                f"{', ...' if len(left) > _OPERATORS_SHOWN else '.'} "
                'Add them to a block, or put rest = "NAME" at the top to gather them.'
            )
        return [claimed.get(op_index, rest) for op_index in range(len(graph.ops))]

    def _members(self, entry: _Entry, graph: "Graph") -> Iterator[int]:
        if not entry.prefixes and not entry.operators:
            self._refuse(f'"{entry.name}" is empty. Give it "prefixes" or "operators".')
        for prefix in dict.fromkeys(entry.prefixes):
            made = graph.producers.items()
            matched = [i for index, i in made if graph.tensors[index].name.startswith(prefix)]
            if not matched:
                self._refuse(
                    f'in "{entry.name}", no operator\'s output begins with "{prefix}". '
                    "`workbench inspect` lists the names."
                )
            yield from matched
        for span in dict.fromkeys(entry.operators):
            ends = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", str(span))
            if not ends or not int(ends[1]) <= int(ends[2] or ends[1]) < len(graph.ops):
                self._refuse(
                    f'in "{entry.name}", "{span}" is not an index or a range such as "0-3" '
                    f"among the model's {count(len(graph.ops), 'operator')}."
                )
            yield from range(int(ends[1]), int(ends[2] or ends[1]) + 1)

    def _refuse(self, problem: str) -> NoReturn:
        raise InputError(f"{self.path}: {problem}")


def read_manifest(path: Path) -> Manifest:
    document = read_document(path, "block manifest", schema=MANIFEST_SCHEMA, limit=_MAX_BYTES)
    return Manifest(path, decode(_Document, document, path, strict=True))


def _described(graph: "Graph", op_index: int) -> str:
    op = graph.ops[op_index]
    made = f' -> "{shorten(graph.keys[op.outputs[0]], 40)}"' if op.outputs else ""
    return f"operator {op_index} {op.code}{made}"
