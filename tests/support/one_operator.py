"""Models of one operator on one input, and ways to plant a fault in them."""

from dataclasses import replace

import numpy as np

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from kernels_ref.executor import Executor
from tests.support import judging
from workbench.synthetic.sketch import with_shapes


def unshaped(code, dtype, shape, *constants, x=None, y=None, outputs=1, **options):
    """One operator on one input. `x` and `y` are (scale, zero point); `y` defaults to `x`."""
    quants = [pair and Quant.of(*pair) for pair in (x, y or x)]
    graph = GraphBuilder()
    inputs = [graph.input("x", dtype, shape, quants[0])]
    inputs += [graph.constant(f"c{n}", values) for n, values in enumerate(constants)]
    results = [graph.tensor(f"y{n}", dtype, (), quants[1]) for n in range(outputs)]
    graph.op(code, inputs, results, **options)
    return graph.model(results)


def single(*arguments, **options):
    return with_shapes(unshaped(*arguments, **options))


def outcome(model, x):
    """The outcome of the first operator, for samples `x` of the model's only input."""
    executor = Executor(model)
    trace = executor.begin({model.graphs[0].inputs[0]: x}, len(x))
    step = executor.steps[0]
    return executor.advance(step, trace, len(x))[step.op.outputs[0]]


def nudged(model, index, amount, graph=0, at=0):
    """A copy in which one element of one constant is off by `amount`."""
    graphs = list(model.graphs)
    tensors = list(graphs[graph].tensors)
    data = tensors[index].data.copy()
    data.flat[at] += amount
    tensors[index] = replace(tensors[index], data=data)
    graphs[graph] = replace(graphs[graph], tensors=tuple(tensors))
    return replace(model, graphs=tuple(graphs))


def fits(model, run_instead, runtime="litert", samples=2):
    """Whether some rule of `model`'s first operator accounts for what `run_instead` gives."""
    graph = model.graphs[0]
    (source,), result = graph.inputs, graph.ops[0].outputs[0]
    shape = (samples, *graph.tensors[source].shape)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    observed = judging.tensors(run_instead, runtime, {source: x})[graph.keys[result]]
    found = outcome(model, x)
    return any(not found.mismatches(rule, observed).size for rule in found.rules)
