"""The figures that lint proves, against enumeration and against LiteRT."""

from itertools import product

import numpy as np
import pytest

from tests.support.judging import tensors
from tests.support.linting import Q, edited, found, layer, linted
from tests.support.needs import corpus
from workbench.inputs.targets import load_target
from workbench.linting.run import lint


@pytest.mark.parametrize("code", ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("seed", range(3))
def test_bound_is_the_largest_sum_found_by_enumeration(code, seed):
    rng = np.random.default_rng(seed)
    weights, bias = rng.integers(-127, 128, (3, 6)), rng.integers(-9999, 9999, 3)
    zero = int(rng.integers(-128, 128))
    corners = np.array(list(product((-128, 127), repeat=6)))
    largest = np.abs((corners - zero) @ weights.T + bias).max()

    model = layer(code, weights=weights, bias=bias, x=Q(0.5, zero))
    (proof,) = found(model, "accumulator-bound")
    assert proof.figures == {"bound": largest, "limit": 2**31, "float32_limit": 2**24}
    assert all(f"{figure:,}" in proof.message for figure in proof.figures.values())


def test_a_64_bit_layer_is_told_that_it_needs_them():
    model = layer(weights=np.full((2, 517), 127), y=Q(2**15), types="int16 int8 int64 int16")
    (proof,) = found(model, "accumulator-bound")
    assert (proof.figures["bound"], proof.figures["limit"]) == (517 * 127 * 32768 + 20, 2**47)
    assert "needs its 64 bits" in proof.message


def test_weights_that_are_not_constant_count_as_their_types_worst():
    model = edited(layer("BATCH_MATMUL", bias=None), "w", data=None)
    assert found(model, "accumulator-bound")[0].figures["bound"] == 4 * 128 * 128


def test_a_computed_bias_is_admitted_and_not_assumed():
    report = linted(edited(layer(), "b", data=None), disable="missing-data")
    assert "bias is not a constant" in report.findings[0].message
    assert {entry.rule for entry in report.unchecked} == {"dead-channel", "saturated-channel"}


@pytest.mark.parametrize(("live", "severity"), [(9, "note"), (0, "warning")])
def test_only_a_wholly_dead_layer_is_a_warning(live, severity):
    (finding,) = found(layer(weights=[[live, 0], [0, 0]]), "dead-channel")
    assert finding.severity == severity


def test_channels_proved_constant_are_constant_in_litert():
    target = load_target(corpus("models/mlperf-tiny/vww_96_int8.tflite"))
    arrays = tensors(target, "litert-builtin", samples=2)
    proved = [f for f in lint(target).findings if f.rule in ("dead-channel", "saturated-channel")]
    assert sum(finding.figures["count"] for finding in proved) > 500
    for finding in proved:
        values = arrays[finding.operand][..., finding.figures["channels"]]
        assert not np.ptp(values.astype(int), axis=(0, 1, 2, 3)).any()


@pytest.mark.parametrize(("bias", "severity"), [(100 << 34, "warning"), (1 << 30, "note")])
def test_a_multiplier_of_zero_is_a_warning_where_it_loses_the_bias(bias, severity):
    types = "int16 int8 int64 int16"
    model = layer("CONV_2D", types=types, x=Q(1), w=Q([1, 2**-34]), y=Q(1), bias=[0, bias])
    assert [finding.severity for finding in found(model, "multiplier-underflow")] == [severity]
    assert not tensors(model)["y"][..., 1].any()
