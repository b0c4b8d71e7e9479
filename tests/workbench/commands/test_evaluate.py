"""The oracle is NumPy on the scores that LiteRT gives."""

import json

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image

from flatbuf.builder import GraphBuilder
from tests.support.cli import workbench
from tests.support.edits import with_graph
from tests.support.float_models import in_int8, perceptron, samples, snr
from tests.support.needs import corpus
from workbench.commands.compare.comparing import compare
from workbench.commands.evaluate import evaluate
from workbench.commands.run import run
from workbench.inputs.scenario import LITERT_PATHS, Scenario
from workbench.inputs.targets import Target
from workbench.reports.evaluation_text import render
from workbench.support.errors import InputError
from workbench.synthetic.case import draw_case

X = samples(150)
GIVEN = Scenario(inputs=X)
FLOAT = Target.of(perceptron(), "float")
COARSE = Target.of(in_int8(FLOAT.model, X, narrowed={"h2": 0.2}), "coarse")


@pytest.fixture(scope="module")
def scores():
    return [next(iter(run(model, "litert-ref", GIVEN).values()))[:, 0] for model in (COARSE, FLOAT)]


def test_the_figures_are_numpys(scores):
    labels = np.random.default_rng(0).integers(0, 8, len(X))
    found = evaluate(COARSE, "litert-ref", GIVEN, labels=labels, float_model=FLOAT)

    order = np.argsort(-scores[0].astype(int), kind="stable")
    (figures,) = found.runs
    assert figures.top1 == np.mean(order[:, 0] == labels)
    assert figures.top5 == np.mean((order[:, :5] == labels[:, None]).any(1))
    assert figures.top1_by_class[3] == np.mean(order[labels == 3, 0] == 3)
    assert 0.2 < figures.agreement == np.mean(order[:, 0] == scores[1].argmax(1)) < 0.95
    assert found.float_run.top1 == np.mean(scores[1].argmax(1) == labels)
    error = (scores[0] + 128.0) / 256 - scores[1]
    snr = 10 * np.log10(np.square(scores[1]).sum() / np.square(error).sum())
    assert figures.outputs[0].noise.snr_db == pytest.approx(snr, abs=1e-3)


def test_a_gate_passes_at_the_figure_and_fails_just_above(scores):
    labels = scores[1].argmax(1)
    top1 = 100 * np.mean(scores[0].argmax(1) == labels)
    at, above = (
        evaluate(COARSE, "litert-ref", GIVEN, labels=labels, min_top1=top1 + x)
        for x in (-1e-6, 0.01)
    )

    assert (at.exit_code, above.exit_code) == (0, 1)
    assert render(above)[-1].startswith("FAIL  Top-1 on litert-ref is")


def test_a_dump_that_decides_otherwise_is_listed_with_its_samples(scores, tmp_path):
    device = scores[0].copy()
    device[[3, 77]] = np.roll(device[[3, 77]], 1, 1)
    np.savez(tmp_path / "d.npz", **{COARSE.model.graphs[0].keys[-1]: device[:, None]})
    runtimes = ["litert-ref", f"dump:{tmp_path}/d.npz"]
    found = evaluate(COARSE, runtimes, GIVEN, labels=scores[0].argmax(1))

    assert [each.sample for each in found.disagreements] == [3, 77]
    assert [each.top1 for each in found.runs] == [1, 148 / 150]


def test_a_missing_runtime_fails_alone_and_is_never_a_pass(tmp_path):
    found = evaluate(COARSE, [f"litert@venv:{tmp_path}", "ref"], GIVEN, float_model=FLOAT)

    assert found.exit_code == 3
    assert (bool(found.runs[0].error), found.runs[0].agreement) == (True, None)
    assert found.runs[1].agreement > 0


def test_a_default_path_that_refuses_is_left_out_and_one_that_was_named_is_not():
    model = Target.of(draw_case("fully_connected_blockwise", 0, 0).model, "blockwise")
    found = evaluate(model, float_model=model)

    assert (found.exit_code, [run.runtime for run in found.runs]) == (0, [*LITERT_PATHS[:2]])
    assert any(warning.startswith("litert-ref is left out") for warning in found.warnings)
    assert "\n" not in "".join(found.warnings)
    assert evaluate(model, list(LITERT_PATHS), float_model=model).exit_code == 3


def test_varied_samples_are_the_ones_that_run_draws():
    varied = Scenario(draw="varied")
    other = Target.of(perceptron(seed=1), "other")
    ours, theirs = (run(model, "litert", varied)["y"] for model in (other, FLOAT))
    (output,) = evaluate(other, "litert", varied, float_model=FLOAT).runs[0].outputs

    assert output.noise.snr_db == pytest.approx(snr(theirs, ours), abs=1e-3)


def test_labels_that_are_all_one_off_are_noticed(scores):
    decided = scores[0].argmax(1)
    found = evaluate(COARSE, "ref", GIVEN, labels=np.where(decided, decided - 1, 7))

    assert any("With +1 on every label" in text for text in found.warnings)


def test_a_model_without_classes_gets_its_error_and_a_gate_on_that():
    floating, coarse = (
        Target.of(with_graph(m, ops=m.graphs[0].ops[:3], outputs=m.graphs[0].ops[2].outputs), "m")
        for m in (FLOAT.model, COARSE.model)
    )
    found = evaluate(coarse, "ref", GIVEN, float_model=floating, min_snr=20)

    assert (found.classes, found.runs[0].agreement, found.exit_code) == (None, None, 1)
    assert not any(line.strip() == "float model" for line in render(found))
    with pytest.raises(InputError, match="no classes to agree on"):
        evaluate(coarse, "ref", GIVEN, float_model=floating, min_agreement=90)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to measure against"),
        ({"float_model": FLOAT, "min_top1": 90}, "needs labels"),
        ({"float_model": FLOAT, "classes": "names.txt"}, "serve only labels"),
        ({"labels": [0] * 150, "min_agreement": 90}, "needs a float model"),
        ({"labels": [0] * 150, "min_top1": 0.9}, "in percent, such as 90"),
        ({"labels": [0] * 150, "min_top1": float("nan")}, "in percent, such as 90"),
    ],
)
def test_a_gate_that_could_not_fail_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(COARSE, "ref", GIVEN, **options)


def test_the_command_takes_its_labels_from_class_folders(tmp_path):
    graph = GraphBuilder()
    x, y = graph.input("x", "float32", (1, 1, 1, 3)), graph.tensor("y", "float32", (1, 1, 1, 3))
    graph.op("SOFTMAX", [x], [y])
    (tmp_path / "m.tflite").write_bytes(Target.of(graph.model([y]), "m").content)
    (tmp_path / "names.txt").write_text("red\nlime\nblue\n")
    for folder, colour in (("red", "red"), ("lime", "lime"), ("blue", "blue"), ("blue", "red")):
        (tmp_path / "val" / folder).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (1, 1), colour).save(tmp_path / "val" / folder / f"{colour}.png")
    command = "evaluate m.tflite --input val --image-scale 0..1 --classes names.txt --runtime ref"
    workbench(*command.split(), "--min-top1=80", "--json=r.json", cwd=tmp_path, expect=1)

    saved = json.loads((tmp_path / "r.json").read_text())
    assert (saved["schema"], saved["runs"][0]["top1"]) == (1, 0.75)

    given = Scenario(inputs=tmp_path / "val", image_scale="0..1")
    both = [tmp_path / "m.tflite"] * 2
    assert (
        compare(*both, given, runtime="ref", classes=tmp_path / "names.txt").new.scores.top1 == 0.75
    )


@pytest.mark.slow
def test_the_keyword_spotter_scores_as_litert_alone_says():
    model = corpus("models/mlperf-tiny/kws_ref_model.tflite")
    clips, labels = corpus("labelled/kws_clips.npy"), corpus("labelled/kws_labels.txt")
    found = evaluate(model, "litert-ref", Scenario(inputs=clips), labels=labels)

    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    hits = []
    for clip, label in zip(np.load(clips), np.loadtxt(labels), strict=True):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], clip)
        interpreter.invoke()
        hits.append(
            interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).argmax() == label
        )
    assert found.runs[0].top1 == np.mean(hits) > 0.85
