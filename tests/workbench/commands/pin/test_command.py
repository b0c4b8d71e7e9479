import json

import numpy as np
import pytest

from flatbuf.tflite.writer import write_model
from tests.support.cli import workbench
from tests.support.judging import tensors
from tests.support.linting import edited, operator
from tests.support.needs import corpus
from tests.support.pinning import Q, dense
from workbench.commands.pin import pinning
from workbench.commands.pin.pinning import pin
from workbench.commands.pin.terminal import render
from workbench.inputs.scenario import Scenario
from workbench.pinning.pin import Pinned
from workbench.pinning.proof.records import Proof
from workbench.support.errors import InputError

NETWORK = "Net_TextRecognizer_I8_000"


def test_an_unproved_operator_is_a_finding_and_the_file_is_still_written(tmp_path):
    options = "--keep", "softmax", "--json", tmp_path / "pin.json"
    done = workbench("pin", NETWORK, "-o", tmp_path / "pinned.tflite", *options, expect=1)
    report = json.loads((tmp_path / "pin.json").read_text())

    unproved = [entry for entry in report["operators"] if not entry["proved"]]
    assert (report["schema"], [entry["op"] for entry in unproved]) == (1, ["SOFTMAX"] * 2)
    assert f"{unproved[0]['op_index']} SOFTMAX: its rules differ" in done.stdout
    assert report["size_after"] == (tmp_path / "pinned.tflite").stat().st_size


def test_the_cost_is_what_running_both_models_gives():
    original = write_model(dense())
    result = pin(original, Scenario(samples=3))
    before, other, after = (
        tensors(content, runtime, samples=3)["y"].astype(int)
        for content, runtime in [
            (original, "litert"),
            (original, "litert-builtin"),
            (result.content, "litert"),
        ]
    )

    (cost,) = result.report.cost.outputs
    assert result.report.passed
    assert (cost.error.elements, cost.error.largest) == (
        (before != after).sum(),
        np.abs(before - after).max(),
    )
    assert cost.error.rms == pytest.approx(np.sqrt(np.mean((before - after) ** 2)))
    assert (cost.before.elements, cost.after.elements) == ((before != other).sum(), 0)
    assert cost.before.elements > 0
    assert pin(result.content, runtimes=()).content == result.content


def test_only_a_row_of_scores_has_a_top_1_whatever_shape_is_declared():
    model = operator("SOFTMAX", [Q(0.1)], Q(1 / 256, -128), shape=(1, 5))
    for name in ("x0", "y"):
        model = edited(model, name, shape_signature=(-1, 5))
    row, rows = (
        pin(write_model(model), Scenario(shapes={"": (count, 5)}), runtimes="ref").report.cost
        for count in (1, 3)
    )
    assert row.outputs[0].error.top1 is not None
    assert rows.outputs[0].error.top1 is None


def test_runtimes_that_contradict_the_proof_fail_the_run(monkeypatch):
    monkeypatch.setattr(
        pinning, "pin_model", lambda model, *_, **__: Pinned(model, Proof(()), (), ())
    )
    report = pin(write_model(dense())).report
    assert not report.passed
    assert render(report, "out.tflite", verbose=False)[0].startswith("FAIL")


def test_a_runtime_that_refuses_the_original_leaves_the_cost_to_our_kernels():
    path = corpus("models/tflite-micro/person_detect.tflite")
    cost = pin(path, Scenario(samples=1), runtimes="litert").report.cost
    assert (cost.runtimes, len(cost.outputs)) == (["ref"], 1)
    assert cost.unchecked[0].startswith("litert does not run the original")


def test_a_resized_batch_runs_through_the_rewritten_operators():
    path = corpus("models/mlperf-tiny/kws_ref_model.tflite")
    report = pin(path, Scenario(samples=1, shapes={"": (3, 49, 10, 1)})).report
    assert (report.passed, report.cost.outputs[0].elements) == (True, 36)


def test_a_size_that_the_pinned_model_cannot_take_fails_the_run():
    axes = np.array([1, 2], np.int32)
    mean = operator("MEAN", [Q(0.1), axes], Q(0.03), shape=(1, 4, 4, 3), out=(1, 3))
    report = pin(write_model(mean), Scenario(shapes={"": (1, 8, 8, 3)}), runtimes="ref").report
    assert not report.passed
    assert "only the batch can be resized" in report.cost.failures[0]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("Net_Decoder_Dynamic_000", {}, "quantizes only its weights.*\n.*\n.*quantize.*--pin"),
        ("Quant_Conv2D_F16_000", {}, "is not quantized"),
        (NETWORK, {"keep": ["SOFMAX"]}, 'Did you mean "SOFTMAX"'),
        (NETWORK, {"runtimes": ["litret"]}, "no runtime"),
        (NETWORK, {"runtimes": ["dump:tensors.npz"]}, "cannot run the pinned model"),
    ],
)
def test_bad_input_is_refused(target, options, message):
    with pytest.raises(InputError, match=message):
        pin(target, **options)
