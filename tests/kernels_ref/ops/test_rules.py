"""Each named rule is the only one that fits some real runtime, on a model made for it."""

from functools import partial

import numpy as np
import pytest

from tests.support import judging
from tests.support.needs import corpus
from tests.support.one_operator import outcome, single
from tests.support.runtimes import need_runtime
from workbench.synthetic.case import draw_case

MODELS = {
    # Ratios of 0.3 put every tenth sum next to a tie.
    "mean": partial(single, "MEAN", "int8", (400, 3), [1], x=(0.09, -37), y=(0.1, 3)),
    "sum": partial(single, "SUM", "int8", (400, 3), [1], x=(0.03, -37), y=(0.1, 3)),
    "concatenation": partial(
        single, "CONCATENATION", "uint8", (400, 3), x=(0.03, 137), y=(0.1, 128), axis=1
    ),
    "global_mean": partial(
        single, "MEAN", "int8", (40, 2, 3, 19), [1, 2], x=(0.05, -9), y=(0.07, 3), keep_dims=True
    ),
    "wide_resize": partial(
        single,
        "RESIZE_BILINEAR",
        "int8",
        (1, 1, 900, 16),
        [1, 1001],
        x=(1, 0),
        half_pixel_centers=True,
    ),
    "uint8_resize": partial(single, "RESIZE_BILINEAR", "uint8", (1, 5, 7, 16), [30, 30], x=(1, 0)),
    "nearest": partial(single, "RESIZE_NEAREST_NEIGHBOR", "int8", (1, 1, 26, 4), [1, 22], x=(1, 0)),
    # 6 / 4 is a tie.
    "clamp": partial(
        single, "MAX_POOL_2D", "int8", (1, 4, 4, 3), x=(4, 1), fused_activation_function="RELU6"
    ),
}
X86 = [
    *((name, "litert-ref", "double") for name in MODELS),
    ("mean", "litert", "fp32"),
    ("sum", "litert-builtin", "fp32_away"),
    ("sum", "litert", "fp32"),
    ("global_mean", "litert-builtin", "offset_up+offset"),
    ("wide_resize", "litert", "q11"),
    ("uint8_resize", "litert-builtin", "weights_first"),
    ("nearest", "litert-builtin", "q16"),
    ("clamp", "litert", "even_clamp"),
]
ARM = [
    ("mean", "litert", "fp32_fma"),
    ("sum", "litert-builtin", "fp32_away_fma"),
    ("sum", "litert", "fp32_fma"),
    ("concatenation", "litert-builtin", "fp32_away_fma"),
    ("global_mean", "litert-builtin", "offset_up+offset"),
    ("wide_resize", "litert", "q11_fma"),
    ("uint8_resize", "litert-ref", "fp32_up_fma"),
    ("uint8_resize", "litert-builtin", "weights_first_fma"),
]


@pytest.mark.parametrize(("name", "runtime", "rule"), X86)
def test_the_rule_of_litert_on_x86(name, runtime, rule):
    assert judging.judge(MODELS[name](), runtime)[0].rules == [rule]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "runtime", "rule"), ARM)
def test_the_rule_of_litert_on_an_emulated_pi(name, runtime, rule):
    assert judging.judge(MODELS[name](), need_runtime(f"{runtime}@qemu:pi4"))[0].rules == [rule]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (MODELS["mean"], "mean_first"),
        (partial(MODELS["mean"], y=None), "mean_first"),
        (MODELS["global_mean"], "rescale_first"),
    ],
)
def test_the_mean_of_an_old_release(make, rule):
    assert judging.judge(make(), need_runtime("tflite-runtime-ref:2.9"))[0].rules == [rule]


@pytest.mark.slow
def test_micro_sums_in_64_bits_without_a_bias_whatever_type_is_declared():
    case = draw_case("transpose_conv_int16", 1, 5)
    (op,) = case.graph.ops
    assert (len(op.inputs), op.options["quantized_bias_type"]) == (3, "INT32")
    assert judging.judge(case, need_runtime("micro"))[0].rules == ["single16"]


@pytest.mark.slow
@pytest.mark.parametrize(("runtime", "rule"), [("litert", "fp32"), ("litert-builtin", "offset_up")])
def test_mobilenets_mean_is_explained_on_litert(runtime, rule):
    model = corpus("models/tflite-micro/mobilenet_v2_quantized_1x3x224x224.tflite")

    (row,) = (row for row in judging.judge(model, runtime, samples=2) if row.op == "MEAN")

    assert row.verdict == "explained" and rule in row.rules


@pytest.mark.parametrize(
    ("name", "most"),
    [("mean", 0.76), ("sum", 0.76), ("concatenation", 0.51), ("uint8_resize", 0.51)],
)
def test_literts_output_is_a_rounding_of_the_ideal_value(name, most):
    (row,) = judging.judge(MODELS[name]())

    assert 0.4 < row.error.max_steps < most


def test_an_average_is_worked_by_hand_without_the_padding():
    options = {"padding": "SAME", "filter_width": 3}
    model = single("AVERAGE_POOL_2D", "int8", (1, 1, 4, 1), x=(0.5, 7), **options)

    found = outcome(model, np.int8([-2, -3, 9, 2]).reshape(1, 1, 1, 4, 1))

    assert found.baseline.ravel().tolist() == [-3, 1, 3, 6]
    assert found.ideal().ravel() == pytest.approx([-5 / 2, 4 / 3, 8 / 3, 11 / 2])
    assert found.results[0].feeds((0, 0, 3, 0))["input"].tolist() == [9, 2]


@pytest.mark.parametrize(
    ("model", "index", "expected"),
    [
        (partial(single, "SUM", "float32", (2, 3, 2), [0, 2]), (1,), [2, 3, 8, 9]),
        (partial(single, "TRANSPOSE", "float32", (2, 3, 2), [2, 1, 0]), (1, 0, 0), 1),
        (
            partial(single, "RESIZE_BILINEAR", "float32", (1, 3, 4, 1), [6, 8]),
            (0, 1, 3, 0),
            [[1, 2], [5, 6]],
        ),
    ],
)
def test_the_inputs_that_feed_an_element_are_those_worked_by_hand(model, index, expected):
    built = model()
    x = np.arange(12, dtype=np.float32).reshape(1, *built.graphs[0].tensors[0].shape)

    assert outcome(built, x).results[0].feeds(index)["input"].tolist() == expected
