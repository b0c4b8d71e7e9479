"""Real converters' output stays quiet, and no model makes lint crash."""

import json
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest

from flatbuf.dtype import DType
from flatbuf.model import ABSENT, Model, Quant
from flatbuf.tflite.options import absent_options
from tests.support.lint_cases import PAIRS
from tests.support.linting import edited, layer, linted
from tests.support.needs import ROOT, corpus
from workbench.inputs.library import named_recipes
from workbench.inputs.targets import Target, load_target
from workbench.linting.nnapi.table import ROWS
from workbench.linting.run import known_faults, lint
from workbench.linting.terminal import render
from workbench.reports.json_format import to_json
from workbench.support.text import WIDTH

# They take particular floats, or only fail on Arm, so that the model alone does not show them.
UNPREDICTED = {"xnnpack_rsqrt_zero", "xnnpack_sin_range", "neon_weight_minimum"}


def loud(report):
    return {finding.rule for finding in report.findings if finding.severity != "note"}


@pytest.mark.parametrize(
    "name", ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"]
)
def test_mlperf_tiny_has_only_notes_and_fits_one_screen(name):
    report = lint(corpus(f"models/mlperf-tiny/{name}.tflite"))
    assert (report.passed, loud(report), report.unchecked) == (True, set(), [])
    assert len(render(report)) <= 24
    assert max(map(len, render(report, verbose=True))) <= WIDTH


def test_person_detects_bias_dimension_is_found():
    report = lint(corpus("models/tflite-micro/person_detect.tflite"))
    errors = [finding for finding in report.findings if finding.severity == "error"]
    assert loud(report) == {"scale-dimension"}
    assert len(errors) == 14
    assert all(f.figures == {"dimension": 3, "rank": 1} and "bias" in f.operand for f in errors)


@pytest.mark.slow
def test_only_three_corpus_models_have_more_than_notes():
    files = [*corpus().glob("models/*/*.tflite"), *corpus().glob("vectors/*/*.tflite")]
    noisy = {file.stem: rules for file in files if (rules := loud(lint(file)))}
    assert noisy == {
        "partly_quantized_mnist": {"op-version"},
        "person_detect": {"scale-dimension"},
        "keyword_scrambled": {"accumulator-overflow", "saturated-channel", "weight-range"},
    }


@pytest.mark.slow
def test_shipped_recipes_have_only_notes_but_for_neg():
    noisy = {name: rules for name in named_recipes() if (rules := loud(lint(name)))}
    assert noisy == {"Quant_Neg_I16_000": {"quantized-neg"}}


def test_each_reproducer_of_a_litert_fault_is_known():
    folders = [path.parent for path in ROOT.glob("examples/faults/*/test.recipe")]
    unknown = {folder.name for folder in folders if not known_faults(load_target(folder).model)}
    elsewhere = ("micro_", "gpu_", "armv7_", "tosa_")
    assert {name for name in unknown if not name.startswith(elsewhere)} == UNPREDICTED


def test_known_faults_narrow_to_an_operator_and_to_the_values_seen():
    model = next(pair.fires for pair in PAIRS if pair.rule == "add-wrap")
    (graph,) = model.graphs
    harmless = replace(graph.ops[0], code="MAXIMUM")
    model = Model((replace(graph, ops=(harmless, graph.ops[0])),))
    assert (known_faults(model, 0), known_faults(model, 1)) == ([], ["add-wrap"])
    assert known_faults(model, 1, {0: np.int8([-127, 127])}) == []


def test_what_a_broken_scale_hides_is_reported_as_unchecked():
    report = linted(edited(layer(), "x", quant=Quant.of(np.nan)))
    assert [finding.rule for finding in report.findings] == ["invalid-scale", "accumulator-bound"]
    assert {"bias-scale", "dead-channel"} <= {entry.rule for entry in report.unchecked}
    assert json.loads(to_json(report))["findings"][0]["figures"]["scale"] == "nan"


def damaged(model, rng):
    """With one tensor or operator changed in a way that a file could hold."""
    (graph,) = model.graphs
    tensors, ops = list(graph.tensors), list(graph.ops)
    t, k = rng.integers(len(tensors)), rng.integers(len(ops))

    def few(low, high):
        return tuple(rng.integers(low, high, rng.integers(5)).tolist())

    scales = rng.choice(np.float32([0, -1, np.nan, np.inf, 1e-45, 3e38, 0.1]), rng.integers(4))
    zero_points = rng.choice([0, 1, -(2**63), 2**63 - 1], rng.integers(4))
    code = str(rng.choice([*ROWS, "CUSTOM"]))
    tensor_changes = [
        {"shape": few(0, 4)},
        {"dtype": list(DType)[rng.integers(len(DType))], "data": None},
        {"quant": Quant(scales, zero_points, int(rng.integers(-1, 5)))},
        {"quant": Quant(np.float32([0.1]), zero_points[:1])},
        {"data": np.zeros(rng.integers(4), tensors[t].dtype.numpy)},
    ]
    op_changes = [
        {"inputs": few(ABSENT, len(tensors))},
        {"outputs": few(0, len(tensors))},
        {"code": code, "options": absent_options(code)},
    ]
    if rng.integers(2):
        tensors[t] = replace(tensors[t], **rng.choice(tensor_changes))
    else:
        ops[k] = replace(ops[k], **rng.choice(op_changes))
    return Model((replace(graph, tensors=tuple(tensors), ops=tuple(ops)),))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rounds", [4, pytest.param(30, marks=pytest.mark.slow)])
def test_malformed_models_give_a_report(rounds):
    rng = np.random.default_rng(rounds)
    devices = cycle(("micro", "tflite:2.9", "compiled-model", "ethos-u55-32"))
    for pair in PAIRS * rounds:
        model = damaged(damaged(pair.fires, rng), rng)
        report = lint(Target("model", "model", model, b""), nnapi=30, devices=next(devices))
        assert json.loads(to_json(report))["passed"] == render(report)[-1].startswith("PASS")
        assert set(known_faults(model)) <= {finding.rule for finding in report.findings}
