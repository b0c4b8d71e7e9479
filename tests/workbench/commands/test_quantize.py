"""`quantize` with the real quantizer. LiteRT runs what it writes."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.tflite.writer import write_model
from tests.support import judging
from tests.support.cli import workbench
from tests.support.float_models import F32, perceptron, samples
from tests.support.needs import ROOT, corpus
from tests.support.runtimes import need_runtime
from workbench.commands.diff import diff
from workbench.commands.quantize import quantize
from workbench.inputs.recipe_saving import save_recipe
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target, load_target
from workbench.linting.run import lint
from workbench.runtimes.environments.pythons import environment_python
from workbench.support.errors import InputError, RuntimeFailure

slow = pytest.mark.slow
FLOAT = Target.of(perceptron(), "perceptron")
GIVEN = Scenario(inputs={"x": samples()})
# The types of the first layer's input and weights, and the least SNR of ResNet-8's logits.
SCHEMES = {
    "int8": ("int8", "int8", 20),
    "int16x8": ("int16", "int8", 25),
    "weight-only-int8": ("float32", "float32", 25),
    "dynamic-int8": ("float32", "int8", 20),
    "int4": ("int8", "int4", 3),
}


@pytest.fixture
def quantizer():
    need_runtime("quantizer")


def schemes_of(result):
    return [each.scheme for each in result.report.operators]


def assert_passes_diff(target, **scenario):
    report = judging.report(target, **scenario)
    assert [run.message for run in report.failed_runs] == []
    assert [(run.runtime, row.op, row.verdict) for run, row in report.findings()] == []


@slow
@pytest.mark.parametrize("scheme", SCHEMES)
def test_resnet_in_each_scheme_passes_diff_and_follows_the_float_model_on_litert(quantizer, scheme):
    source = load_target(corpus("models/mlperf-tiny/pretrainedResnet.tflite"))
    coarse = np.random.default_rng(0).uniform(0, 255, (4, 1, 8, 8, 3))
    given = {"input_1": coarse.repeat(4, 2).repeat(4, 3).astype(np.float32)}
    result = quantize(source, scheme, Scenario(inputs=given))

    (graph,), (float_graph,) = result.target.model.graphs, source.model.graphs
    first = next(op for op in graph.ops if op.code == "CONV_2D")
    assert tuple(graph.tensors[i].dtype for i in first.inputs[:2]) == SCHEMES[scheme][:2]
    assert result.report.warnings == []
    assert [f.rule for f in lint(result.target).findings if f.rule == "op-version"] == []
    assert_passes_diff(result.target, samples=2)

    logits = graph.tensors[graph.ops[-1].inputs[0]]
    x = given["input_1"]
    clean = judging.tensors(source, inputs={float_graph.inputs[0]: x})[logits.name]
    if (tensor := graph.tensors[graph.inputs[0]]).is_quantized:
        x = np.rint(x / tensor.quant.scale + tensor.quant.zero_point).astype(tensor.dtype.numpy)
    noisy = judging.tensors(result.target.model, inputs={graph.inputs[0]: x})[logits.name]
    if logits.is_quantized:
        noisy = (noisy - logits.quant.zero_point) * logits.quant.scale
    assert 10 * np.log10(np.sum(clean**2) / np.sum((noisy - clean) ** 2)) > SCHEMES[scheme][2]


@slow
def test_overrides_by_type_index_and_operand_and_the_later_one_wins(quantizer):
    overrides = ["SOFTMAX=float", "1-2=float", "h2=int16x8", "w0=int8"]
    result = quantize(FLOAT, "int4", GIVEN, overrides=overrides)

    assert schemes_of(result) == ["int8", "float", "int16x8", "int4", "float"]
    assert result.report.warnings == []
    assert_passes_diff(result.target)
    assert diff(result.target, "ref", GIVEN, float_model=FLOAT).accuracy.unpaired == []


@slow
def test_a_float_input_and_another_batch_size(quantizer):
    scenario = Scenario(inputs={"x": samples().reshape(-1, 4, 32)}, shapes={"x": (4, 32)})
    result = quantize(FLOAT, "int8", scenario, overrides=["x=float"])
    accuracy = diff(result.target, "ref", scenario, float_model=FLOAT).accuracy

    assert (accuracy.operands[1].op, accuracy.operands[1].float_key) == ("QUANTIZE", "x")
    assert accuracy.unpaired == []
    assert accuracy.outputs[0].accumulated.snr_db > 25


@slow
def test_ranges_are_the_extremes_over_all_samples_and_repeated_names_survive(quantizer):
    (graph,) = FLOAT.model.graphs
    tensors = tuple(t if t.name == "x" else replace(t, name="same") for t in graph.tensors)
    source = Target.of(replace(FLOAT.model, graphs=(replace(graph, tensors=tensors),)), "same")
    x = samples()
    x[40, 0, :2] = -10, 15.5
    (graph,) = quantize(source, "int8", Scenario(inputs={"x": x})).target.model.graphs

    assert graph.tensors[graph.inputs[0]].quant.scale == pytest.approx(0.1)
    assert {tensor.name for tensor in graph.tensors} == {"x", "same"}


def one_operator(code, **options):
    graph = GraphBuilder()
    x, y = graph.input("x", F32, (1, 32)), graph.tensor("y", F32, (1, 32))
    graph.op(code, [x], [y], **options)
    return Target.of(graph.model([y]), code.lower())


@slow
def test_what_the_quantizer_left_alone_is_said(quantizer):
    warnings = quantize(one_operator("COS"), "int8", GIVEN).report.warnings

    assert "left 1 COS operator (0) unquantized" in warnings[0]
    assert "Nothing was quantized" in warnings[1]


@slow
@pytest.mark.parametrize("scheme", ["int8", "dynamic-int8"])
def test_batch_matmul_with_constants_is_quantized_as_litert_can_run_it(quantizer, scheme):
    result = quantize(corpus("models/ai-edge-quantizer/bmm_constant_input.tflite"), scheme)

    assert scheme in schemes_of(result)
    assert_passes_diff(result.target)


@slow
def test_every_signature_is_calibrated(quantizer):
    result = quantize(corpus("models/ai-edge-quantizer/two_signatures.tflite"), "int8")

    assert schemes_of(result) == ["int8", "int8"]
    for signature in result.source.model.signatures:
        assert_passes_diff(result.target, signature=signature.key)


@slow
def test_a_failure_quotes_the_tool_and_a_slow_tool_is_stopped(quantizer):
    with pytest.raises(RuntimeFailure, match=r"(?s)failed on custom.*unresolved custom op: Mine"):
        (graph,) = (model := one_operator("COS").model).graphs
        ops = (replace(graph.ops[0], code="CUSTOM", custom_code="Mine", options_type=None),)
        quantize(Target.of(replace(model, graphs=(replace(graph, ops=ops),)), "custom"), "int8")
    with pytest.raises(RuntimeFailure, match="did not answer within"):
        quantize(FLOAT, "int8", timeout=0.01)


@slow
def test_the_command_writes_a_recipe_of_the_same_model_and_warns_of_random_data(
    quantizer, tmp_path
):
    (tmp_path / "f.tflite").write_bytes(FLOAT.content)
    done = workbench("quantize", "f.tflite", "--scheme", "int8", "-o", "q.recipe", cwd=tmp_path)

    assert "calibrated on random data" in done.stderr
    assert "4 FULLY_CONNECTED, 1 SOFTMAX" in done.stdout
    assert load_target(tmp_path / "q.recipe").content == quantize(FLOAT, "int8").target.content
    workbench(*done.stdout.splitlines()[-1].split()[1:], "--runtime=ref", cwd=tmp_path)


@pytest.mark.parametrize(
    ("scheme", "override", "message"),
    [
        ("int16", "0=float", 'no scheme "int16"'),
        ("int8", "float", "give WHAT=SCHEME"),
        ("int8", "5=float", "operators are 0 to 4"),
        ("int8", "SOFTMAXX=float", "SOFTMAX"),
        ("int8", "0=int7", '--override "0=int7": There is no scheme'),
    ],
)
def test_a_bad_choice_is_refused_before_any_tool_runs(scheme, override, message):
    with pytest.raises(InputError, match=message):
        quantize(FLOAT, scheme, overrides=[override])


def test_a_quantized_model_is_refused():
    with pytest.raises(InputError, match="Start from the float32 model"):
        quantize("Quant_Conv2D_I8_000", "int8")


def test_samples_without_a_range_are_refused(quantizer):
    with pytest.raises(InputError, match="NaN or infinity"):
        quantize(FLOAT, "int8", Scenario(inputs={"x": np.full((1, 32), np.inf, np.float32)}))


@pytest.mark.parametrize(
    ("file", "scheme", "setup"),
    [("f.tflite", "int8", "quantizer"), ("f.keras", "float", "tensorflow")],
)
def test_a_missing_environment_exits_3_with_the_command(tmp_path, file, scheme, setup):
    (tmp_path / file).write_bytes(write_model(perceptron()))
    empty = {"WORKBENCH_CACHE": str(tmp_path / "cache")}
    arguments = ("quantize", file, "--scheme", scheme, "-o", "q.tflite")
    done = workbench(*arguments, cwd=tmp_path, env=empty, expect=3)

    assert f"workbench setup {setup}" in done.stderr
    assert not (tmp_path / "q.tflite").exists()


def test_the_float_model_is_never_overwritten(tmp_path):
    (tmp_path / "f.tflite").write_bytes(FLOAT.content)
    done = workbench("quantize", "f.tflite", "--scheme=float", "-of.tflite", cwd=tmp_path, expect=2)

    assert "file being read" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ("quantize", "f.tflite", "--input=x.npy", "-ox.npy"),
        ("quantize", "net", "--scheme=float", "-onet/test.recipe"),
        ("diff", "net", "--float=f.tflite", "--runtime=ref", "--json=f.tflite"),
    ],
)
def test_no_other_source_is_overwritten(tmp_path, arguments):
    (tmp_path / "f.tflite").write_bytes(FLOAT.content)
    np.save(tmp_path / "x.npy", samples())
    save_recipe(FLOAT.model, tmp_path / "net/test.recipe", comment="", source="f.tflite")

    assert "file being read" in workbench(*arguments, cwd=tmp_path, expect=2).stderr


def test_an_unknown_signature_is_refused_even_without_calibration():
    with pytest.raises(InputError, match='no signature is named "nope"'):
        quantize(FLOAT, "dynamic-int8", Scenario(signature="nope"))


@slow
def test_a_fault_of_litert_in_the_result_is_warned_of_and_an_override_avoids_it(quantizer):
    model = corpus("models/ai-edge-quantizer/toy_model_with_kv_cache_multi_signature.tflite")
    plain, avoiding = (quantize(model, "int8", overrides=o) for o in ([], ["DIV=float"]))

    assert any("div-shift" in text for text in plain.report.warnings)
    assert not any("div-shift" in text for text in avoiding.report.warnings)
    assert_passes_diff(avoiding.target, samples=1)


@slow
def test_a_keras_network_with_attention_through_the_real_tensorflow(quantizer, tmp_path):
    """One test, since TensorFlow is slow to start and workers cannot share what it writes."""
    python = environment_python(need_runtime("tensorflow"))
    script = ROOT / "tests/support/keras_models.py"
    subprocess.run([python, "-I", script, tmp_path], check=True, capture_output=True, timeout=300)
    frames, expected = np.load(tmp_path / "frames.npy"), np.load(tmp_path / "expected.npy")
    given = Scenario(inputs=tmp_path / "frames.npy")

    first = quantize(tmp_path / "attention.keras", "int8", given)
    (graph,) = first.source.model.graphs
    computed = judging.tensors(first.source.model, inputs={graph.inputs[0]: frames})
    assert "BATCH_MATMUL" in {op.code for op in graph.ops}
    assert computed[graph.keys[graph.outputs[0]]][:, 0] == pytest.approx(expected, abs=1e-5)

    others = (quantize(first.source, scheme, given) for scheme in list(SCHEMES)[1:])
    results = [first, *others, quantize(tmp_path / "saved", "int8", given)]
    assert [text for result in results for text in result.report.problems] == []
    for target in [*(r.target for r in results), load_target(tmp_path / "by_tensorflow.tflite")]:
        assert_passes_diff(target)
        accuracy = diff(target, "ref", given, float_model=first.source).accuracy
        assert accuracy.unpaired == []
        assert accuracy.outputs[0].accumulated.snr_db > 12

    with pytest.raises(InputError, match="arbitrary code execution"):
        quantize(tmp_path / "lambda.keras", "float")
