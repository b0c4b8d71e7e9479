"""`profile:FILE`: its predictions, and its warnings."""

import json
import platform
from pathlib import Path

import numpy as np
import pytest

from benchmarks.profile_accuracy import fuzz_workloads, predict, recipe_workloads
from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType
from flatbuf.model import Model, Quant
from flatbuf.recipe.compiler import compile_recipe
from kernels_ref.layout.windows import Span
from tests.support.cli import workbench
from tests.support.judging import report, runtime, tensors
from tests.support.needs import ROOT, corpus
from tests.support.runtimes import need_runtime
from workbench.commands.probe.regenerate import SHIPPED
from workbench.commands.probe.series.parts import one_operator
from workbench.inputs.scenario import Scenario
from workbench.inputs.workload import prepare
from workbench.judging.comparison import compare
from workbench.judging.gate import Gate
from workbench.synthetic import layers
from workbench.synthetic.case import Case
from workbench.synthetic.ties import near_ties, tie_geometry

STORED = f"profile:{Path(__file__).with_name('format_1.json')}"
NETWORKS = (
    *(f"mlperf-tiny/{name}" for name in ("pretrainedResnet_quant", "vww_96_int8")),
    *(f"mlperf-tiny/{name}" for name in ("kws_ref_model", "ad01_int8")),
    "tflite-micro/mobilenet_v2_quantized_1x3x224x224",
)
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="describes x86 builds")


def layer(code, channels=11, rows=2, depth=16, **scheme):
    return Case(*near_ties(tie_geometry(code, channels, (rows, 1), depth=depth), **scheme))


def doubts(target, name=STORED, **scenario):
    return [text for text in report(target, [name], **scenario).warnings if "may be wrong" in text]


def output(case, name):
    return tensors(case, name)["ofm"]


@pytest.mark.parametrize(
    ("shape", "rule"),
    [
        ({"rows": 2}, "single"),
        ({"rows": 1, "channels": 4, "depth": 8}, "double_up"),
        ({"rows": 1, "channels": 3}, "single"),
        ({"rows": 1, "depth": 7}, "single"),
    ],
)
def test_the_shape_class_picks_the_rule(shape, rule):
    case = layer("CONV_2D", **shape)
    assert np.array_equal(output(case, STORED), output(case, f"ref:{rule}"))
    assert not np.array_equal(output(case, STORED), output(case, "ref"))
    assert doubts(case) == []


def test_a_split_gives_the_leftover_channels_their_own_rule():
    case = layer("DEPTHWISE_CONV_2D", channels=11)
    parts = output(case, "ref:double_up")[..., :8], output(case, "ref")[..., 8:]
    assert np.array_equal(output(case, STORED), np.concatenate(parts, -1))


def test_a_run_carries_the_probed_version_and_machine():
    (run,) = report(layer("CONV_2D"), [STORED]).runs
    assert (run.version, run.machine) == ("2.4.1", "aarch64")
    assert run.details["predicts"] == "litert-builtin@ssh:board"


GROUPED = Case(*near_ties(layers.conv((1, 2, 1, 8), 6, Span(1), Span(1), groups=2)))


@pytest.mark.parametrize(
    ("target", "doubt"),
    [
        ("Quant_Add_I8_000", "ADD (int8) was not probed, so double is a guess"),
        ("Quant_Conv2D_I16_000", "CONV_2D (16x8"),
        (GROUPED, "CONV_2D (int8 per-channel; grouped) was not probed, so single is a guess"),
        (layer("CONV_2D", per_channel=False), "left single and fp32 open, which differ here"),
        (layer("CONV_2D", dtype=DType.UINT8), "the runtime refused the model: no uint8 here"),
        (layer("FULLY_CONNECTED", per_channel=False), "no rule fitted"),
        ("Quant_Conv2D_Dynamic_000", "float arithmetic"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_profile_does_not_settle_is_a_warning(target, doubt):
    (warning,) = doubts(target)
    assert doubt in warning


def test_rules_that_were_left_open_cause_no_warning_where_they_agree():
    case = layer("CONV_2D", per_channel=False)
    assert doubts(Case(case.model, {0: case.inputs[0][31:32]})) == []


@pytest.mark.parametrize("dtype", [DType.INT16, DType.INT32])
def test_plain_integers_are_not_taken_for_quantized_ones(dtype):
    x = np.arange(-3, 3, dtype=dtype.numpy)[np.newaxis], None
    probe = one_operator("ADD", [x, x], (dtype, (6,), None), fused_activation_function="RELU")
    (warning,) = doubts(Case(probe.model, probe.inputs), "profile:x86")
    assert f"ADD (plain {dtype}) was not probed" in warning


@pytest.mark.parametrize("code", ["ADD", "NEG"])
def test_what_a_branch_hides_is_never_assumed(code):
    main, inner, quant = GraphBuilder(), GraphBuilder(), Quant.of(0.1, 3)
    inputs = [main.input("which", "bool", [1]), main.input("x", "int8", [8], quant)]
    out = main.tensor("out", "int8", [8], quant)
    main.op("IF", inputs, [out], then_subgraph_index=1, else_subgraph_index=1)
    x, y = inner.input("x", "int8", [8], quant), inner.tensor("y", "int8", [8], quant)
    inner.op(code, [x, x] if code == "ADD" else [x], [y])
    model = Model((*main.model([out]).graphs, *inner.model([y]).graphs))

    (warning,) = doubts(model, "profile:x86")
    assert "operator 0: IF" in warning


def test_moving_data_needs_no_entry():
    assert doubts("Quant_Transpose_I8_000") == []


def test_extreme_scales_and_known_faults_are_warnings():
    model = compile_recipe(ROOT / "examples/faults/add_wraps/test.recipe").model
    assert any("the fault add-wrap" in text for text in doubts(model, "profile:x86-builtin"))
    model = compile_recipe(ROOT / "examples/faults/conv_multiplier_wrap/test.recipe").model
    assert any("extreme scales" in text for text in doubts(model, "profile:x86-builtin"))


def large_sum(code, value):
    """At the size of real inputs: 320 × 320 int16 values, or a row of 40,000 int8."""
    graph = GraphBuilder()
    if code == "L2_NORMALIZATION":
        x = graph.input("x", "int8", [1, 40_000], Quant.of(0.1, -128))
        graph.op(code, [x], [y := graph.tensor("y", "int8", [1, 40_000], Quant.of(1 / 128))])
    else:
        x = graph.input("x", "int16", [1, 320, 320, 1], Quant.of(0.1))
        y = graph.tensor("y", "int16", [1, 1, 1, 1], Quant.of(0.1))
        if code == "MEAN":
            graph.op(code, [x, graph.constant("axes", [1, 2])], [y], keep_dims=True)
        else:
            graph.op(code, [x], [y], filter_height=320, filter_width=320, padding="VALID")
    tensor = graph.tensors[x]
    return Case(graph.model([y]), {x: np.full((1, *tensor.shape), value, tensor.dtype.numpy)})


@pytest.mark.parametrize(
    ("code", "small", "large"),
    [("MEAN", 20_000, 30_000), ("AVERAGE_POOL_2D", 20_000, 30_000), ("L2_NORMALIZATION", 0, 127)],
)
def test_a_sum_that_overflows_is_refused_and_one_that_fits_is_predicted(code, small, large):
    fits, wraps = large_sum(code, small), large_sum(code, large)
    assert (tensors(fits, "profile:x86-builtin")["y"] == tensors(fits, "litert-builtin")["y"]).all()
    assert (tensors(wraps, "ref")["y"] != tensors(wraps, "litert-builtin")["y"]).any()
    (run,) = report(wraps, ["profile:x86-builtin"]).runs
    assert f"cannot predict operator 0 {code}" in run.message


@pytest.mark.parametrize("recipe", ["Quant_Conv2D_Dynamic_000", "Quant_Conv2D_U8_000"])
def test_what_micro_refuses_its_profile_refuses(recipe):
    (run,) = report(recipe, ["profile:micro"]).runs
    assert "operator 0 CONV_2D is refused by TFLite Micro" in run.message


def test_a_resized_input_is_classed_by_its_new_shape():
    model = layer("CONV_2D", rows=1).model
    (row,) = report(model, [STORED], shapes={"ifm": [64, 2, 1, 16]}).runs[0].produced
    assert "single" in row.rules
    assert "double_up" not in row.rules


def test_run_warns_once_on_standard_error(tmp_path):
    arguments = (
        "Quant_Add_I8_000",
        "--runtime",
        STORED,
        "--samples=3000",
        "-o",
        tmp_path / "y.npz",
    )
    assert workbench("run", *arguments).stderr.count("may be wrong") == 1


@pytest.mark.slow
@on_x86
@pytest.mark.parametrize("network", NETWORKS)
def test_the_pi4_profile_predicts_the_emulated_board_where_x86_litert_does_not(network):
    board = runtime(need_runtime("litert-builtin@qemu:pi4"))
    samples = 1 if "mobilenet" in network else 4
    workload = prepare(corpus(f"models/{network}.tflite"), Scenario(samples=samples))
    laptop = [runtime(name) for name in ("profile:pi4-builtin", "litert", "litert-builtin")]
    result = compare(workload, laptop, Gate(require="exact"), against=board)
    predicted, default, builtin = result.runs
    assert len(predicted.produced) >= 10
    assert {row.verdict for row in predicted.produced} == {"exact"}
    assert not any("may be wrong" in text for text in result.warnings)
    assert not default.passed
    # The autoencoder has only one-row layers, on which Arm rounds as x86's builtin kernels do.
    assert builtin.passed == ("ad01" in network)


@pytest.mark.slow
def test_diff_accepts_the_prediction_as_exact(tmp_path):
    board = need_runtime("litert-builtin@qemu:pi4")
    arguments = ("--runtime=profile:pi4-builtin", f"--against={board}", "--require=exact")
    workbench("diff", "Net_SpeechDepthwise_I8_000", *arguments, "--json", tmp_path / "r.json")
    (run,) = json.loads((tmp_path / "r.json").read_text())["runs"]
    assert run["machine"] == "aarch64"


@pytest.mark.slow
@on_x86
@pytest.mark.parametrize("name", ["x86", "micro", "pi4-builtin"])
def test_no_prediction_of_an_unseen_model_is_wrong_in_silence(name):
    real, profile = runtime(need_runtime(SHIPPED[name])), runtime(f"profile:{name}")
    workloads = [*recipe_workloads(), *fuzz_workloads(150)]
    results = {w.target.name: predict(w, profile, real)[0] for w in workloads}
    assert [model for model, result in results.items() if result == "wrong, silent"] == []
    assert list(results.values()).count("right") > len(results) / 3
