"""Operators that stay float in a quantized model. LiteRT is the oracle."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from kernels_ref.layout.windows import Span
from tests.support import judging
from tests.support.one_operator import fits, nudged, outcome
from workbench.inputs.scenario import LITERT_PATHS
from workbench.synthetic.sketch import with_shapes

VOLUME = (2, 6, 7, 8, 3)


def volume_layer(code, seed):
    """The weights are tensor 1."""
    rng, graph = np.random.default_rng(seed), GraphBuilder()
    padding = ("SAME", "VALID")[seed % 2]
    spans = [Span(*rng.integers(1, (4, 4, 3)).tolist(), padding) for _ in "dhw"]
    options = {f"stride_{axis}": span.stride for axis, span in zip("dhw", spans, strict=True)}
    options |= {f"dilation_{a}_factor": s.dilation for a, s in zip("dhw", spans, strict=True)}
    gathered = (2, *map(Span.positions, spans, VOLUME[1:4]), 5)
    x = graph.input("x", "float32", VOLUME if code == "CONV_3D" else gathered)
    weights = graph.constant("w", np.float32(rng.normal(size=(*(s.taps for s in spans), 3, 5))))
    if code == "CONV_3D":
        inputs = [x, weights, graph.constant("bias", np.float32(rng.normal(size=5)))]
    else:
        inputs = [graph.constant("shape", VOLUME), weights, x]
    y = graph.tensor("y", "float32", ())
    graph.op(code, inputs, [y], padding=padding, **options)
    return with_shapes(graph.model([y]))


@pytest.mark.parametrize("runtime", LITERT_PATHS)
@pytest.mark.parametrize("code", ["CONV_3D", "CONV_3D_TRANSPOSE"])
def test_a_3d_convolution_matches_litert_and_a_wrong_weight_does_not(code, runtime):
    for seed in range(8):
        assert judging.judge(volume_layer(code, seed), runtime, samples=1)[0].passed, seed
    model = volume_layer(code, 0)
    assert not fits(model, nudged(model, 1, 0.001), runtime)


def spectrum(shape, lengths):
    graph = GraphBuilder()
    x, bins = graph.input("x", "float32", shape), graph.tensor("bins", "complex64", ())
    graph.op("RFFT2D", [x, graph.constant("lengths", lengths)], [bins])
    parts = {code: graph.tensor(code, "float32", ()) for code in ("COMPLEX_ABS", "REAL", "IMAG")}
    for code, part in parts.items():
        graph.op(code, [bins], [part])
    return with_shapes(graph.model(list(parts.values())))


@pytest.mark.parametrize("runtime", LITERT_PATHS)
@pytest.mark.parametrize(("shape", "lengths"), [((5, 1, 400), [1, 512]), ((2, 6, 20), [8, 16])])
def test_a_spectrum_matches_litert(shape, lengths, runtime):
    assert [row.passed for row in judging.judge(spectrum(shape, lengths), runtime)] == [True] * 4


def test_the_spectrum_of_a_slightly_different_signal_is_caught():
    model = spectrum((1, 400), [1, 512])
    x = np.random.default_rng(0).standard_normal((1, 1, 400), np.float32)
    observed = judging.tensors(model, inputs={0: x})["bins"]
    x[..., 7] += 1e-4

    assert outcome(model, x).mismatches("double", observed).size > 200


@pytest.mark.parametrize("runtime", LITERT_PATHS)
@pytest.mark.parametrize("levels", [8, 10**6], ids=["equal scores", "distinct scores"])
@pytest.mark.parametrize("sigma", [[], [0], [0.5]], ids=["v4", "v5", "soft"])
def test_the_suppression_of_boxes_matches_litert(sigma, levels, runtime):
    rng, graph = np.random.default_rng(0), GraphBuilder()
    inputs = [graph.input("boxes", "float32", (40, 4)), graph.input("scores", "float32", (40,))]
    settings = [np.int32(24), *np.float32([0.3, 0.2, *sigma])]
    inputs += [graph.constant(f"c{n}", setting) for n, setting in enumerate(settings)]
    outputs = [graph.tensor("indices", "int32", (24,))]
    outputs += [graph.tensor("kept", "float32", (24,)) for _ in sigma]
    outputs += [graph.tensor("count", "int32", ())]
    graph.op(f"NON_MAX_SUPPRESSION_V{4 + len(sigma)}", inputs, outputs)
    boxes = np.float32(rng.integers(0, 30, (20, 40, 4)) / 7)  # Now and then one has no area.
    scores = np.float32(rng.integers(0, levels, (20, 40)) / levels)

    rows = judging.judge(graph.model(outputs), runtime, {0: boxes, 1: scores})

    assert all(row.passed for row in rows) and rows[0].verdict == "exact"
    assert rows[-1].range.min < 24
