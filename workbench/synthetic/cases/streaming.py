"""A window over a stream, kept in a resource variable, as wake words have."""

from dataclasses import replace

from numpy.random import Generator

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType
from flatbuf.model import Model
from kernels_ref.registry import FLOAT
from workbench.synthetic import draw
from workbench.synthetic.case import Case, generator
from workbench.synthetic.draw import between, chance
from workbench.synthetic.sketch import Sketch


def _handle(graph: GraphBuilder) -> int:
    handle = graph.tensor("state", DType.RESOURCE, ())
    graph.op("VAR_HANDLE", [], [handle], shared_name="window")
    return handle


@generator("streaming")
def streaming(rng: Generator) -> Case:
    s, first = Sketch(rng, (*FLOAT, DType.INT8, DType.INT16)), GraphBuilder()
    new, kept, width = between(rng, 1, 3), between(rng, 1, 9), draw.size(rng)
    start = first.constant("start", draw.values(rng, s.dtype, (kept, width)), s.quant)
    first.op("ASSIGN_VARIABLE", [_handle(first), start], [])

    s.op("CALL_ONCE", [], [], init_subgraph_index=1)
    x, handle = s.data((new, width)), _handle(s)
    past, window, latest = (
        s.tensor(name, s.dtype, (rows, width), s.quant)
        for name, rows in (("past", kept), ("window", kept + new), ("latest", kept))
    )
    s.op("READ_VARIABLE", [handle], [past])
    s.op("CONCATENATION", [past, x], [window], axis=0)
    s.op("SLICE", [window, s.integers([new, 0]), s.integers([kept, width])], [latest])
    s.op("ASSIGN_VARIABLE", [handle, latest], [])
    graphs = s.model([window]).graphs[0], replace(first.model([]).graphs[0], name="first")
    return Case(Model(graphs), sequence=chance(rng, 0.7))
