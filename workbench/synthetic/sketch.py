"""Builds a case without working out its output shapes by hand."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType, Shape
from flatbuf.model import Model
from kernels_ref.executor import Executor
from workbench.synthetic import draw
from workbench.synthetic.case import Case


class Sketch(GraphBuilder):
    """A graph whose data tensors share one drawn type and quantization."""

    def __init__(self, rng: Generator, types: tuple[DType, ...]) -> None:
        super().__init__()
        self.dtype = draw.pick(rng, types)
        self.quant = draw.quant(rng, self.dtype)
        self._rng = rng

    def data(self, shape: Shape) -> int:
        return self.input(f"x{len(self.inputs)}", self.dtype, shape, self.quant)

    def stored(self, shape: Shape = ()) -> int:
        values = draw.values(self._rng, self.dtype, shape)
        return self.constant(f"c{len(self.tensors)}", values, self.quant)

    def integers(self, values: ArrayLike, dtype: DType = DType.INT32) -> int:
        return self.constant(f"c{len(self.tensors)}", values, dtype=dtype)

    def output(self, dtype: DType | None = None) -> int:
        """By default of the data's type. `case` fills in the shape."""
        name = f"y{len(self.tensors)}"
        return self.tensor(name, dtype or self.dtype, (), None if dtype else self.quant)

    def case(
        self, code: str, *inputs: int, outputs: list[int] | None = None, **options: Any
    ) -> Case:
        outputs = outputs or [self.output()]
        self.op(code, inputs, outputs, **options)
        return Case(with_shapes(self.model(outputs)))


def with_shapes(model: Model) -> Model:
    """Declare the shapes that our kernels give. LiteRT works them out again, so they are tested."""
    graph = model.graphs[0]
    tensors = list(graph.tensors)
    zeros = {i: np.zeros((1, *tensors[i].shape), tensors[i].dtype.numpy) for i in graph.inputs}
    for index, values in Executor(model, check_shapes=False).run(zeros, 1).values.items():
        tensors[index] = replace(tensors[index], shape=values.shape[1:])
    return replace(model, graphs=(replace(graph, tensors=tuple(tensors)), *model.graphs[1:]))
