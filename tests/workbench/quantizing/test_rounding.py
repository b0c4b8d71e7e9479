"""Choosing by error, without the quantizer. LiteRT's float kernels say what the error is."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from tests.support.float_models import F32, real_outputs, snr
from workbench.quantizing.histogram import Histogram
from workbench.quantizing.layers import Grid, layers_of
from workbench.quantizing.moments import Moments
from workbench.quantizing.rounding import round_by_error

# The operator, the shapes of its weights and its output, and its options. The input is 8 × 8 × 8.
LAYERS = {
    "strided": ("CONV_2D", (6, 3, 3, 8), (1, 4, 4, 6), {"stride_h": 2, "stride_w": 2}),
    "dilated": ("CONV_2D", (6, 2, 3, 8), (1, 8, 8, 6), {"dilation_w_factor": 2}),
    "grouped": ("CONV_2D", (6, 3, 3, 4), (1, 8, 8, 6), {}),
    "depthwise": ("DEPTHWISE_CONV_2D", (1, 3, 3, 16), (1, 8, 8, 16), {"depth_multiplier": 2}),
    "dense": ("FULLY_CONNECTED", (6, 64), (8, 6), {}),
}


def one_layer(name, *, has_bias=True):
    code, weights, output, options = LAYERS[name]
    rng, graph = np.random.default_rng(0), GraphBuilder()
    inputs = [
        graph.input("x", F32, (1, 8, 8, 8)),
        graph.constant("w", rng.standard_normal(weights, np.float32)),
        graph.constant("b", rng.standard_normal(output[-1], np.float32)) if has_bias else -1,
    ]
    graph.op(code, inputs, [y := graph.tensor("y", F32, output)], **options)
    return graph.model([y])


def images(seed, count=64):
    """Neighbours and channels go together, and the mean is not zero, as after a RELU."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(1, 1, (count, 1, 1, 1, 8)) + rng.normal(0, 1, (count, 1, 8, 8, 1))
    return (shared + rng.normal(0, 0.2, (count, 1, 8, 8, 8))).astype(np.float32)


def with_weights(model, rows, bias=None):
    (graph,) = model.graphs
    x, w, *rest = graph.tensors
    data = rows.T if graph.ops[0].code == "DEPTHWISE_CONV_2D" else rows
    w = replace(w, data=data.reshape(w.shape).astype(np.float32))
    if bias is not None:
        rest[0] = replace(rest[0], data=bias.astype(np.float32))
    return replace(model, graphs=(replace(graph, tensors=(x, w, *rest)),))


def fitted(model, scales, x, *, width=512, bits=4, is_blockwise=False):
    (layer,) = layers_of(model).values()
    moments = Moments(layer, len(x), width)
    for batch in np.split(x, 4):
        moments.add(batch)
    assert moments.are_usable
    return layer, round_by_error(layer, Grid(bits, scales, is_blockwise), moments)


def gain(model, layer, rounded):
    """In dB on fresh samples, over the nearest step of min/max scales of the same shape."""
    channels, blocks = rounded.scales.shape
    size, x = layer.weights.shape[1] // blocks, images(1)
    peaks = np.abs(layer.weights).reshape(channels, blocks, -1).max(2).repeat(size, 1)
    nearest = with_weights(model, np.rint(layer.weights / peaks * 7) * peaks / 7)
    ours = with_weights(model, rounded.steps * rounded.scales.repeat(size, 1), rounded.bias)
    clean = real_outputs(model, x)
    return snr(clean, real_outputs(ours, x)) - snr(clean, real_outputs(nearest, x))


@pytest.mark.parametrize("name", LAYERS)
def test_the_output_has_less_error_than_with_nearest_rounding_and_none_in_the_mean(name):
    model, x = one_layer(name), images(0)
    layer, rounded = fitted(model, (LAYERS[name][2][-1], 1), x)
    ours = with_weights(model, rounded.steps * rounded.scales, rounded.bias)
    error = real_outputs(ours, x) - real_outputs(model, x)

    assert rounded.steps.min() >= -8 and rounded.steps.max() <= 7
    assert gain(model, layer, rounded) > 4
    assert np.abs(error.reshape(-1, error.shape[-1]).mean(0)).max() < 1e-4


@pytest.mark.parametrize(
    ("scales", "options", "has_bias"),
    [
        ((1, 1), {}, True),
        ((6, 2), {"is_blockwise": True}, True),
        ((6, 1), {"width": 24}, True),
        ((6, 1), {}, False),
    ],
    ids=["one scale", "blockwise", "in spans", "no bias"],
)
def test_other_forms_gain_too(scales, options, has_bias):
    model = one_layer("dense", has_bias=has_bias)
    layer, rounded = fitted(model, scales, images(0), **options)

    assert rounded.scales.shape == scales
    assert gain(model, layer, rounded) > 4
    if "is_blockwise" in options:  # Exactly a bfloat16, which is all that XNNPACK keeps.
        assert not (rounded.scales.view(np.uint32) & 0xFFFF).any()


def test_an_input_that_never_varies_leaves_plain_rounding_and_int8_never_takes_its_lowest():
    layer, rounded = fitted(one_layer("dense"), (6, 1), 0 * images(0), bits=8)
    peaks = np.abs(layer.weights).max(1, keepdims=True)

    assert np.array_equal(rounded.steps, np.rint(layer.weights / (peaks / 127)))
    assert np.array_equal(rounded.bias, layer.bias)


def test_the_range_is_as_good_as_a_direct_search_finds_though_later_values_are_larger():
    values = np.random.default_rng(0).laplace(0, 1, 200_000).clip(0, None).astype(np.float32)
    histogram = Histogram()
    for batch in np.split(np.sort(values), 10):
        histogram.add(batch)
    low, high = histogram.best_range()

    def error(top):
        return np.mean((np.rint(values / top * 255).clip(0, 255) * top / 255 - values) ** 2)

    assert low == 0 and high < values.max()
    assert error(high) < 1.01 * min(map(error, np.linspace(0.5, 1, 50) * values.max()))


@pytest.mark.parametrize("values", [np.zeros(20_000), np.ones(50), np.full(20_000, np.nan)])
def test_values_that_do_not_tell_give_no_range(values):
    histogram = Histogram()
    histogram.add(values.astype(np.float32))

    assert histogram.best_range() is None
