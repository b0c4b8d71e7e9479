"""A planted conversion fault must be named at its operator, and coarse rounding never."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.dtype import DType
from flatbuf.model import Quant
from tests.support.edits import (
    with_data,
    with_graph,
    with_op,
    with_options,
    with_scales_times,
    with_tensor,
)
from tests.support.float_models import in_int8, perceptron, samples
from tests.support.needs import corpus
from workbench.commands.diff import diff
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target, load_target
from workbench.reports import terminal

X = samples(16)


def report(quantized, floating, x=X):
    targets = Target.of(quantized, "q"), Target.of(floating, "f")
    return diff(targets[0], "ref", Scenario(inputs=x), float_model=targets[1], try_advice=False)


def broken(found):
    return [(each.op_index, each.kind) for each in found.accuracy.findings if each.is_breakage]


def lose_relu(model, op):
    """As a converter would: the range is calibrated on what the operator now gives."""
    index = model.graphs[0].ops[op].outputs[0]
    quant = model.graphs[0].tensors[index].quant
    model = with_options(model, op, fused_activation_function="NONE")
    return with_tensor(model, index, quant=Quant.of(quant.scale, -60))


def operand(position, change, *arguments):
    return lambda model, op: change(model, model.graphs[0].ops[op].inputs[position], *arguments)


FAULTS = {
    "lost RELU": (lose_relu, "activation"),
    "zeroed bias": (operand(2, with_data, np.zeros_like), "bias"),
    "negated bias": (operand(2, with_data, np.negative), "bias"),
    "doubled scales": (operand(1, with_scales_times, 2), "scales"),
    "scales 20% low": (operand(1, with_scales_times, 0.8), "scales"),
    "channels reversed": (operand(1, with_data, np.flip), "weights"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_and_heads_the_report(name):
    plant, kind = FAULTS[name]
    found = report(plant(in_int8(perceptron(), X), 1), perceptron())

    assert broken(found) == [(1, kind)]
    assert next(c.cause for c in found.accuracy.ranking if c.op_index == 1) == "broken"
    assert terminal.render(found).startswith("WARN  The conversion is broken at 1 FULLY_CONN")


def test_an_activations_scale_that_its_readers_bias_was_not_made_for():
    quantized = in_int8(perceptron(), X)
    wrong = with_scales_times(quantized, quantized.graphs[0].ops[1].outputs[0], 4)

    assert broken(report(wrong, perceptron())) == [(2, "scales")]


def test_a_relu_of_its_own_that_was_dropped():
    quantized = in_int8(perceptron(fused=False), X)
    ops = quantized.graphs[0].ops
    rewired = with_op(quantized, 2, inputs=(ops[0].outputs[0], *ops[2].inputs[1:]))
    dropped = with_graph(rewired, ops=(ops[0], *rewired.graphs[0].ops[2:]))

    assert broken(report(dropped, perceptron(fused=False)))[0] == (0, "activation")


def test_another_beta():
    wrong = with_options(in_int8(perceptron(), X), 4, beta=2.0)
    (finding,) = report(wrong, perceptron()).accuracy.findings

    assert finding.message.endswith("beta is 2.0 here and 1.0 there.")


def in_int4(model):
    for op in model.graphs[0].ops[:4]:
        _, weights, bias = op.inputs
        for index in (weights, bias):
            model = with_data(model, index, lambda values: np.rint(values * (7 / 127)))
            model = with_scales_times(model, index, 127 / 7)
        model = with_tensor(model, weights, dtype=DType.INT4)
    return model


@pytest.mark.parametrize("outlier", [1, 60])
@pytest.mark.parametrize("per_channel", [True, False])
def test_coarse_weights_are_not_broken_and_ask_no_question(outlier, per_channel):
    floating = perceptron(outlier=outlier)
    found = report(in_int4(in_int8(floating, X, per_channel=per_channel)), floating)

    assert found.accuracy.outputs[0].accumulated.snr_db < 20
    assert broken(found) == []
    assert not any("Is it the model" in text for text in found.warnings)


@pytest.mark.parametrize("name", ["zeroed bias", "doubled scales", "channels reversed"])
def test_a_fault_shows_among_coarse_weights(name):
    plant, kind = FAULTS[name]

    assert broken(report(plant(in_int4(in_int8(perceptron(), X)), 1), perceptron())) == [(1, kind)]


@pytest.mark.parametrize("factor", [255, 1 / 255])
def test_calibration_in_another_range_is_named(factor):
    found = report(in_int8(perceptron(), X * factor), perceptron())

    assert [(each.key, each.kind) for each in found.accuracy.findings] == [
        ("x", "calibration_range")
    ]


def test_a_collapse_is_not_headed_by_pass_and_a_sound_model_is():
    floating = perceptron()
    sound, narrow = (in_int8(floating, X, narrowed={"h2": share}) for share in (1, 0.05))

    assert terminal.render(report(sound, floating)).startswith("PASS")
    assert terminal.render(report(narrow, floating)).startswith("WARN  The model agrees")


@pytest.mark.slow
@pytest.mark.parametrize("name", [None, *FAULTS])
@pytest.mark.parametrize(
    ("files", "size", "white", "op"),
    [
        (("pretrainedResnet_quant", "pretrainedResnet"), 32, 255, 4),
        (("vww_96_int8", "vww_96_float"), 96, 1, 5),
    ],
    ids=["resnet", "vww"],
)
def test_the_same_in_models_from_tensorflows_converter(files, size, white, op, name):
    quantized, floating = (
        load_target(corpus(f"models/mlperf-tiny/{f}.tflite")).model for f in files
    )
    coarse = np.random.default_rng(0).uniform(0, white, (2, 1, 8, 8, 3))
    images = coarse.repeat(size // 8, 2).repeat(size // 8, 3).astype(np.float32)
    plant, kind = FAULTS[name] if name else (lambda model, op: model, None)
    planted = replace(plant(quantized, op), uncarried=())

    assert broken(report(planted, floating, images)) == ([(op, kind)] if name else [])
