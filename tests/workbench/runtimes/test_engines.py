"""TOSA, the GPU, 32-bit Arm, OpenVINO and TVM, each the real thing, and each one's arithmetic."""

import json
import subprocess
import sys

import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.tflite.writer import write_model
from tests.support.cli import workbench
from tests.support.needs import ROOT, corpus
from tests.support.runtimes import need_runtime
from workbench.commands.diff import diff
from workbench.commands.fuzz.trial import CaseId, try_case
from workbench.inputs.scenario import Scenario
from workbench.runtimes.catalog import open_runtime

pytestmark = pytest.mark.slow
RECIPE = "Quant_DepthwiseConv2D_I8_000"
RESNET = "models/mlperf-tiny/pretrainedResnet_quant.tflite"
FAULTS = ROOT / "examples/faults"
ARMV7 = "tflite-runtime@qemu:armv7"


def test_tosa_rounds_twice_throughout_a_network():
    (run,) = diff(corpus(RESNET), need_runtime("tosa"), Scenario(samples=2)).runs
    assert [row.verdict for row in run.produced] == ["exact"] * 16


def test_tosa_takes_uint8_and_wraps_in_a_float_quantize():
    assert diff("Quant_Conv2D_U8_000", need_runtime("tosa"), Scenario(samples=1)).passed
    there, here = diff(FAULTS / "tosa_quantize_wraps", ["tosa", "litert"], Scenario(samples=1)).runs
    assert (there.produced[0].introduced.max_steps > 200, here.passed) == (True, True)


def test_the_gpu_is_right_but_for_ties_in_float32_and_coarser_in_float16():
    full, half = diff(RECIPE, [need_runtime("litert-gpu"), "litert-gpu:fp16"]).runs
    assert full.passed
    assert 0 < full.produced[0].introduced.mismatches < half.produced[0].introduced.mismatches / 10
    assert half.produced[0].introduced.max_steps == 1


def test_what_the_gpu_leaves_to_the_cpu_is_never_passed_off_as_its_own():
    def run(after_add):
        graph = GraphBuilder()
        x, y = graph.input("x", "float32", [1, 1, 1, 4]), graph.tensor("y", "float32", [1, 1, 1, 4])
        if after_add:
            graph.op("ADD", [x, x], [x := graph.tensor("doubled", "float32", [1, 1, 1, 4])])
        graph.op("LOCAL_RESPONSE_NORMALIZATION", [x], [y], radius=1, bias=1.0, alpha=1.0)
        return diff(write_model(graph.model([y])), need_runtime("litert-gpu"), Scenario(samples=1))

    assert "fell back to the CPU" in run(after_add=False).runs[0].message
    assert any("the GPU ran 1 of 2 operators" in text for text in run(after_add=True).warnings)


def test_the_gpus_ignored_stride_is_named_and_extracted_as_a_script_that_shows_it(tmp_path):
    gpu = need_runtime("litert-gpu")
    (run,) = diff(FAULTS / "gpu_strided_1x1", gpu, Scenario(samples=1)).runs
    assert "software" in run.details["emulated"]
    assert (run.verdict, "stride" in run.produced[0].cause) == ("unexplained", True)
    options = ("--operand=y", f"--runtime={gpu}", "--samples=1", "--no-shrink", "-o", tmp_path)
    workbench("extract", FAULTS / "gpu_strided_1x1", *options, expect=None)
    script, variables = tmp_path / "reproduce.py", open_runtime(gpu).variables()
    done = subprocess.run([sys.executable, script], env=variables, capture_output=True, text=True)
    assert (done.returncode, "equals the one that was observed" in done.stdout) == (1, True)


def test_32_bit_arm_is_explained_and_its_layer_norm_is_a_named_fault():
    with open_runtime(need_runtime(ARMV7)) as board:
        generators = ("quantize", "l2_pool_2d", "float_function")
        trials = [try_case(CaseId(name, 0, n), board) for name in generators for n in range(14)]
    assert {trial.result for trial in trials} <= {"exact", "explained", "within"}
    there, here = diff(FAULTS / "armv7_lstm_norm", [ARMV7, "litert"]).runs
    assert (there.machine, there.passed, here.passed) == ("armv7l", False, True)
    assert [row.fault for row in there.produced] == ["lost_products"]


def test_the_armv7_profile_predicts_the_board():
    network, scenario = corpus(RESNET), Scenario(samples=1)
    (run,) = diff(network, "profile:armv7", scenario, against=need_runtime(ARMV7)).runs
    assert [row.verdict for row in run.produced] == ["exact"] * 16


@pytest.mark.parametrize("name", ["openvino", "tvm"])
def test_an_example_plugin_runs_a_graph_of_several_operators(name, tmp_path):
    plugin, report = ROOT / f"examples/engines/{need_runtime(name)}_runtime.py", tmp_path / "r.json"
    options = (f"--runtime={name}", f"--plugin={plugin}", "--samples=1", "--json", report)
    workbench("diff", corpus(RESNET), *options, expect=None)
    (run,) = json.loads(report.read_text())["runs"]
    pool = next(row for row in run["operands"] if row.get("op") == "AVERAGE_POOL_2D")
    assert ("divide_zero" in pool["rules"]) == (name == "tvm")
    # Without VNNI, OpenVINO's convolutions saturate in 16 bits.
    adds = [row["verdict"] for row in run["operands"] if row.get("op") == "ADD"]
    assert len(adds) == 3
    assert set(adds) <= {"exact", "explained", "within"}
