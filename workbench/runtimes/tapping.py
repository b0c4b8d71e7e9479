"""Seeing inside a model: run a copy with every operand as an output, and the file as it is."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.edit import tapped
from flatbuf.model import Graph
from flatbuf.tflite.patch import Pieces, tapped_pieces
from kernels_ref.executor import Trace
from kernels_ref.ops.custom.detection import written
from workbench.inputs.job import Job
from workbench.runtimes.failures import Refusal

_CHANGED = "the untouched model gives other values here than the copy that shows every operand"
_OPAQUE = (DType.RESOURCE, DType.VARIANT)


def readable(graph: Graph, indices: Iterable[int]) -> list[int]:
    return [index for index in indices if graph.tensors[index].dtype not in _OPAQUE]


class Copy(NamedTuple):
    pieces: Pieces
    graph: Graph

    @property
    def content(self) -> bytes:
        return b"".join(self.pieces)


def tapped_copy(job: Job) -> Copy | None:
    """None if the untouched file already shows all that the job asks for."""
    if set(job.wanted) <= set(job.graph.outputs) and not job.variables:
        return None
    model, index = job.model, job.graph_index
    return Copy(tapped_pieces(job.content, model, index), tapped(model, index).graphs[index])


def looked_into(job: Job, untouched: Trace, run_tapped: Callable[[], Trace] | None) -> Trace:
    """The tapped trace, held against the untouched one; only the latter if tapping fails."""
    trace, reason = untouched, "the runtime cannot give its values"
    if run_tapped:
        try:
            trace = run_tapped()
        except Refusal as refusal:
            said = " ".join(str(refusal).partition("\n")[2].split())
            reason = (
                f"the runtime runs the model, but not the copy that shows every operand: {said}"
            )
        else:
            plain, shown = (written(job.graph, run.values) for run in (untouched, trace))
            for index in plain.keys() & shown.keys():
                if not identical(plain[index], shown[index]):
                    trace.missing[index] = _CHANGED
    for index in (*job.wanted, *job.variables):
        if index not in trace.values:
            dtype = job.graph.tensors[index].dtype
            opaque = f"a {dtype} tensor has no values to compare"
            trace.missing.setdefault(index, opaque if dtype in _OPAQUE else reason)
    return trace


def delegated_ops(graph: Graph, nodes: Iterable[Sequence[Sequence[int]]]) -> frozenset[int]:
    """The operators that lie between the inputs and the outputs of delegate nodes."""
    found: set[int] = set()
    for inputs, outputs in nodes:
        boundary, pending = set(inputs), list(outputs)
        while pending:
            op = graph.producers.get(pending.pop())
            if op is not None and op not in found:
                found.add(op)
                pending += (index for index in graph.ops[op].inputs if index not in boundary)
    return frozenset(found)


def identical(first: Array, second: Array) -> bool:
    return np.array_equal(first, second, equal_nan=first.dtype.kind in "fc")
