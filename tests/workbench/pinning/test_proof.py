"""The proof must hold where it says so, and fail on every planted fault."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from kernels_ref import rules
from kernels_ref.executor import Executor
from kernels_ref.rounding import Multiplier
from tests.support.linting import edited, found, layer, operator
from tests.support.needs import corpus
from tests.support.pinning import Q, dense, differing, pinned, proof_of
from workbench.inputs.targets import load_target
from workbench.pinning.rewriting.multipliers import MARGIN, NUDGED, TIE_FREE


def tensor(model, name):
    return next(t for t in model.graphs[0].tensors if t.name == name)


def changed(array, at, by):
    copy = array.copy()
    copy[at] += by
    return copy


def every_output(model):
    """By rule, of a layer of depth 2, for all 65,536 inputs."""
    (step,) = Executor(model, check_shapes=False).steps
    x = np.arange(1 << 16, dtype=np.uint16).view(np.int8).reshape(-1, 2)
    (result,) = step.compute({0: x}).values()
    return result, {rule: result.under(rule) for rule in result.rules}


@pytest.mark.parametrize("seed", range(40))
def test_thresholds_say_what_trying_every_input_says(seed):
    rng = np.random.default_rng(seed)
    divisor = rng.choice([6, 10, 12, 30, 64, 90, 90.7, 254, 510])
    model = layer(
        weights=[rng.choice([1, 2, 2]) * np.array([1, rng.integers(2, 63)])],
        bias=rng.integers(-500, 500, 1),
        w=Q(16 / divisor * rng.choice([1, 1 + 2.0**-21])),
        y=Q(8, rng.choice([-128, 0, 100])),
        fused_activation_function=rng.choice(["NONE", "RELU"]),
    )
    result, outputs = every_output(model)
    agree = all(np.array_equal(values, outputs["double"]) for values in outputs.values())

    (entry,) = proof_of(model).operators

    assert entry.proved == agree
    if agree:
        errors = np.abs(np.clip(result.ideal(), *result.limits) - outputs["double"])
        assert entry.margin == pytest.approx(max(0.5 - errors.max(), 0), abs=1e-9)


@pytest.mark.parametrize("name", rules.LAYER_RULES)
def test_every_rule_is_monotone_as_the_thresholds_assume(name):
    scales = np.exp(np.random.default_rng(0).uniform(-9, 1, 24))
    multiplier = Multiplier.between(0.03, scales, 0.04)
    steps = rules.LAYER_RULES[name](np.arange(-3000, 3000)[:, None], multiplier)
    assert (np.diff(steps, axis=0) >= 0).all()


@pytest.mark.parametrize(("form", "activation"), [(TIE_FREE, "NONE"), (NUDGED, "RELU")])
def test_every_multiplier_of_a_form_is_proved(form, activation):
    count = len(form.multipliers)
    model = layer(
        weights=np.full((count, 64), 126) - [0, form.spacing] * 32,
        bias=np.broadcast_to(form.remainders, count),
        x=Q(0.0173),
        w=Q(form.multipliers * float(np.float32(0.291)) / float(np.float32(0.0173))),
        y=Q(0.291, -128 if form is NUDGED else 120),
        fused_activation_function=activation,
    )
    (entry,) = proof_of(model).operators
    assert entry.proved, entry.reason
    assert (entry.margin >= MARGIN) == (form is TIE_FREE)


@pytest.fixture(scope="module")
def resnet():
    path = corpus("models/mlperf-tiny/pretrainedResnet_quant.tflite")
    return pinned(load_target(path).model).model


def _odd_weight(weights, bias, output):
    return weights.name, {"data": changed(weights.data, (41, 1, 2, 7), 1)}


def _bias_off_by_one(weights, bias, output):
    return bias.name, {"data": changed(bias.data, 41, 1)}


def _scale_off(weights, bias, output):
    scales = changed(weights.quant.scale, 41, weights.quant.scale[41] * 1e-4)
    return weights.name, {"quant": replace(weights.quant, scale=scales)}


@pytest.mark.parametrize("fault", [_odd_weight, _bias_off_by_one, _scale_off])
def test_one_wrong_number_in_a_real_network_is_found(resnet, fault):
    (graph,) = resnet.graphs
    op = graph.ops[9]
    name, fields = fault(*(graph.tensors[index] for index in (*op.inputs[1:], *op.outputs)))
    broken = edited(resnet, name, **fields)

    (entry,) = proof_of(broken).unproved
    (finding,) = found(broken, "pinned")

    assert (entry.op_index, "channel 41" in entry.reason) == (9, True)
    assert (finding.severity, finding.operand) == ("error", entry.operand)


def test_lint_names_the_rules_of_a_proof_that_holds(resnet):
    (finding,) = found(resnet, "pinned")
    assert finding.severity == "note"
    assert {"double", "double_up", "fp32", "single_q20"} <= set(
        finding.figures["rules"].split(", ")
    )
    assert found(dense(), "pinned") == []


def test_a_wrong_entry_in_a_table_is_found(resnet):
    table = tensor(resnet, "Identity_int8/inverse/table")
    broken = edited(resnet, table.name, data=np.where(np.arange(256) == 9, np.int8(-1), table.data))
    *_, entry = (entry for entry in proof_of(broken).operators if entry.op == "MUL")
    assert not entry.proved or entry.margin < MARGIN


def test_what_the_proof_rejects_does_differ_on_litert():
    model = pinned(dense()).model
    broken = edited(model, "b", data=tensor(model, "b").data + 1)
    assert (proof_of(model).proved, differing(model)) == (True, [])
    assert (proof_of(broken).proved, differing(broken)) == (False, ["y"])


def test_a_registered_rule_is_part_of_the_proof(monkeypatch):
    model = pinned(dense()).model
    floor = rules.Rule("floor", lambda acc, m: (acc * m.fixed) >> m.right_shift)
    monkeypatch.setitem(rules._registered, "floor", floor)
    assert "under floor" in proof_of(model).unproved[0].reason


def _quantize_from_float():
    graph = GraphBuilder()
    x, y = graph.input("x", "float32", [8]), graph.tensor("y", "int8", [8], Q(0.5))
    graph.op("QUANTIZE", [x], [y])
    return graph.model([y])


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (operator("ADD", [Q(0.5), Q(0.5)], Q(1)), "the pair"),
        (operator("ADD", [Q(0.1), Q(0.1)], Q(0.1 / 255)), "add-wrap"),
        (operator("ADD", [Q(0.3), Q(0.0007)], Q(0.5), dtype="int16"), "common scale"),
        (operator("LEAKY_RELU", [Q(0.31)], Q(0.23), alpha=0.1), "single_q8"),
        (operator("RELU6", [Q(0.1)], Q(0.1, 3)), "on TFLite Micro, it ignores"),
        (operator("GREATER", [Q(1), Q(1)], None, dtype="int16", y_type="bool"), "TFLite Micro"),
        (operator("MAXIMUM", [Q(0.1), Q(0.2)], Q(0.2)), "zero point changes"),
        (operator("SOFTMAX", [Q(0.1)], Q(1 / 256, -128)), "rows of 16"),
        (operator("DEQUANTIZE", [Q(0.1, 7)], None, y_type="float32"), "offset_last"),
        (operator("TANH", [None], None, dtype="float32"), "float"),
        (layer(bias=[2**31 - 10, 0], w=Q(16)), "overflow"),
        # The rules agree on every sum, but not on where RELU6 ends.
        (layer(x=Q(1), w=Q(12), y=Q(12), fused_activation_function="RELU6"), "under fp32"),
        (
            edited(
                operator("SOFTMAX", [Q(0.1)], Q(1 / 256, -128), shape=(1, 1)),
                "x0",
                shape_signature=(1, -1),
            ),
            "any length",
        ),
        (_quantize_from_float(), "any float"),
    ],
)
def test_an_operator_that_can_differ_is_not_proved(model, reason):
    (entry,) = proof_of(model).operators
    assert not entry.proved
    assert reason in entry.reason
