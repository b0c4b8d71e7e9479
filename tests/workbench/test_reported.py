"""The faults that people have reported: each recipe of examples/reported, and its command."""

import json
from dataclasses import replace

import numpy as np
import pytest

from flatbuf.model import Quant
from flatbuf.recipe.compiler import compile_text
from flatbuf.recipe.decompiler import decompile
from tests.support.cli import workbench
from tests.support.judging import judge, report, tensors
from tests.support.linting import edited
from tests.support.needs import ROOT
from tests.support.runtimes import need_runtime
from workbench.inputs.targets import load_target

REPORTED = ROOT / "examples" / "reported"


@pytest.fixture
def answer(tmp_path):
    def run(command, name, *options, expect=0):
        file = tmp_path / "report.json"
        workbench(command, ".", *options, "--json", file, cwd=REPORTED / name, expect=expect)
        return json.loads(file.read_text())

    return run


@pytest.mark.parametrize(
    ("name", "accumulator", "ideal", "by_rule", "by_runtime"),
    [
        ("double_rounding", 7984, 11.4991, {"double": 12, "single": 11}, (12, 11)),
        ("float32_tie", 585, 6.5000005, {"double": 7, "fp32": 6}, (7, 6)),
    ],
)
def test_explain_gives_the_reported_figures(answer, name, accumulator, ideal, by_rule, by_runtime):
    working = answer("explain", name, "--operand", "y", "--input", "input.csv")
    assert working["accumulator"] == accumulator
    assert round(working["ideal"], len(str(ideal).partition(".")[2])) == ideal
    assert by_rule.items() <= working["outputs"].items()
    returned = {run["runtime"]: run["value"] for run in working["runs"]}
    assert (returned["litert-ref"], returned["litert"]) == by_runtime


@pytest.mark.parametrize(
    ("name", "options", "rule", "operand", "exit_code"),
    [
        ("bias_scale", [], "bias-scale", "b", 1),
        ("accumulator_16x8", [], "accumulator-overflow", "y", 1),
        ("zero_scale", [], "zero-scale", "w", 1),
        ("crushed_scores", [], "concat-range", "scores", 0),
        ("nnapi_per_channel", ["--nnapi", 30], "nnapi", "y", 0),
        ("scales_through_text", [], "bias-scale", "b", 1),
    ],
)
def test_lint_finds_it_and_nothing_else(answer, name, options, rule, operand, exit_code):
    findings = answer("lint", name, *options, expect=exit_code)["findings"]
    assert (findings[0]["rule"], findings[0]["operand"]) == (rule, operand)
    assert {finding["rule"] for finding in findings if finding["severity"] != "note"} == {rule}


def test_litert_refuses_the_bias_scale():
    (run,) = report(REPORTED / "bias_scale", ["litert-ref"]).runs
    assert "0.02" in run.message


def test_litert_wraps_the_16x8_accumulator():
    lowest = {0: np.full((1, 1, 517), -32768, np.int16)}
    assert (tensors(REPORTED / "accumulator_16x8", "litert-builtin", lowest)["y"] > 30000).all()


def test_litert_collapses_the_scores():
    arrays = tensors(REPORTED / "crushed_scores")
    assert np.unique(arrays["sigmoid"]).size > 100
    assert np.unique(arrays["y"][..., 4:]).tolist() == [-128]


def test_diff_names_the_arithmetic_of_micro_and_of_the_desktop():
    runtimes = [need_runtime("micro"), "litert"]
    runs = report(REPORTED / "micro_and_desktop", runtimes, samples=1).runs
    (micro,), (desktop,) = (run.produced for run in runs)
    assert (micro.verdict, desktop.verdict) == ("exact", "explained")
    assert "fp32" in desktop.rules
    assert (desktop.introduced.elements, desktop.introduced.max_steps) == (51200, 1)
    assert 20 < desktop.introduced.mismatches < 200


def test_diff_names_the_reference_layers_new_arithmetic(answer):
    options = "--runtime", "litert-ref", "--require", "exact"
    (run,) = answer("diff", "float_reference_layer", *options, expect=1)["runs"]
    assert run["operands"][-1]["verdict"] == "explained"
    assert "fp64" in run["operands"][-1]["rules"]


def test_the_older_reference_layer_was_exact():
    (row,) = judge(REPORTED / "float_reference_layer", need_runtime("tflite-runtime-ref"))
    assert row.verdict == "exact"


def test_diff_blames_mean_and_not_rsqrt():
    (run,) = report(REPORTED / "mean_into_rsqrt", ["litert-builtin"]).runs
    mean, rsqrt = run.produced
    assert run.first_difference is mean
    assert (mean.verdict, mean.introduced.max_steps) == ("explained", 1)
    assert (rsqrt.verdict, rsqrt.introduced.mismatches) == ("exact", 0)
    assert rsqrt.accumulated.max_steps >= 37


@pytest.mark.parametrize("name", ["litert", "micro"])
def test_tapping_shows_true_intermediates_despite_a_plan_that_reuses_memory(name):
    model = load_target(REPORTED / "preserved_tensors").model
    offsets = {"x": 0, "w": 256, "a": 64, "b": 128, "c": 64, "y": 128}
    plan = [offsets.get(tensor.name, -1) for tensor in model.graphs[0].tensors]
    metadata = ("OfflineMemoryAllocation", np.int32([1, 0, len(plan), *plan]).tobytes())
    model = replace(model, metadata=(metadata,))
    arrays = tensors(model, need_runtime(name))
    stored = model.graphs[0].tensors[1]
    expected = arrays["x"] @ (stored.data * stored.quant.scale).T
    assert np.allclose(arrays["a"], expected, atol=1e-5)
    assert (arrays["b"] == -arrays["a"]).all()
    assert (arrays["y"] == -np.maximum(-arrays["a"], 0)).all()
    assert all(row.passed for row in judge(model, name))


def test_scales_keep_every_bit_through_our_own_text():
    bits = np.random.default_rng(0).integers(1, 0x7F800000, 4096, dtype=np.uint32)
    model = load_target(REPORTED / "scales_through_text").model
    model = edited(model, "x", shape=(4096, 16), quant=Quant.of(bits.view(np.float32)))
    model = edited(model, "y", shape=(4096, 4))
    text = decompile(model, data_folder=None).text
    assert (compile_text(text).model.graphs[0].tensors[0].quant.scale.view(np.uint32) == bits).all()
