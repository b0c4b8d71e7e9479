"""Applies the delegate's table to a model."""

from collections.abc import Iterator
from dataclasses import replace

from flatbuf.dtype import DType
from flatbuf.model import Graph, Model
from workbench.linting.nnapi.conditions import Need
from workbench.linting.nnapi.levels import NEVER, feature_level, level_name
from workbench.linting.nnapi.partitions import KEPT_PARTITIONS, partitions
from workbench.linting.nnapi.table import ROWS
from workbench.linting.report import NNAPI, Eligibility, Finding, NnapiReport, Partition, Severity
from workbench.linting.sites import UNDECIDED, Node

_REMEDY = "It falls back to the CPU. Convert without that trait, or target a later level."


def assess(model: Model, level: int) -> NnapiReport:
    # The delegate reads a float16 constant in place of its DEQUANTIZE.
    seen = replace(model, graphs=tuple(map(_reading_halves, model.graphs)))
    operators, pieces = [], []
    for subgraph, graph in enumerate(seen.graphs):
        nodes = [Node(seen, subgraph, index) for index in range(len(graph.ops))]
        reasons = _all_reasons(nodes, feature_level(level))
        operators += [
            Eligibility(**node.where(), eligible=not why, reasons=why)
            for node, why in zip(nodes, reasons, strict=True)
        ]
        found = partitions(model.graphs[subgraph], [not why for why in reasons])
        kept = sorted(found, key=len, reverse=True)[:KEPT_PARTITIONS]
        pieces += [Partition(subgraph, piece, piece in kept) for piece in found]
    return NnapiReport(level_name(level), operators, pieces)


def findings(report: NnapiReport, device: str) -> Iterator[Finding]:
    for entry in report.operators:
        if not entry.eligible:
            yield Finding(
                subgraph=entry.subgraph,
                operand=entry.operand,
                op=entry.op,
                op_index=entry.op_index,
                rule=NNAPI,
                severity=Severity.WARNING,
                message=f"is not eligible at {report.level}: {'; '.join(entry.reasons)}",
                remedy=_REMEDY,
                device=device,
            )


def _all_reasons(nodes: list[Node], level: int) -> list[list[str]]:
    halves = _halves(nodes[0].graph) if nodes else {}
    own = {n.index: _reasons(n, level) for n in nodes if halves.keys().isdisjoint(n.op.outputs)}
    partial = ["a float16 constant is unpacked on the CPU unless all else is eligible"]
    return [own.get(node.index, partial if any(own.values()) else []) for node in nodes]


def _reasons(node: Node, level: int) -> list[str]:
    try:
        unmet = [(trait, needed) for trait, needed in _needs(node) if needed > level]
    except UNDECIDED as error:
        return [f"its operands could not be checked ({error})"]
    return [
        f"{trait} " + ("is not supported" if needed == NEVER else f"needs {level_name(needed)}")
        for trait, needed in unmet
    ]


def _needs(node: Node) -> Iterator[Need]:
    if node.code not in ROWS:
        yield "the operator", NEVER
        return
    row = ROWS[node.code]
    yield "the operator", row.since
    if row.last_version and node.op.version > row.last_version:
        yield f"a version over {row.last_version}", NEVER
    for condition in row.conditions:
        yield from condition(node)


def _halves(graph: Graph) -> dict[int, int]:
    """For each float16 constant that is dequantized, its index by that of the result."""
    return {
        op.outputs[0]: op.inputs[0]
        for op in graph.ops
        if op.code == "DEQUANTIZE" and op.inputs and op.outputs and op.inputs[0] >= 0
        if (source := graph.tensors[op.inputs[0]]).dtype is DType.FLOAT16
        if source.data is not None
    }


def _reading_halves(graph: Graph) -> Graph:
    halves = _halves(graph)
    ops = [replace(op, inputs=tuple(halves.get(i, i) for i in op.inputs)) for op in graph.ops]
    return replace(graph, ops=tuple(ops))
