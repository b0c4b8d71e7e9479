"""Turns what a `RunJudge` has gathered into the report's rows."""

from typing import Any

from flatbuf.model import Graph
from flatbuf.resources import is_handle
from kernels_ref.executor import Executor
from workbench.judging.gate import Gate
from workbench.judging.ranges import RangeTally, quantization_error
from workbench.judging.ruling import Ruling
from workbench.judging.run_judge import RunJudge
from workbench.reports.report import OperandRow, ProducedRow, Role, Verdict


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
        if index not in graph.producers or is_handle(graph, index):
            return OperandRow(**fields)
        op_index = graph.producers[index]
        op, ruling = graph.ops[op_index], judge.ruling(index)
        end = judge.judged_at(index) if ruling.verdict is Verdict.UNCHECKED else None
        return ProducedRow(
            **fields,
            op=op.code,
            op_index=op_index,
            delegated=None if delegated is None else op_index in delegated,
            verdict=ruling.verdict,
            passed=self._passes(index, ruling)
            if end is None
            else self._passes(end, judge.ruling(end)),
            reason=ruling.reason,
            cause=ruling.cause,
            fault=ruling.fault,
            judged_at=None if end is None else graph.keys[end],
            **judge.figures(index, ruling),
        )

    def _passes(self, index: int, ruling: Ruling) -> bool:
        is_float = self._graph.tensors[index].dtype.is_float and not ruling.other_arithmetic
        is_allowed = ruling.fault in (None, *self._gate.allow_faults)
        return is_allowed and self._gate.accepts(ruling.verdict, is_float)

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
    if graph.tensors[index].is_variable or is_handle(graph, index):
        return "state"
    if index in graph.inputs:
        return "input"
    return "output" if index in graph.outputs else "intermediate"
