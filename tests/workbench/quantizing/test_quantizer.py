"""What the quantizer's result is made into. The runtimes say whether it works."""

import subprocess
import sys
import venv
from dataclasses import replace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType
from flatbuf.tflite.reader import read_model
from flatbuf.versions import stated_runtime
from tests.support import judging
from tests.support.float_models import (
    F32,
    dequantized,
    keyword_spotter,
    perceptron,
    real_outputs,
    samples,
    snr,
)
from tests.support.needs import corpus, need
from tests.support.runtimes import need_runtime
from tests.support.shipped import shipped
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target, load_target
from workbench.quantizing.quantizer import Quantizer
from workbench.runtimes.environments.pythons import environment_python

pytestmark = pytest.mark.slow


def opened(model, x=None, **options):
    need_runtime("quantizer")
    source = model if isinstance(model, Target) else Target.of(model, "float")
    return Quantizer(source, Scenario(inputs=() if x is None else x), **options)


def assert_passes(built, runtimes=("litert", "litert-builtin"), **scenario):
    report = judging.report(built.target, runtimes, samples=2, **scenario)
    assert built.problems == []
    assert [run.message for run in report.failed_runs] == []
    assert [(run.runtime, row.op, row.verdict) for run, row in report.findings()] == []


@pytest.fixture(scope="module")
def spotter():
    path, clips, _ = keyword_spotter()
    with opened(load_target(path), clips[:100]) as quantizer:
        yield quantizer, clips[100:], real_outputs(quantizer.source.model, clips[100:])


def test_a_large_model_keeps_its_constants_inside_and_is_right_on_micro():
    with opened(load_target(corpus("models/mlperf-tiny/ad01_fp32.tflite"))) as quantizer:
        built = quantizer.build(quantizer.plan("int8"))

    assert len(built.target.content) > 256 << 10
    assert not read_model(built.target.content, "result").external_data
    assert_passes(built, [need_runtime("micro")])


def test_a_channel_that_is_all_bias_keeps_it_and_the_others_keep_their_scales():
    (graph,) = (model := perceptron()).graphs
    data = {tensor.name: tensor.data for tensor in graph.tensors}
    data["w1"][3] *= 1e-9
    data["w1"][4] *= 1e-4  # Its bias passes 32 bits only beside 16-bit inputs.
    data["b1"][3:5] = 3
    x = samples()
    with opened(model, x) as quantizer, opened(model, x, devices=["tflite:2.9"]) as old:
        plans = [
            quantizer.plan(s, method=m) for s in ("int8", "int16x8") for m in ("minmax", "best")
        ]
        results = [*map(quantizer.build, plans), old.build(plans[0])]

    for built in results:
        tensors = {tensor.name: tensor for tensor in built.target.model.graphs[0].tensors}
        bias = tensors["b1"].data * tensors["b1"].quant.scale
        assert bias[3:5] == pytest.approx(3, abs=1e-3)
        assert snr(real_outputs(model, x), real_outputs(built.target.model, x)) > 20
        quant, computed = tensors["h1"].quant, judging.tensors(built.target, samples=2)["h1"]
        assert (computed[..., 3:5] - quant.zero_point) * quant.scale == pytest.approx(3, abs=0.05)
        assert_passes(built)
    scales = next(
        t for t in results[0].target.model.graphs[0].tensors if t.name == "w1"
    ).quant.scale
    assert np.flatnonzero(scales != np.abs(data["w1"]).max(1) / 127).tolist() == [3]
    assert "Widened 1 weight scale," in results[0].notes[0]


@pytest.mark.parametrize(
    ("scheme", "runtime"), [("int8", "2.10.0"), ("int16x8", "2.10.0"), ("int4", "2.19.0")]
)
def test_the_model_states_the_runtime_that_it_needs(spotter, scheme, runtime):
    built = spotter[0].build(spotter[0].plan(scheme))

    assert stated_runtime(built.target.model) == runtime
    assert min(op.version for op in built.target.model.graphs[0].ops if op.code == "CONV_2D") >= 3


@pytest.mark.parametrize("scheme", ["int4", "dynamic-int4", "blockwise-int4", "weight-only-int4"])
def test_the_best_method_wins_agreement_back_at_the_same_size(spotter, scheme):
    quantizer, clips, clean = spotter
    plain, best = (quantizer.build(quantizer.plan(scheme, method=m)) for m in ("minmax", "best"))
    before, after = (
        np.mean(real_outputs(built.target.model, clips).argmax(-1) == clean.argmax(-1))
        for built in (plain, best)
    )

    assert scheme in {each.got.name for each in best.operators}
    assert len(best.target.content) == len(plain.target.content)
    assert before < 0.93 < 0.97 < after
    assert_passes(best)


def test_float16_is_written_and_is_read_with_its_own_numbering(spotter):
    quantizer, clips, clean = spotter
    halved = quantizer.build(quantizer.plan("float16")).target
    ops = halved.model.graphs[0].ops
    softmax = next(at for at, op in enumerate(ops) if op.code == "SOFTMAX")
    with opened(halved, clips[:50]) as again:
        built = again.build(again.plan("int8", [f"{softmax}=float"], method="best"))

    assert len(halved.content) < 0.6 * len(quantizer.source.content)
    assert snr(clean, real_outputs(halved.model, clips)) > 55
    assert [(x.op_index, x.op) for x in built.operators if x.got.name != "int8"] == [
        (softmax, "SOFTMAX")
    ]
    assert DType.FLOAT16 not in {tensor.dtype for tensor in built.target.model.graphs[0].tensors}
    assert snr(clean, real_outputs(built.target.model, clips)) > 25


def test_layers_that_share_constants_stay_right():
    (graph,) = (model := perceptron()).graphs
    first, second, third, *rest = graph.ops
    second = replace(second, inputs=(*second.inputs[:2], first.inputs[2]))
    third = replace(third, inputs=(third.inputs[0], first.inputs[1], first.inputs[2]))
    model, x = (
        replace(model, graphs=(replace(graph, ops=(first, second, third, *rest)),)),
        samples(),
    )
    with opened(model, x) as quantizer:
        results = [
            quantizer.build(quantizer.plan(s, method="best")) for s in ("int8", "dynamic-int8")
        ]

    for built in results:
        assert "The weights of 2 layers were rounded as by minmax" in built.notes[0]
        assert snr(real_outputs(model, x), real_outputs(built.target.model, x)) > 22
        assert_passes(built)


def test_a_block_of_zeros_gets_a_scale_that_xnnpack_takes():
    (graph,) = (model := perceptron()).graphs
    next(tensor for tensor in graph.tensors if tensor.name == "w1").data[3:6] = 0
    with opened(model, samples()) as quantizer:
        for method in ("minmax", "best"):
            assert_passes(quantizer.build(quantizer.plan("blockwise-int4", method=method)))


@pytest.mark.parametrize(
    ("name", "scheme"),
    [("partly_quantized_mnist", "float16"), ("toy_model_with_kv_cache_multi_signature", "int16x8")],
)
def test_what_litert_would_refuse_is_avoided_and_would_not_pass(name, scheme, monkeypatch):
    with opened(load_target(corpus(f"models/ai-edge-quantizer/{name}.tflite"))) as quantizer:
        built = quantizer.build(quantizer.plan(scheme))
        assert judging.report(built.target, ["litert"], samples=1).failed_runs == []
        monkeypatch.setattr("workbench.quantizing.rules._suits", lambda *_: True)
        problems = quantizer.build(quantizer.plan(scheme)).problems

    assert any("litert refused the model" in problem for problem in problems)


def test_a_model_with_an_if_and_an_empty_constant_is_quantized_around_its_branches():
    with opened(load_target(shipped("openwakeword/hey_jarvis_v0.1"))) as quantizer:
        built = quantizer.build(quantizer.plan("int8"))
    layers = [(x.subgraph, x.got.name) for x in built.operators if x.op == "FULLY_CONNECTED"]
    x = np.random.default_rng(0).standard_normal((8, 1, 16, 96), np.float32)

    assert layers == [(0, "int8")] * 3 + [(2, "float")] * 3
    assert built.problems == []
    assert real_outputs(built.target.model, x) == pytest.approx(
        real_outputs(quantizer.source.model, x), abs=0.01
    )


def test_a_streaming_model_is_calibrated_on_a_sequence_and_keeps_its_state_in_int8():
    model = dequantized(load_target(shipped("pymicro-wakeword/okay_nabu")).model)
    (graph, *others) = model.graphs
    logits = next(op.inputs for op in graph.ops if op.code == "LOGISTIC")
    ops = tuple(op for op in graph.ops if op.code != "LOGISTIC")
    model = replace(model, graphs=(replace(graph, ops=ops, outputs=logits), *others))
    x = np.random.default_rng(0).uniform(0, 20, (120, 1, 3, 40)).astype(np.float32)
    with opened(model, x) as quantizer:
        built = quantizer.build(quantizer.plan("int8"))
    result, clean = built.target.model, real_outputs(model, x, sequence=True)
    reads = [op for op in result.graphs[0].ops if op.code == "READ_VARIABLE"]

    assert [result.graphs[0].tensors[op.outputs[0]].dtype for op in reads] == ["int8"] * 6
    assert "one sequence" in quantizer.calibration.notes[0]
    assert built.problems == []
    assert snr(clean, real_outputs(model, x)) < 15  # The state matters.
    for runtime in ("litert", need_runtime("micro")):
        assert snr(clean, real_outputs(result, x, runtime, sequence=True)) > 25


def test_a_range_clips_a_constant_or_is_an_operands_own():
    graph, shape = GraphBuilder(), (16, 16)
    x, masked, y = graph.input("x", F32, shape), *(graph.tensor(n, F32, shape) for n in "my")
    mask = graph.constant("mask", np.where(np.tri(16), 0, -1e9).astype(np.float32))
    graph.op("ADD", [x, mask], [masked])
    graph.op("SOFTMAX", [masked], [y])
    model, x = graph.model([y]), samples(64).reshape(-1, *shape)
    with opened(model, x) as quantizer:
        plain, cured = (
            quantizer.build(quantizer.plan("int8", ranges=ranges))
            for ranges in ([], ["mask=-20..0", "x=-5.1..5.1", "y=0..2"])
        )
    clean = real_outputs(model, x)

    assert snr(clean, real_outputs(plain.target.model, x)) < 10
    assert snr(clean, real_outputs(cured.target.model, x)) > 25
    assert cured.target.model.graphs[0].tensors[0].quant.scale == pytest.approx(0.04)
    assert [text.partition(":")[0] for text in cured.warnings] == ['"y" did not get the range 0..2']


@pytest.mark.parametrize(
    ("device", "runtime"), [("tflite:2.9", "tflite-runtime:2.9"), ("micro", "micro")]
)
def test_a_model_for_a_device_is_right_there_where_the_usual_one_is_not(spotter, device, runtime):
    usual, clips, clean = spotter
    need_runtime(runtime)
    with opened(usual.source, clips[:100], devices=[device]) as quantizer:
        results = [quantizer.build(quantizer.plan(s, method="best")) for s in ("int8", "int4")]
        refused = quantizer.build(
            quantizer.plan("dynamic-int8" if device == "micro" else "int8", ["1=int16x8"])
        )

    for built in results:
        decided = real_outputs(built.target.model, clips, runtime).argmax(-1)
        assert built.problems == []
        assert np.mean(decided == clean.argmax(-1)) > 0.96
    assert ("int4" in {each.got.name for each in results[1].operators}) == (device == "micro")
    assert refused.is_refused
    for built in (refused, usual.build(usual.plan("int4"))):
        assert judging.report(built.target, [runtime], samples=1).failed_runs


def test_an_environment_with_the_former_package_gives_the_same_bytes(
    spotter, tmp_path, monkeypatch
):
    folder, plan = tmp_path / "quantizer", spotter[0].plan("int8")
    expected = spotter[0].build(plan).target.content
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for package in environment_python("quantizer").parents[1].glob("lib/*/site-packages/*"):
        if "quantizer" not in package.name:
            (packages / package.name).symlink_to(package)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", packages]
    done = subprocess.run([*pip, "ai-edge-quantizer==0.10.0"], capture_output=True)
    need(done.returncode == 0, "ai-edge-quantizer, from a package index")
    (folder / "receipt.json").write_text('{"schema": 1, "contents": ["ai-edge-quantizer"]}')
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))

    with opened(spotter[0].source, keyword_spotter()[1][:100]) as quantizer:
        assert quantizer.build(plan).target.content == expected
