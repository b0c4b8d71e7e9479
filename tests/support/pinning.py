"""Small models to pin, and what real runtimes make of the result."""

import numpy as np

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from tests.support.judging import tensors
from workbench.inputs.scenario import LITERT_PATHS
from workbench.linting.run import pinning_faults
from workbench.pinning.pin import pin_model
from workbench.pinning.proof.proving import prove

Q = Quant.of


def pinned(model, **options):
    return pin_model(model, pinning_faults, **options)


def proof_of(model):
    """From the file alone."""
    return prove(read_model(write_model(model), "model"), pinning_faults)


def codes(model):
    return [op.code for op in model.graphs[0].ops]


def differing(target, inputs=None, runtimes=LITERT_PATHS, **scenario):
    """The operands on which the runtimes do not all agree."""
    first, *others = (tensors(target, name, inputs, **scenario) for name in runtimes)
    return [key for key in first if any(not np.array_equal(first[key], x[key]) for x in others)]


def output_of(model, inputs, runtime="litert-ref"):
    (graph,) = model.graphs
    return tensors(model, runtime, inputs)[graph.keys[graph.outputs[0]]].astype(np.float64)


def random_inputs(model, samples=4):
    rng, graph = np.random.default_rng(0), model.graphs[0]
    given = {index: graph.tensors[index] for index in graph.inputs}
    return {
        index: rng.integers(*x.dtype.limits, (samples, *x.shape), x.dtype.numpy, endpoint=True)
        for index, x in given.items()
    }


def dense(channels=16, depth=24, rows=512, activation="NONE", x=None, y=None, wide=False):
    """A FULLY_CONNECTED whose outputs fill their range, on enough rows to meet many ties."""
    rng, graph = np.random.default_rng(1), GraphBuilder()
    kind, sums, unit = ("int16", "int64", 1 / 256) if wide else ("int8", "int32", 1)
    x, y = x or Q(0.031 * unit, 0 if wide else 5), y or Q(0.27 * unit, 0 if wide else -3)
    scales = rng.uniform(0.6, 1, channels) * 0.07 / np.sqrt(depth)
    inputs = [
        graph.input("x", kind, [rows, depth], x),
        graph.constant("w", rng.integers(-127, 128, (channels, depth)), Q(scales), "int8"),
        graph.constant("b", rng.integers(-3000, 3000, channels), Q(scales * x.scale), sums),
    ]
    output = graph.tensor("y", kind, [rows, channels], y)
    graph.op("FULLY_CONNECTED", inputs, [output], version=4, fused_activation_function=activation)
    return graph.model([output])
