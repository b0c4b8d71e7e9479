"""The advised command is run as a user would, and its model is measured apart from the advice."""

import shlex

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.tflite.writer import write_model
from tests.support.cli import workbench
from tests.support.float_models import F32, in_int8, perceptron, samples
from tests.support.needs import corpus
from tests.support.runtimes import need_runtime
from workbench.accuracy.reals import to_real
from workbench.commands.diff import diff
from workbench.commands.quantize import quantize
from workbench.commands.run import run
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target, load_target
from workbench.reports import terminal

X = samples()
GIVEN = Scenario(inputs="x.npy")


def masked(*, by_product=False):
    graph = GraphBuilder()
    x, hidden = graph.input("x", F32, (1, 32)), np.float32(np.arange(32) % 3 == 0)[None]
    sums, y = (graph.tensor(name, F32, (1, 32)) for name in ("sums", "y"))
    if by_product:  # As BERT does it.
        mask = graph.tensor("mask", F32, (1, 32))
        graph.op("MUL", [graph.constant("hidden", hidden), graph.constant("fill", [-1e4])], [mask])
    else:
        mask = graph.constant("fill", hidden * np.float32(-1e9))
    graph.op("ADD", [x, mask], [sums])
    graph.op("SOFTMAX", [sums], [y])
    return graph.model([y])


def detector():
    graph = GraphBuilder()
    x, boxes, scores = (
        graph.input("x", F32, (1, 32)),
        *(graph.tensor(n, F32, (1, 32)) for n in "bs"),
    )
    joined, y = graph.tensor("joined", F32, (2, 32)), graph.tensor("y", F32, (32, 2))
    graph.op("MUL", [x, graph.constant("pixels", [320.0])], [boxes])
    graph.op("LOGISTIC", [x], [scores])
    graph.op("CONCATENATION", [boxes, scores], [joined], axis=0)
    graph.op("TRANSPOSE", [joined, graph.constant("order", [1, 0])], [y])
    return graph.model([y])


@pytest.fixture
def advised(tmp_path, monkeypatch):
    need_runtime("quantizer")
    monkeypatch.chdir(tmp_path)

    def report(model, x=X, calibration=None, scheme="int8", **options):
        (tmp_path / "f.tflite").write_bytes(write_model(model))
        np.save("x.npy", x)
        given = Scenario(inputs=x if calibration is None else calibration)
        (tmp_path / "q.tflite").write_bytes(quantize("f.tflite", scheme, given).content)
        return diff("q.tflite", "ref", GIVEN, float_model="f.tflite", **options).accuracy

    return report


def snr(path, part=...):
    graph = load_target(path).model.graphs[0]
    ours, theirs = (next(iter(run(file, "litert", GIVEN).values())) for file in (path, "f.tflite"))
    error = to_real(graph.tensors[graph.outputs[0]], ours) - theirs
    return 10 * np.log10(np.square(theirs[part]).sum() / np.square(error[part]).sum())


def follow(remedy):
    workbench(*shlex.split(remedy.command)[1:])
    assert len(load_target("q.better.tflite").content) == remedy.trial.bytes


@pytest.mark.slow
@pytest.mark.parametrize("by_product", [False, True])
def test_a_huge_mask_is_named_and_the_command_mends_it(advised, by_product):
    found = advised(masked(by_product=by_product))
    (finding,), (remedy, *_) = found.findings, found.advice.remedies
    follow(remedy)

    assert (finding.kind, '"fill"' in finding.message) == ("huge_constant", True)
    assert snr("q.tflite") < 10 < 25 < snr("q.better.tflite")
    assert remedy.trial.snr_db == pytest.approx(snr("q.better.tflite"), abs=1e-3)
    again = diff("q.better.tflite", "ref", GIVEN, float_model="f.tflite", try_advice=False).accuracy
    assert again.findings == []
    assert all("--range=fill=" in each.command for each in again.advice.remedies)


@pytest.mark.slow
def test_a_mask_in_every_layer_is_mended_by_one_command(advised):
    graph = GraphBuilder()
    y = x = graph.input("x", F32, (1, 32))
    for layer in range(8):
        fill = graph.constant(f"fill{layer}", np.float32([np.arange(32) % 8 == layer]) * -1e9)
        sums, weights, total = (graph.tensor(f"{name}{layer}", F32, (1, 32)) for name in "swt")
        graph.op("ADD", [x, fill], [sums])
        graph.op("SOFTMAX", [sums], [weights])
        graph.op("ADD", [y if layer else weights, weights], [total])
        y = total
    remedy = advised(graph.model([y])).advice.remedies[0]

    assert remedy.command.count("--range=") == 8
    assert remedy.trial.snr_db > 25 > 10 > snr("q.tflite")


@pytest.mark.slow
def test_scores_lost_among_boxes_are_named_and_the_command_mends_them(advised):
    found = advised(detector())
    follow(found.advice.remedies[0])

    assert [(each.op, each.kind) for each in found.findings] == [("CONCATENATION", "shared_scale")]
    assert found.outputs[0].accumulated.snr_db > 35 > 3 > found.outputs[0].faint_heads["s"].snr_db
    assert snr("q.tflite", np.s_[..., 1]) < 3 < 35 < snr("q.better.tflite", np.s_[..., 1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "calibration"),
    [(perceptron(outlier=60), X), (perceptron(), X * 255)],
    ids=["outlier", "range"],
)
def test_each_remedy_gains_on_the_one_before(advised, model, calibration):
    advice = advised(model, calibration=calibration).advice
    follow(advice.remedies[-1])

    figures = [advice.present.snr_db, *(remedy.trial.snr_db for remedy in advice.remedies)]
    assert (np.diff(figures) >= 1).all()
    assert figures[-1] == pytest.approx(snr("q.better.tflite"), abs=1e-3)
    assert figures[-1] > snr("q.tflite") + 6


@pytest.mark.slow
def test_no_scheme_is_named_that_the_device_lacks(advised):
    anywhere, on_old = (
        advised(perceptron(outlier=60), devices=devices).advice.remedies
        for devices in ((), ["tflite:2.14"])
    )

    assert any("--override=1-2=int16x8" in remedy.command for remedy in anywhere)
    assert on_old
    for remedy in on_old:
        follow(remedy)
        workbench("lint", "q.better.tflite", "--for=tflite:2.14")


@pytest.mark.slow
def test_int4_weights_get_better_rounding_first_which_is_not_taken_for_a_fault(advised):
    clips = (np.load(corpus("labelled/kws_clips.npy"))[:48] - np.float32(83)) * np.float32(
        0.5847029
    )
    found = advised(load_target(corpus("labelled/kws_float.tflite")).model, clips, scheme="int4")
    first = found.advice.remedies[0]
    follow(first)
    better = diff("q.better.tflite", "ref", GIVEN, float_model="f.tflite", try_advice=False)

    assert "--scheme=int4 --method=best --input" in first.command
    assert first.trial.snr_db > found.advice.present.snr_db + 5
    assert found.findings == better.accuracy.findings == []


@pytest.mark.slow
def test_advice_on_stored_integers_can_be_pasted(advised):
    advised(perceptron(outlier=60), try_advice=False)
    quant = load_target("q.tflite").model.graphs[0].tensors[0].quant
    stored = np.rint(X / quant.scale + quant.zero_point).clip(-128, 127)
    np.save("stored.npy", stored.astype(np.int8))
    np.save("x.npy", np.float32(stored - quant.zero_point) * quant.scale)
    found = diff("q.tflite", "ref", Scenario(inputs="stored.npy"), float_model="f.tflite").accuracy
    follow(remedy := found.advice.remedies[-1])

    assert "--input=stored.npy --samples-for=q.tflite" in remedy.command
    assert remedy.trial.snr_db == pytest.approx(snr("q.better.tflite"), abs=1e-3)
    assert snr("q.better.tflite") > snr("q.tflite") + 6


def test_random_samples_give_no_command_for_a_model_that_was_calibrated_on_others():
    floating = perceptron(outlier=60)
    targets = Target.of(in_int8(floating, X + 20), "q"), Target.of(floating, "f")
    advice = diff(targets[0], "ref", float_model=targets[1]).accuracy.advice

    assert advice.remedies == []
    assert "--input" in advice.note


def untried(**options):
    floating = perceptron(outlier=60)
    targets = Target.of(in_int8(floating, X), "q"), Target.of(floating, "f.tflite")
    return diff(targets[0], "ref", Scenario(inputs=X), float_model=targets[1], **options)


def test_without_the_quantizer_the_advice_is_said_to_be_untried(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    found = untried()

    advice = found.accuracy.advice
    assert "untried" in advice.note
    assert "workbench setup quantizer" in advice.note
    assert all(remedy.trial is None for remedy in advice.remedies)
    assert "quantize f.tflite --scheme=int8 --override=1-2=int16x8" in terminal.render(found)


def test_untried_advice_for_a_device_names_no_mix_of_schemes():
    advice = untried(try_advice=False, devices=["tflite:2.14"]).accuracy.advice

    assert not any("--override" in remedy.command for remedy in advice.remedies)
