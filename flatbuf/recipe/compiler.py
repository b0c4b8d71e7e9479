"""Recipe text to a Model. docs/reference/recipes.md describes the language."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from flatbuf.edit import called_graphs
from flatbuf.errors import InputError
from flatbuf.model import ABSENT, Graph, Model, Op, Signature
from flatbuf.recipe.data_files import DataFiles, Folder
from flatbuf.recipe.job import Job
from flatbuf.recipe.names import Names
from flatbuf.recipe.ops.operations import compile_operation
from flatbuf.recipe.ops.wiring import ordered_ops
from flatbuf.recipe.parsing import grammar
from flatbuf.recipe.parsing.fields import Node, check
from flatbuf.recipe.parsing.source import cleaned, read_text
from flatbuf.recipe.parsing.syntax import Block, parse
from flatbuf.recipe.problems import Problems
from flatbuf.recipe.tensors.operands import compile_operands
from flatbuf.recipe.tensors.sizes import check_sizes, check_sizes_early
from flatbuf.wording import counted, quoted

FILLER_MODES = ("auto", "tflchef")
DESCRIPTION = "Compiled from a recipe"
_ZIP_NAME = re.compile("[^\0\ud800-\udfff]{1,4095}")
"""A zip names its files in UTF-8, and surrogates stand for other bytes."""


@dataclass(frozen=True)
class Compiled:
    model: Model
    notes: tuple[str, ...]
    """Where the compiler chose a reading of the recipe."""
    warnings: tuple[str, ...]
    files: tuple[str, ...] = ()
    """The data files that it read, relative to the recipe's folder."""


def compile_recipe(
    path: Path, *, seed: int = 0, fillers: str = "auto", check_scale_counts: bool = True
) -> Compiled:
    """Without `check_scale_counts`, wrong counts stay in the model, for lint to report."""
    return compile_text(
        read_text(path),
        source=str(path),
        folder=path.parent,
        seed=seed,
        fillers=fillers,
        check_scale_counts=check_scale_counts,
    )


def compile_text(
    text: str,
    *,
    source: str = "recipe",
    folder: Folder = None,
    seed: int = 0,
    fillers: str = "auto",
    check_scale_counts: bool = True,
) -> Compiled:
    """`source` names the text in messages, and `folder` holds its data files."""
    if fillers not in FILLER_MODES:
        raise InputError(f"fillers is {' or '.join(FILLER_MODES)}, not {quoted(fillers)}.")
    problems = Problems(source, cleaned(text, source))
    check_sizes_early(problems)
    tree = parse(problems)
    _check_version(tree, problems)
    recipe = check(tree, grammar.RECIPE, "a recipe", problems)
    files = DataFiles(folder)
    job = Job(problems, files, int(seed), fillers, check_scale_counts)
    model = _model(recipe, job)
    problems.stop_if_any()
    return Compiled(model, job.notes, tuple(problems.warnings), tuple(sorted(files.opened)))


def _check_version(tree: Block, problems: Problems) -> None:
    """This comes first, because a newer recipe's fields would all look like mistakes."""
    alone = Block(0, {name: entry for name, entry in tree.fields.items() if name == "version"})
    node = check(alone, grammar.RECIPE, "a recipe", problems)
    if (version := node.get("version", 1)) > grammar.VERSION:
        cause = f"the recipe has format version {version}; this program reads {grammar.VERSION}"
        way_out = "Upgrade tflite-workbench. An operator's version goes inside its operation."
        problems.fatal(node.at("version"), cause, way_out)
    problems.stop_if_any()


def _model(recipe: Node, job: Job) -> Model:
    nodes = [recipe, *recipe.all("graph")]
    if recipe.sound and not any(node.all("operand") or node.all("operation") for node in nodes):
        way_out = "Start with operand { name: … }."
        if "operand" in job.problems.text:
            way_out = 'A "#" hides the rest of its line. Were the line breaks lost?'
        job.problems.fatal(0, "the recipe has no operands", way_out)
    check_sizes(nodes, job.problems)
    names = [Names(node, job.problems) for node in nodes]
    ops = [
        [compile_operation(operation, known, job) for operation in node.all("operation")]
        for node, known in zip(nodes, names, strict=True)
    ]
    graphs = tuple(
        _graph(node, index, names[index], shared, len(nodes), job)
        for index, (node, shared) in enumerate(
            zip(nodes, _shared_versions(ops, nodes), strict=True)
        )
    )
    metadata = [(entry.get("name"), job.stored_bytes(entry)) for entry in recipe.all("metadata")]
    return Model(
        graphs,
        tuple(
            _signature(node, graphs, names, job.problems) for node in recipe.all("signature_def")
        ),
        tuple((name, content) for name, content in metadata if name is not None),
        recipe.get("description", DESCRIPTION),
        recipe.get("ext_offset", False),
        tuple(content for name, content in metadata if name is None),
        attachments=_attachments(recipe, job),
    )


def _attachments(recipe: Node, job: Job) -> tuple[tuple[str, bytes], ...]:
    files: dict[str, bytes] = {}
    for node in recipe.all("attachment"):
        name = node.get("name", "")
        if node.sound and (name in files or not _ZIP_NAME.fullmatch(name)):
            cause = f"{quoted(name)} cannot name this attachment"
            job.problems.error(node.at("name"), cause, "Give each a plain file name of its own.")
        files[name] = job.stored_bytes(node)
    return tuple(files.items())


def _shared_versions(ops: list[list[Op]], nodes: Sequence[Node]) -> list[tuple[Op, ...]]:
    """All operations of one type get the highest version among them, unless one is pinned."""
    operations = [operation for node in nodes for operation in node.all("operation")]
    listed = zip((op for graph in ops for op in graph), operations, strict=True)
    sharing = {op for op, operation in listed if not operation.get("pin_version")}
    highest: dict[str, int] = {}
    for op in sharing:
        highest[op.label] = max(op.version, highest.get(op.label, 0))
    return [
        tuple(replace(op, version=highest[op.label]) if op in sharing else op for op in graph)
        for graph in ops
    ]


def _graph(
    node: Node, index: int, names: Names, ops: tuple[Op, ...], graph_count: int, job: Job
) -> Graph:
    for op, operation in zip(ops, node.all("operation"), strict=True):
        for called in called_graphs(op):
            if not 0 <= called < graph_count:
                cause = f"it calls graph {called}; the recipe has {counted(graph_count, 'graph')}"
                job.problems.error(operation.at(), cause, _GRAPH_NUMBERS)
    graph = Graph(
        compile_operands(node, index, names, job),
        ops,
        names.find_all(node, "input"),
        names.find_all(node, "output"),
        node.get("name", default_graph_name(index)),
        node.get("debug_index", -1),
    )
    return replace(graph, ops=ordered_ops(graph, node, job.problems))


def default_graph_name(index: int) -> str:
    return f"sub_{index}" if index else "main"


_GRAPH_NUMBERS = "The top level is graph 0, and each graph { … } takes the next number."


def _signature(
    node: Node, graphs: Sequence[Graph], names: Sequence[Names], problems: Problems
) -> Signature:
    index: int = node.get("subgraph_index", 0)
    if index >= len(graphs):
        problems.error(node.at("subgraph_index"), f"there is no graph {index}", _GRAPH_NUMBERS)
        return Signature("", 0, (), ())

    def tensor(end: Node) -> int:
        count = len(graphs[index].tensors)
        if "tensor" in end:
            return names[index].find(end["tensor"], end.at("tensor"))
        if end.sound and not 0 <= end.get("tensor_index", ABSENT) < count:
            cause = f"this names none of the graph's {counted(count, 'operand')}"
            way_out = 'Give tensor: "…", or a tensor_index that counts from 0.'
            problems.error(end.at("tensor_index"), cause, way_out)
        return int(end.get("tensor_index", ABSENT))

    inputs, outputs = (
        tuple((end.get("name", ""), tensor(end)) for end in node.all(side))
        for side in ("inputs", "outputs")
    )
    return Signature(node.get("signature_key", ""), index, inputs, outputs)
