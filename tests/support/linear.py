"""Small layers, and their results straight from the kernels."""

import numpy as np

from flatbuf.dtype import DType
from flatbuf.model import Quant
from kernels_ref.executor import Executor
from kernels_ref.layout.windows import Span
from workbench.synthetic import layers
from workbench.synthetic.layers import Port

SAME = Span(3, padding="SAME")
GEOMETRIES = {
    geometry.code: geometry
    for geometry in (
        layers.conv((1, 5, 5, 4), 6, SAME, SAME),
        layers.depthwise_conv((1, 5, 5, 3), 2, SAME, SAME),
        layers.transpose_conv((1, 6, 6, 6), 4, *[Span(3, 2, 1, "SAME")] * 2),
        layers.fully_connected((5,), 40, 6),
        layers.batch_matmul((2, 5, 40), (2, 40, 6)),
    )
}


def ports(geometry, x=DType.INT8, weights=DType.INT8):
    """The input, weights, bias and output of an ordinary layer."""
    rng = np.random.default_rng(0)
    is_stack = geometry.code == "BATCH_MATMUL"
    scales = np.linspace(0.004, 0.008, 1 if is_stack else geometry.channels)
    stored = rng.integers(-120, 120, geometry.weights)
    if weights.is_float:
        w = Port(weights, data=stored * 0.01)
    else:
        w = Port(weights, Quant.of(scales, 0, geometry.channel_axis), stored)
    offsets = rng.integers(-3000, 3000, geometry.channels)
    if x.is_float:
        return Port(x), w, None if is_stack else Port(x, data=offsets / 3000), Port(x)
    bias = None if is_stack else Port(DType.INT32, Quant.of(scales * 0.02), offsets)
    return Port(x, Quant.of(0.02, -9)), w, bias, Port(x, Quant.of(0.1, 4))


def result(model, sample):
    """The last operator's result, for inputs without a sample axis."""
    (found,) = Executor(model).steps[-1].compute(sample).values()
    return found
