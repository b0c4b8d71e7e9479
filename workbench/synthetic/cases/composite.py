"""Composites whose decomposition is a short chain of operators."""

from dataclasses import replace

from numpy.random import Generator

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType
from flatbuf.model import ABSENT, Model, Quant
from kernels_ref.registry import FLOAT
from workbench.synthetic import draw
from workbench.synthetic.case import Case, generator
from workbench.synthetic.draw import between, pick
from workbench.synthetic.sketch import Sketch, with_shapes


def _link(rng: Generator, s: Sketch, x: int, source: int, width: int) -> int:
    """One more operator of a decomposition. Every tensor has the shape of `source`."""
    y = s.output()
    exact = ("ADD", "MUL", "SUB", "FULLY_CONNECTED", "REVERSE_V2")
    code = pick(rng, exact if s.quant else (*exact, "TANH", "SOFTMAX", "GELU", "SQUARE"))
    operands = [x, source] if code in ("ADD", "MUL", "SUB") else [x]
    if code == "REVERSE_V2":
        operands.append(s.integers([1]))
    elif code == "FULLY_CONNECTED":
        steps, scale = rng.integers(-127, 128, (width, width)), 0.01 / width**0.5
        held = (
            (steps, Quant.of(scale), DType.INT8)
            if s.quant
            else (steps * scale, None, DType.FLOAT32)
        )
        operands += [s.constant(f"w{y}", *held), ABSENT]
    s.op(code, operands, [y])
    return y


@generator("composite")
def composite(rng: Generator) -> Case:
    s, shape = Sketch(rng, (*FLOAT, *FLOAT, DType.INT8)), (between(rng, 1, 5), draw.size(rng, 33))
    s.quant = s.quant and Quant.of(rng.uniform(0.01, 0.03), between(rng, -20, 20))
    last = source = s.data(shape)
    for _ in range(between(rng, 1, 2 if s.quant else 5)):
        last = _link(rng, s, last, source, shape[1])
    inner = replace(with_shapes(s.model([last])).graphs[0], name="decomposition")
    outer = GraphBuilder()
    x, y = outer.input("x", s.dtype, shape, s.quant), outer.tensor("y", s.dtype, shape, s.quant)
    outer.op("STABLEHLO_COMPOSITE", [x], [y], name="fuzz.chain", decomposition_subgraph_index=1)
    return Case(Model((outer.model([y]).graphs[0], inner)))
