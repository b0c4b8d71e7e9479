import json
import math

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.errors import InputError
from flatbuf.model import Quant
from flatbuf.tflite.writer import write_model
from kernels_ref.results import Exact
from tests.support import judging
from tests.support.cli import workbench
from workbench.commands.explain.explanation import explain
from workbench.commands.explain.terminal import render
from workbench.inputs.library import SHIPPED
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target
from workbench.reports.json_format import to_json
from workbench.runtimes.reference import executor_for
from workbench.support.text import width

MAIN = "Quant_DepthwiseConv2D_I8_000"
RULES = ("double", "double_up", "single", "fp32", "fp64")


def layer(accumulator, scales):
    """One output, whose accumulator is the bias."""
    x, w, y = scales
    builder = GraphBuilder()
    inputs = [
        builder.input("x", "int8", (1, 1, 1, 1), Quant.of(x)),
        builder.constant("w", np.zeros((1, 1, 1, 1), np.int8), Quant.of(w)),
        builder.constant("b", [accumulator], Quant.of(x * w)),
    ]
    output = builder.tensor("y", "int8", (1, 1, 1, 1), Quant.of(y))
    builder.op("CONV_2D", inputs, [output], padding="VALID", version=3)
    return builder.model([output])


@pytest.mark.parametrize(
    ("accumulator", "scales", "ideal", "outputs"),
    [
        (5, (0.5, 0.5, 1), 1.25, (2, 2, 1, 1, 1)),
        (-7, (0.5, 0.5, 1), -1.75, (-2, -1, -2, -2, -2)),
        (10, (0.5, 0.5, 1), 2.5, (3, 3, 3, 2, 3)),
        (-10, (0.5, 0.5, 1), -2.5, (-3, -2, -2, -2, -3)),
        (7984, (0.05, 0.0010032, 0.034826793), 11.4991, (12, 12, 11, 11, 11)),
        (
            585,
            (0.05296124517917633, 0.024093778803944588, 0.11484327912330627),
            6.5000005,
            (7, 7, 7, 6, 7),
        ),
    ],
)
def test_rows_worked_by_hand(accumulator, scales, ideal, outputs):
    done = explain(Target.of(layer(accumulator, scales), "row"), "y", ["ref"], Scenario())
    assert done.accumulator == accumulator
    assert done.ideal == pytest.approx(ideal, abs=1e-4 if accumulator == 7984 else 1e-7)
    assert tuple(done.outputs[rule] for rule in RULES) == outputs
    if accumulator == 7984:
        assert (done.multiplier.m, done.multiplier.shift) == (1583594044, -9)


def test_each_litert_path_returns_its_rules_output(tmp_path):
    (tmp_path / "row.tflite").write_bytes(write_model(layer(10, (0.5, 0.5, 1))))
    done = workbench("explain", "row.tflite", "--operand", "y", "--json", "e.json", cwd=tmp_path)
    saved = json.loads((tmp_path / "e.json").read_text())
    assert {run["runtime"]: run["value"] for run in saved["runs"]} == {
        "litert-ref": 3,
        "litert-builtin": 3,
        "litert": 2,
    }
    assert (saved["accumulator"], saved["ideal"], saved["outputs"]["fp32"]) == (10, 2.5, 2)
    assert "2 under fp32" in done.stdout


def test_the_terms_add_up_to_the_accumulator_and_match_litert():
    done = explain(MAIN, "Identity", ["litert-ref"], Scenario(), sample=9, index=(0, 3, 5, 12))
    litert = judging.tensors(MAIN, samples=10)
    x = litert["x"][9, 0, 3:6, 5:8, 12].ravel().astype(int)
    assert done.feeds["input"] == x.tolist()
    assert done.accumulator == (x + 3) @ done.feeds["weights"] + done.feeds["bias"][0]
    assert done.outputs["double"] == done.runs[0].value == litert["Identity"][9, 0, 3, 5, 12]


def test_the_worst_element_is_the_one_that_no_rule_gives(tmp_path):
    arrays = {key: x.copy() for key, x in judging.tensors(MAIN, "litert", samples=3).items()}
    index = np.argwhere(np.abs(arrays["Identity"][2].astype(int)) < 50)[77].tolist()
    arrays["Identity"][2, *index] += 1
    np.savez(tmp_path / "dump.npz", **arrays)
    done = explain(MAIN, "Identity", [f"dump:{tmp_path / 'dump.npz'}"], Scenario())
    assert (done.sample, done.index, done.runs[0].verdict) == (2, index, "unexplained")
    assert "no rule" in "".join(render(done, verbose=False))


@pytest.mark.parametrize(
    "recipe", sorted(SHIPPED.glob("*/test.recipe")), ids=lambda p: p.parent.name
)
def test_every_shipped_operator_is_worked_out_to_what_the_kernels_give(recipe):
    work = judging.workload(recipe, samples=1)
    executor = executor_for(work.job)
    trace = executor.run(work.samples.read(0, 1), 1)
    for step in {step.op.code: step for step in executor.steps}.values():
        output = step.op.outputs[0]
        done = explain(work.target, f"#{output}", ["ref"], Scenario(samples=1))
        assert done.outputs["double"] == trace.values[output][0, *done.index]
        result = step.evaluate(trace.values, 1)[output].results[0]
        if not isinstance(result, Exact) and step.graph.tensors[output].is_quantized:
            assert done.steps["double"], step
            assert done.feeds, step
        assert max(map(width, render(done, verbose=False))) <= 100
        assert json.loads(to_json(done))["op"] == step.op.code


@pytest.mark.parametrize(
    ("operand", "options", "message"),
    [
        ("Identty", {}, 'Did you mean "Identity"'),
        ("x", {}, "no operator computes it"),
        ("Identity", {"index": (0, 26, 0, 0)}, r"outside the operand's shape \[1, 26, 26, 64\]"),
        ("Identity", {"index": (0, 0, 0, 0, 0)}, "none for the sample"),
        ("Identity", {"sample": 2}, "no sample 2"),
    ],
)
def test_bad_usage_says_what_is_possible(operand, options, message):
    with pytest.raises(InputError, match=message):
        explain(MAIN, operand, ["ref"], Scenario(samples=2), **options)


def test_a_scale_per_row_is_the_elements_own():
    graph = GraphBuilder()
    x = graph.input("x", "int8", (3, 2), Quant.of([0.25, 0.5, 2.0]))
    y = graph.tensor("y", "float32", (3, 2))
    graph.op("DEQUANTIZE", [x], [y])
    scenario = Scenario(inputs=np.full((3, 2), 10, np.int8))
    found = explain(Target.of(graph.model([y]), "m"), "y", ["litert-ref"], scenario, index=(2, 0))
    assert (found.quantization[0].scale, found.runs[0].value) == (2.0, 20.0)


def test_a_complex_input_is_spelled_out():
    graph = GraphBuilder()
    x, y = graph.input("x", "complex64", [1]), graph.tensor("y", "float32", [1])
    graph.op("COMPLEX_ABS", [x], [y])
    scenario = Scenario(inputs=np.array([3 + 4j], np.complex64))
    found = explain(Target.of(graph.model([y]), "m"), "y", ["litert-ref"], scenario)
    assert json.loads(to_json(found))["feeds"] == {"x": ["(3+4j)"]}
    assert found.runs[0].value == found.outputs["double"] == 5


@pytest.mark.parametrize("command", [["explain"], ["extract", "-o", "repro"]])
def test_a_runtimes_warning_is_passed_on(tmp_path, command):
    np.savez(tmp_path / "d.npz", stray=[1], **judging.tensors(MAIN, "ref", samples=1))
    options = MAIN, "--operand", "Identity", "--runtime", "dump:d.npz"
    assert "name no operand" in workbench(*command, *options, cwd=tmp_path).stderr


def test_a_learnt_rule_is_worked_out_beside_the_usual_ones():
    target = "Quant_DepthwiseConv2D_I8_000"
    output = judging.workload(target).job.graph
    found = explain(target, output.keys[output.outputs[0]], ["ref:single_floor"], Scenario())
    (run,) = found.runs
    assert found.outputs[run.rules[0]] == run.value == math.floor(found.ideal)
    assert found.outputs["double"] != run.value
