"""Turns what a `RunJudge` has gathered into the report's rows."""

from typing import Any

from flatbuf.model import Graph
from kernels_ref.executor import Executor
from workbench.judging.gate import Gate
from workbench.judging.ranges import RangeTally, quantization_error
from workbench.judging.run_judge import RunJudge
from workbench.reports.report import OperandRow, ProducedRow, Role


class RowWriter:
    """The constants' rows are the same for every run, so one writer serves them all."""

    def __init__(self, executor: Executor, subgraph: int, gate: Gate) -> None:
        self._graph = executor.graph
        self._subgraph = subgraph
        self._gate = gate
        self._constants = {}
        for index, constant in executor.constants.items():
            tally = RangeTally(constant.tensor, is_constant=True)
            tally.add(constant.values)
            self._constants[index] = OperandRow(
                **self._identity(index, "constant"),
                range=tally.result(),
                quantization_error=quantization_error(constant.tensor),
            )

    def rows(self, judge: RunJudge, delegated: frozenset[int] | None) -> list[OperandRow]:
        return [
            self._constants.get(index) or self._row(index, judge, delegated)
            for index in range(len(self._graph.tensors))
        ]

    def _row(self, index: int, judge: RunJudge, delegated: frozenset[int] | None) -> OperandRow:
        graph = self._graph
        fields = self._identity(index, role_of(graph, index))
        if index in judge.ranges:
            fields |= {"range": judge.ranges[index].result(), "shape": judge.shapes[index]}
        if index not in graph.producers:
            return OperandRow(**fields)
        op_index = graph.producers[index]
        op, ruling = graph.ops[op_index], judge.ruling(index)
        return ProducedRow(
            **fields,
            op=op.code,
            op_index=op_index,
            delegated=None if delegated is None else op_index in delegated,
            verdict=ruling.verdict,
            passed=self._gate.accepts(ruling.verdict, graph.tensors[index].dtype.is_float),
            reason=ruling.reason,
            cause=ruling.cause,
            **judge.operands[index].figures(ruling),
        )

    def _identity(self, index: int, role: Role) -> dict[str, Any]:
        tensor = self._graph.tensors[index]
        return {
            "subgraph": self._subgraph,
            "index": index,
            "name": tensor.name,
            "key": self._graph.keys[index],
            "role": role,
            "dtype": tensor.dtype.value,
            "shape": list(tensor.shape),
        }


def role_of(graph: Graph, index: int) -> Role:
    if graph.tensors[index].is_variable:
        return "state"
    if index in graph.inputs:
        return "input"
    return "output" if index in graph.outputs else "intermediate"
