"""One-operator models over given values, for the tests of the elementwise kernels."""

import numpy as np

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from kernels_ref.executor import Executor
from workbench.synthetic.case import Case


def every(dtype):
    """Each value of an 8-bit or 16-bit type."""
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def case(code, inputs, output=None, *, dtype=None, shape=None, **options):
    """An input is an array or (array, scale, zero point); `output` is (scale, zero point)."""
    inputs = [x if isinstance(x, tuple) else (x,) for x in inputs]
    builder = GraphBuilder()
    for n, (x, *quant) in enumerate(inputs):
        builder.input(f"x{n}", x.dtype.name, x.shape, Quant.of(*quant) if quant else None)
    shape = shape or np.broadcast_shapes(*(x.shape for x, *_ in inputs))
    y = builder.tensor("y", dtype or inputs[0][0].dtype.name, shape, output and Quant.of(*output))
    builder.op(code, builder.inputs, [y], **options)
    return Case(builder.model([y]), {n: x[np.newaxis] for n, (x, *_) in enumerate(inputs)})


def outcome(case):
    (step,) = Executor(case.model).steps
    (found,) = step.evaluate(case.inputs, len(next(iter(case.inputs.values())))).values()
    return found
