"""Groups a graph's operators into named blocks, by name prefix or by a manifest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.support.errors import InputError

if TYPE_CHECKING:
    from flatbuf.model import Graph, Op

MANIFEST_FILE = "blocks.toml"

Grouping = str | PathLike[str] | None
"""As `--blocks` takes it: "prefix", "prefix:DEPTH", a manifest's path, or "none"."""


@dataclass(frozen=True)
class Block:
    """Operators and operands go by their index in the graph."""

    name: str
    operators: list[int]
    inputs: list[int]
    """What it reads from outside: the model's inputs, state, and other blocks' outputs."""
    outputs: list[int]
    """What it produces for other blocks, or as the model's outputs."""
    parameters: list[int]
    """The constants that it owns. A shared one belongs to the block that reads it first."""
    borrowed: list[int]
    """The shared constants that it reads and another block owns."""


def find_blocks(graph: "Graph", grouping: Grouping, recipe: Path | None = None) -> list[Block]:
    """Without a grouping, the manifest beside `recipe` serves; without that, there are none."""
    if grouping is None and recipe and recipe.with_name(MANIFEST_FILE).is_file():
        grouping = recipe.with_name(MANIFEST_FILE)
    if grouping is None or grouping == "none":
        return []
    if isinstance(grouping, str) and grouping.partition(":")[0] == "prefix":
        return blocks_of(graph, _names_by_prefix(graph, grouping))

    from workbench.inputs.block_manifest import read_manifest

    manifest = read_manifest(Path(fspath(grouping)))
    names = manifest.claims(graph)
    _follow_readers(graph, names, sorted(_unpackers(graph)))
    return blocks_of(graph, manifest.completed(graph, names))


def blocks_of(graph: "Graph", names: Sequence[str]) -> list[Block]:
    """`names` gives each operator's block. The blocks come in the order in which they begin."""
    members: defaultdict[str, list[int]] = defaultdict(list)
    readers: defaultdict[int, dict[str, None]] = defaultdict(dict)
    for op_index, (op, name) in enumerate(zip(graph.ops, names, strict=True)):
        members[name].append(op_index)
        for index in _reads(graph, op):
            readers[index][name] = None
    makers = {index: names[op_index] for index, op_index in graph.producers.items()}
    owners = {
        index: makers.get(index, next(iter(blocks)))
        for index, blocks in readers.items()
        if index in graph.folded or index in graph.constants
    }

    def block(name: str, operators: list[int]) -> Block:
        read = {index for i in operators for index in _reads(graph, graph.ops[i])}
        made = {index for i in operators for index in graph.ops[i].outputs}
        constants = (read | made) & owners.keys()
        return Block(
            name,
            operators,
            inputs=sorted(read - made - constants),
            outputs=sorted(
                i for i in made - constants if i in graph.outputs or readers[i].keys() - {name}
            ),
            parameters=sorted(i for i in constants if owners[i] == name),
            borrowed=sorted(i for i in constants if owners[i] != name),
        )

    # Converters unpack all constants first, wherever they are needed.
    unpackers = _unpackers(graph)
    starts = {name: min(ops, key=unpackers.__contains__) for name, ops in members.items()}
    return [block(name, members[name]) for name in sorted(members, key=starts.__getitem__)]


def _reads(graph: "Graph", op: "Op") -> Iterator[int]:
    """Its inputs, and the tensors that hold their blockwise scales and zero points."""
    for index in op.inputs:
        if index >= 0:
            yield index
            if (quant := graph.tensors[index].quant) and quant.blocks:
                held = quant.blocks.scales, quant.blocks.zero_points
                yield from (i for i in held if 0 <= i < len(graph.tensors))


def _names_by_prefix(graph: "Graph", grouping: str) -> list[str]:
    _, colon, digits = grouping.partition(":")
    if colon and not (digits.isdecimal() and len(digits) < 4 and int(digits) > 0):
        raise InputError(f'--blocks "{grouping}": DEPTH is a number from 1 up, as in prefix:2.')
    scopes = {i: scope for i, op in enumerate(graph.ops) if (scope := _scope(graph, op))}
    if not scopes:
        raise InputError(
            f'--blocks {grouping}: no operator\'s output has a name like "stem/conv". '
            "Name the blocks in a manifest, and give that file to --blocks."
        )
    depth = int(digits) if colon else _first_branching(list(scopes.values()))
    names = {op_index: "/".join(scope[:depth]) for op_index, scope in scopes.items()}
    # Converters drop the scope from outputs and from the operators that they insert. Those go
    # with the operator that feeds them or, failing that, the one that they feed.
    for op_index, op in enumerate(graph.ops):
        feeders = (graph.producers.get(index) for index in op.inputs)
        if name := next((names[i] for i in feeders if i in names), None):
            names.setdefault(op_index, name)
    _follow_readers(graph, names, range(len(graph.ops)))
    first = names[min(names)]
    return [names.get(op_index, first) for op_index in range(len(graph.ops))]


def _scope(graph: "Graph", op: "Op") -> list[str]:
    """Its output's name without the last part. Of fused names, joined by ";", the first counts."""
    if not op.outputs or op.outputs[0] in graph.folded:
        return []
    name = graph.tensors[op.outputs[0]].name.partition(";")[0]
    return [part for part in name.split("/") if part][:-1]


def _first_branching(scopes: Sequence[list[str]]) -> int:
    """The least depth at which the scopes part ways."""
    deepest = max(map(len, scopes))
    parted = (d for d in range(deepest) if len({s[d] for s in scopes if len(s) > d}) > 1)
    return next(parted, deepest - 1) + 1


def _unpackers(graph: "Graph") -> set[int]:
    """The operators that only unpack a constant. They go with their reader unless claimed."""
    return {graph.producers[index] for index in graph.folded}


def _follow_readers(graph: "Graph", names: dict[int, str], operators: Sequence[int]) -> None:
    """Give those of `operators` that have no block the block of their first reader."""
    first_reader = {index: i for i, op in reversed([*enumerate(graph.ops)]) for index in op.inputs}
    for op_index in reversed(operators):
        readers = (first_reader.get(index) for index in graph.ops[op_index].outputs)
        if name := next((names[i] for i in readers if i in names), None):
            names.setdefault(op_index, name)
