"""The shape classes, held to real runtimes on shapes that the probe never sends.

Random values seldom tell the rules apart, so here every element does.
"""

import platform

import numpy as np
import pytest

from benchmarks.profile_accuracy import predict
from flatbuf.dtype import DType
from flatbuf.model import Quant
from kernels_ref.arithmetic import Arithmetic
from kernels_ref.layout.windows import Span
from tests.support.judging import runtime
from tests.support.runtimes import need_runtime
from workbench.commands.probe.regenerate import SHIPPED
from workbench.commands.probe.series.parts import one_operator
from workbench.synthetic import draw, layers
from workbench.synthetic.case import Case
from workbench.synthetic.ties import near_ties

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="describes x86 builds")
BYTES = (DType.INT8, DType.UINT8)


def add(dtype, a, b):
    inputs = [(a, Quant.of(0.07, 3)), (b, Quant.of(0.11, 5))]
    shape = np.broadcast_shapes(a.shape[1:], b.shape[1:])
    return one_operator("ADD", inputs, (dtype, shape, Quant.of(0.2, 7)))


def telling_pairs(dtype):
    """Inputs that set `double` apart from each vector loop, and the two loops from each other."""
    every = np.arange(256).astype(dtype.numpy)
    a, b = (grid.reshape(1, -1) for grid in np.meshgrid(every, every))
    outcome = add(dtype, a, b).outcome
    x, y, z = (outcome.under(Arithmetic(r))[0] for r in ("double", "shift_first", "shift_down"))
    places = [np.flatnonzero(p != q)[0] for p, q in ((x, y), (x, z), (y, z))]
    return a[0, places], b[0, places]


def broadcast_adds(rng, count):
    pairs = {dtype: telling_pairs(dtype) for dtype in BYTES}
    for _ in range(count):
        dtype = draw.pick(rng, BYTES)
        full = [draw.pick(rng, (1, 2, 3, 4, 9)) for _ in range(draw.between(rng, 0, 4))]
        full.append(draw.size(rng, 33))
        shapes = ([1 if draw.chance(rng, 0.3) else size for size in full] for _ in range(2))
        filled = (
            np.stack([np.full(shape, value) for value in values])
            for shape, values in zip(shapes, pairs[dtype], strict=True)
        )
        probe = add(dtype, *filled)
        yield Case(probe.model, probe.inputs)


def tie_layers(rng, count):
    for _ in range(count):
        padding, stride = draw.pick(rng, ("SAME", "VALID")), draw.pick(rng, (1, 1, 2, 3))
        span = Span(draw.pick(rng, (1, 2, 3, 3, 3)), stride, padding=padding)
        least = 1 if padding == "SAME" else span.taps
        height, width = (least + draw.pick(rng, (0, 0, 1, 2, 3)) for _ in range(2))
        depth, channels = draw.pick(rng, (1, 3, 7, 8, 8, 16)), draw.size(rng, 19)
        image = (draw.pick(rng, (1, 1, 2)), height, width, depth)
        geometries = (
            layers.conv(image, channels, span, span),
            layers.depthwise_conv(image, draw.pick(rng, (1, 1, 1, 2)), span, span),
            layers.transpose_conv((*image[:3], channels), depth, span, span),
            layers.fully_connected(image[:1], depth, channels),
            layers.batch_matmul((2, height, depth), (2, depth, channels)),
        )
        geometry = geometries[draw.pick(rng, (0, 0, 1, 1, 1, 2, 3, 4))]
        dtype = DType.INT8 if geometry.code == "BATCH_MATMUL" else draw.pick(rng, BYTES)
        yield Case(*near_ties(geometry, dtype, per_channel=draw.chance(rng, 0.5)))


@pytest.mark.parametrize("cases", [broadcast_adds, tie_layers])
@pytest.mark.parametrize(
    "name", ["x86-builtin", "x86", pytest.param("pi4-builtin", marks=pytest.mark.slow)]
)
def test_random_shapes_are_classed_as_litert_dispatches_them(name, cases, count=100):
    real, profile = runtime(need_runtime(SHIPPED[name])), runtime(f"profile:{name}")
    for case in cases(np.random.default_rng(0), count):
        shapes = [(tensor.dtype, tensor.shape) for tensor in case.model.graphs[0].tensors]
        outcome = predict(case.workload(), profile, real)
        assert outcome == ("right", []), (case.model.graphs[0].ops, shapes)
