"""A small two-layer network with known weights, and a runtime that replays given tensors."""

import numpy as np

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from workbench.runtimes.replay import Replay

CHANNELS = 19


def two_layers():
    """x → FULLY_CONNECTED → hidden → FULLY_CONNECTED → y. Multipliers are wide, near 0.02."""
    rng = np.random.default_rng(5)
    builder = GraphBuilder()
    source = builder.input("x", "int8", (24, CHANNELS), Quant.of(0.5, 3))
    for name in ("hidden", "y"):
        scales = rng.uniform(0.015, 0.03, CHANNELS)
        data = rng.integers(-20, 21, (CHANNELS, CHANNELS), np.int8)
        weights = builder.constant(f"{name}/w", data, Quant.of(scales))
        bias = rng.integers(-300, 300, CHANNELS, np.int32)
        inputs = [source, weights, builder.constant(f"{name}/b", bias, Quant.of(scales * 0.5))]
        source = builder.tensor(name, "int8", (24, CHANNELS), Quant.of(0.5, -2))
        builder.op("FULLY_CONNECTED", inputs, [source], version=4)
    return builder.model([source])


def replay_of(arrays, graph, name="replay"):
    """A runtime that gives these arrays, by operand name."""
    return Replay(name, {graph.keys.index(key): values for key, values in arrays.items()})
