"""The fast sums, against the definition in int64 and at the very edge of what float32 holds."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.dtype import DType
from flatbuf.model import Quant
from kernels_ref.executor import Executor
from kernels_ref.layout.windows import Span
from kernels_ref.linear.worst_case import accumulator_range
from tests.support.linear import GEOMETRIES, ports, result
from workbench.synthetic import layers
from workbench.synthetic.case import draw_case
from workbench.synthetic.layers import Port, layer_model

OPERATORS = ("conv", "depthwise_conv", "transpose_conv", "fully_connected", "batch_matmul")
DEPTH = 600
ONE = Span(1)
DEEP = {
    "conv": layers.conv((1, 1, 1, DEPTH), 1, ONE, ONE),
    "depthwise": layers.depthwise_conv((1, 20, 30, 1), 1, Span(20), Span(30)),
    "transposed": layers.transpose_conv((1, 1, 1, 1), DEPTH, ONE, ONE),
    "dense": layers.fully_connected((1,), DEPTH, 1),
    "stack": layers.batch_matmul((1, 1, DEPTH), (1, DEPTH, 1)),
}


def plain_layer(geometry, weights, x=DType.INT8, zero=-128):
    ends = Port(x, Quant.of(1, zero))
    return layer_model(geometry, ends, Port(DType.INT8, Quant.of(1), weights), None, ends)


@pytest.mark.parametrize("scheme", ["int8", "int16"])
@pytest.mark.parametrize("operator", OPERATORS)
def test_accumulators_match_the_int64_sum_of_the_terms_that_feed_them(operator, scheme):
    rng = np.random.default_rng(0)
    for number in range(25):
        case = draw_case(f"{operator}_{scheme}", 1, number)
        graph = case.model.graphs[0]
        if not graph.tensors[graph.outputs[0]].is_quantized:
            continue
        zero_x, zero_w = (int(tensor.quant.zero_point[0]) for tensor in graph.tensors[:2])
        found = result(case.model, {index: x[0] for index, x in case.inputs.items()})
        accumulator = found.accumulator
        corners = [(0,) * accumulator.ndim, tuple(size - 1 for size in accumulator.shape)]
        for index in (
            *corners,
            *map(tuple, rng.integers(accumulator.shape, size=(8, accumulator.ndim))),
        ):
            fed = {role: np.int64(values) for role, values in found.feeds(index).items()}
            products = (fed["input"] - zero_x) * (fed["weights"] - zero_w)
            assert accumulator[index] == products.sum() + fed.get("bias", 0)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("name", DEEP)
@pytest.mark.parametrize(
    ("total", "held_as"),
    [(65_793, np.float32), (65_794, np.float64), (65_795, np.float64)],
    ids=["under_2^24", "over_2^24", "odd_over_2^24"],
)
def test_the_worst_input_is_exact_on_each_side_of_float32s_limit(name, sign, total, held_as):
    weights = np.zeros(DEPTH, np.int64)
    weights[: total // 127], weights[total // 127] = 127, total % 127
    weights[-1] = -100  # The other sign does not count towards the bound.
    x = np.where(weights > 0, 127, -128).astype(np.int8).reshape(DEEP[name].input)

    found = result(plain_layer(DEEP[name], sign * weights), {0: x})

    assert found.accumulator.item() == sign * 255 * total
    assert found.sums.dtype == held_as


def test_a_tall_product_in_parts_matches_int64():
    rng = np.random.default_rng(0)
    x, weights = rng.integers(-128, 128, (2001, 40), np.int8), rng.integers(-127, 128, (50, 40))

    found = result(plain_layer(layers.fully_connected((2001,), 40, 50), weights, zero=7), {0: x})

    assert np.array_equal(found.accumulator, (x.astype(np.int64) - 7) @ weights.T)


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("scheme", ["int8", "dynamic"])
def test_stacked_samples_match_samples_computed_one_by_one(operator, scheme):
    for number in range(25):
        case = draw_case(f"{operator}_{scheme}", 2, number)
        (outcome,) = Executor(case.model).steps[-1].evaluate(case.inputs, 3).values()
        for k, stacked in enumerate(outcome.baseline):
            alone = result(case.model, {index: x[k] for index, x in case.inputs.items()})
            assert stacked.shape == alone.baseline.shape
            assert alone.mismatches("double", stacked).size == 0


@pytest.mark.parametrize("code", GEOMETRIES)
def test_the_worst_case_is_reached_by_inputs_that_follow_the_weights_signs(code):
    geometry = GEOMETRIES[code]
    model = layer_model(geometry, *ports(geometry))
    zero = np.full(geometry.input, -9, np.int8)

    def accumulator(x):
        return result(model, {0: x}).accumulator

    # The layer is affine, so one probe per input element gives each output's extremes.
    steps = np.eye(zero.size, dtype=np.int8).reshape(-1, *zero.shape)
    slopes = np.array([accumulator(zero + step) for step in steps]) - accumulator(zero)
    ends = np.array([slopes * (-128 + 9), slopes * (127 + 9)])
    least, greatest = (
        (accumulator(zero) + end.sum(axis=0)).reshape(-1, geometry.channels)
        for end in (ends.min(axis=0), ends.max(axis=0))
    )

    found = accumulator_range(model, model.graphs[0], 0)

    assert found.least.tolist() == least.min(axis=0).tolist()
    assert found.greatest.tolist() == greatest.max(axis=0).tolist()


def test_computed_weights_count_as_the_worst_of_their_type():
    geometry = GEOMETRIES["BATCH_MATMUL"]
    x, weights, _, y = ports(geometry)
    model = layer_model(geometry, x, replace(weights, data=None), None, y)

    found = accumulator_range(model, model.graphs[0], 0)

    assert (set(found.least), set(found.greatest)) == ({40 * 136 * -128}, {40 * 136 * 127})


@pytest.mark.parametrize(("declared", "bits"), [("INT32", 32), ("INT64", 64)])
def test_a_16x8_layer_passes_32_bits_from_depth_517(declared, bits):
    def worst(depth):
        geometry = layers.fully_connected((1,), depth, 1).with_options(quantized_bias_type=declared)
        model = plain_layer(geometry, np.full(depth, 127), DType.INT16, zero=0)
        return accumulator_range(model, model.graphs[0], 0)

    assert worst(516).magnitude.item() < 2**31 < worst(517).magnitude.item()
    assert worst(517).bits == bits


def test_a_float_layer_has_no_accumulator():
    geometry = GEOMETRIES["CONV_2D"]
    model = layer_model(geometry, *ports(geometry, DType.FLOAT32, DType.FLOAT32))

    assert accumulator_range(model, model.graphs[0], 0) is None
