"""Budgets, on the keyword spotter. Its accuracy is worked out again here."""

import json
import shlex

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from tests.support.cli import workbench
from tests.support.float_models import F32, keyword_spotter, perceptron, real_outputs, samples
from tests.support.runtimes import need_runtime
from workbench.commands.quantize import quantize
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target
from workbench.quantizing.calibration import Calibration
from workbench.quantizing.examining import class_odds
from workbench.quantizing.plan import spelled
from workbench.quantizing.schemes import INT8, INT16X8
from workbench.support.errors import InputError

slow = pytest.mark.slow
FLOAT = Target.of(perceptron(), "perceptron")


def searched(**options):
    need_runtime("quantizer")
    path, clips, labels = keyword_spotter()
    return quantize(path, scenario=Scenario(inputs=clips), **options), clips, labels


def test_held_out_samples_are_not_calibrated_on_and_span_sorted_classes():
    numbered = np.arange(100, dtype=np.float32).repeat(32).reshape(100, 1, 32)
    calibration = Calibration(FLOAT, Scenario(inputs=numbered), 0.3)
    used, held = (
        workload.samples.read(0, workload.samples.count)[0][:, 0, 0].astype(int)
        for workload in (calibration.workload, calibration.held_out)
    )

    assert (len(held), sorted([*used, *held])) == (30, list(range(100)))
    assert set(held // 25) == set(used // 25) == {0, 1, 2, 3}
    in_order = Calibration(FLOAT, Scenario(inputs=numbered, sequence=True), 0.3)
    assert in_order.is_held_out.tolist() == [False] * 70 + [True] * 30


@pytest.mark.parametrize("as_shares", [False, True])
def test_the_odds_of_overconfident_scores_are_those_that_the_labels_were_drawn_with(as_shares):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 10))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    true, sure = (np.exp(k * logits) / np.exp(k * logits).sum(1, keepdims=True) for k in (1, 3))

    assert np.abs(class_odds(sure if as_shares else 3 * logits, labels) - true).max() < 0.06


def test_neighbours_with_one_scheme_are_one_override():
    schemes = {5: INT8, 0: INT8, 1: INT8, 2: INT16X8, 3: INT16X8}

    assert spelled(schemes) == ["0-1=int8", "2-3=int16x8", "5=int8"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_size": 0}, "at least 1 byte"),
        ({"max_drop": -1}, "0 to 100 points"),
        ({"max_drop": float("nan")}, "0 to 100 points"),
        ({"max_drop": 1, "hold_out": 0}, "between 0 and 1"),
        ({"hold_out": 50}, "between 0 and 1"),
        ({"max_size": 9000, "scheme": "float"}, "needs a scheme that quantizes"),
        ({"max_size": 9000, "scenario": Scenario(samples=1)}, "1 sample cannot serve both"),
        ({"labels": np.zeros(3, int), "scenario": Scenario(inputs=samples())}, "3 labels"),
        ({"method": "gptq"}, 'no method "gptq"'),
        ({"ranges": ["x=1..0"]}, "LOW under HIGH"),
        ({"ranges": ["x=0...1"]}, "LOW under HIGH"),
        ({"ranges": ["z=0..1"]}, 'no operand named "z"'),
        ({"devices": ["macro"]}, 'Did you mean "micro"'),
        ({"pin": True, "scheme": "dynamic-int8"}, "--pin needs int8"),
    ],
)
def test_a_bad_option_is_refused_before_any_tool_runs(options, message, monkeypatch, tmp_path):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=message):
        quantize(FLOAT, **options)


def test_labels_that_the_float_model_only_guesses_cannot_pass_every_mix():
    given, labels = Scenario(inputs=samples()), np.arange(64) % 8
    with pytest.raises(InputError, match="which chance could do"):
        quantize(FLOAT, scenario=given, labels=labels, max_drop=1)


@slow
def test_without_a_budget_such_labels_are_warned_of():
    need_runtime("quantizer")
    report = quantize(FLOAT, scenario=Scenario(inputs=samples()), labels=np.arange(64) % 8).report

    assert any("which chance could do" in warning for warning in report.warnings)


def test_float_only_converts():
    assert quantize(FLOAT, "float").content == FLOAT.content


def test_a_drop_needs_classes():
    graph = GraphBuilder()
    x, y = graph.input("x", F32, (1, 32)), graph.tensor("y", F32, (1, 32))
    graph.op("TANH", [x], [y])
    with pytest.raises(InputError, match="no classes"):
        quantize(Target.of(graph.model([y]), "tanh"), max_drop=1)


@slow
def test_spare_bytes_go_to_the_layer_that_gains_most():
    """The third layer's weights have one huge column, which leaves int4 no steps for the rest."""
    need_runtime("quantizer")
    source, given = Target.of(perceptron(outlier=1 / 30), "outlier"), Scenario(inputs=samples(256))
    least = quantize(source, "dynamic-int8", given, max_size=1).report
    report = quantize(source, "dynamic-int8", given, max_size=least.size + 540).report

    assert (least.passed, least.scheme, least.overrides) == (False, "dynamic-int4", [])
    assert (report.passed, report.overrides) == (True, ["2=dynamic-int8"])


@slow
def test_the_drop_is_that_of_the_held_out_samples_and_no_smaller_trial_met_it():
    result, clips, _ = searched(max_drop=1.5, overrides=["SOFTMAX=float"])
    report, held = (
        result.report,
        Calibration(result.source, Scenario(inputs=clips), 0.5).is_held_out,
    )
    ours, theirs = (
        real_outputs(x.model, clips[held]).argmax(-1) for x in (result.target, result.source)
    )

    assert report.passed and (report.samples, report.held_out) == (250, 250)
    assert report.fidelity.drop == pytest.approx(100 * np.mean(ours != theirs))
    assert report.fidelity.drop <= 1.5
    assert report.operators[-1].scheme == "float"
    smaller = [trial.fidelity.drop for trial in report.trials if trial.size < report.size]
    assert smaller and min(smaller) > 1.5


@slow
def test_a_pinned_search_for_an_old_runtime_gives_the_same_bits_there_and_on_micro():
    others = need_runtime("tflite-runtime:2.9"), need_runtime("micro")
    labels = keyword_spotter()[2]
    result, clips, _ = searched(
        max_drop=3, labels=labels, pin=True, devices=["tflite:2.9", "micro"]
    )
    expected = real_outputs(result.target.model, clips)

    assert result.report.passed and result.report.size == len(result.content)
    assert np.mean(expected.argmax(-1)[:, 0] == labels) > 0.89
    for runtime in others:
        assert np.array_equal(real_outputs(result.target.model, clips, runtime), expected)


@slow
def test_the_printed_command_repeats_the_search_and_a_missed_budget_exits_1(tmp_path):
    need_runtime("quantizer")
    path, clips, labels = keyword_spotter()
    np.save(tmp_path / "x.npy", clips)
    np.save(tmp_path / "y.npy", labels)
    start = "quantize", path, "--input=x.npy", "--labels=y.npy", "-oq.tflite", "--json=r.json"
    done = workbench(*start, "--max-size=38000", "--for=micro", cwd=tmp_path)
    found, report = (
        (tmp_path / "q.tflite").read_bytes(),
        json.loads((tmp_path / "r.json").read_text()),
    )
    command = done.stdout.partition("the search:\n")[2].partition("To see")[0]
    (tmp_path / "q.tflite").unlink()
    workbench(*shlex.split(command.replace("\\\n", ""))[1:], cwd=tmp_path)

    assert (tmp_path / "q.tflite").read_bytes() == found
    assert 36_000 < len(found) == report["size"] <= 38_000
    assert [trial["size"] for trial in report["trials"] if trial["is_chosen"]] == [len(found)]

    done = workbench(*start, "--max-size=20000", cwd=tmp_path, expect=1)
    assert f"The smallest takes {(tmp_path / 'q.tflite').stat().st_size:,}" in done.stderr


@slow
def test_what_a_device_refuses_is_not_written_and_what_fails_lint_exits_1(tmp_path):
    need_runtime("quantizer")
    (tmp_path / "f.tflite").write_bytes(FLOAT.content)
    start = "quantize", "f.tflite", "-oq.tflite"
    done = workbench(*start, "--scheme=dynamic-int8", "--for=micro", cwd=tmp_path, expect=1)

    assert "is refused by TFLite Micro" in " ".join(done.stderr.split())
    assert not (tmp_path / "q.tflite").exists()

    done = workbench(*start, "--range=h0=0..1e-7", cwd=tmp_path, expect=1)
    assert "fails the lint rule xnnpack-multiplier" in done.stderr
    workbench("lint", "q.tflite", cwd=tmp_path, expect=1)
