"""MediaPipe's custom operators. XNNPACK, which has kernels for them, is the oracle."""

import struct

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from tests.support import judging
from tests.support.one_operator import fits, nudged
from workbench.synthetic.cases.custom import add_custom

SAME, VALID = 1, 2
RNG = np.random.default_rng(0)


def transposed(padding, taps, strides, size):
    graph = GraphBuilder()
    inputs = [
        graph.input("x", "float32", (1, 6, 5, 16)),
        graph.constant("w", RNG.standard_normal((3, *taps, 16), np.float32)),
        graph.constant("b", RNG.standard_normal(3, np.float32)),
    ]
    y = graph.tensor("y", "float32", (1, *size, 3))
    options = struct.pack("<3i", padding, *strides[::-1])
    add_custom(graph, "Convolution2DTransposeBias", inputs, [y], options)
    return graph.model([y])


def pool_and_back(height, width):
    graph, shape = GraphBuilder(), (1, 5 * height, 4 * width, 7)
    x, back = graph.input("x", "float32", shape), graph.tensor("back", "float32", shape)
    pooled = [graph.tensor(name, "float32", (1, 5, 4, 7)) for name in ("largest", "taps")]
    options = struct.pack("<10i", VALID, width, height, width, height, *[0] * 5)
    add_custom(graph, "MaxPoolingWithArgmax2D", [x], pooled, options)
    add_custom(graph, "MaxUnpooling2D", pooled, [back], options)
    return graph.model([back])


@pytest.mark.parametrize(
    "geometry",
    [
        (SAME, (2, 2), (2, 2), (12, 10)),
        (SAME, (4, 3), (2, 2), (12, 9)),
        (SAME, (3, 5), (1, 3), (6, 15)),
        (VALID, (3, 2), (2, 1), (13, 6)),
    ],
)
def test_the_transposed_convolution_matches_xnnpack_and_a_wrong_bias_does_not(geometry):
    model = transposed(*geometry)

    assert judging.judge(model, "litert")[0].verdict == "within"
    assert not fits(model, nudged(model, 2, 0.01))


@pytest.mark.parametrize("window", [(2, 2), (2, 3), (3, 1)])
def test_pooling_and_unpooling_match_xnnpack_with_equal_values_too(window):
    model = pool_and_back(*window)
    x = RNG.integers(-3, 4, (2, *model.graphs[0].tensors[0].shape)).astype(np.float32)

    rows = judging.judge(model, "litert", {0: x})

    verdicts = {row.key: row.verdict for row in rows}
    assert verdicts == {"largest": "exact", "taps": "explained", "back": "exact"}


def test_both_numberings_of_the_taps_lead_back_to_the_same_image():
    model = pool_and_back(2, 3)

    assert np.array_equal(*(judging.tensors(model, name)["back"] for name in ("litert", "ref")))
