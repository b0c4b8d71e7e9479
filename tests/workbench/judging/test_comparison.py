"""Verdicts and figures. The oracles are planted faults, and plain NumPy on whole arrays."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType
from flatbuf.errors import InputError
from flatbuf.model import Quant, Tensor
from tests.support import judging
from tests.support.layers import CHANNELS, replay_of, two_layers
from tests.support.needs import corpus
from workbench.inputs import workload
from workbench.judging.comparison import compare
from workbench.judging.gate import Gate
from workbench.reports import wording

MODEL = two_layers()


def recorded(runtime="ref", model=MODEL):
    return {key: values.copy() for key, values in judging.tensors(model, runtime).items()}


def replay(arrays, gate=None, against=None, model=MODEL):
    work = judging.workload(model)
    other = replay_of(against, work.job.graph, "other") if against else None
    return compare(work, [replay_of(arrays, work.job.graph)], gate, against=other)


def rows(report):
    return {row.name: row for row in report.runs[0].produced}


def ideal_of_hidden(x):
    weights, bias = MODEL.graphs[0].tensors[1:3]
    accumulator = (x.astype(np.int64) - 3) @ weights.data.T.astype(np.int64) + bias.data
    return accumulator * weights.quant.scale.astype(np.float64) - 2


def far_from_ties(arrays):
    ideal = ideal_of_hidden(arrays["x"])
    return np.argwhere((np.abs(ideal - np.rint(ideal)) < 0.1) & (np.abs(ideal) < 100))


def test_figures_match_plain_numpy():
    arrays, baseline = recorded("litert"), recorded("ref")
    ideal = ideal_of_hidden(arrays["x"])
    kept = (ideal >= -128) & (ideal <= 127)
    error = arrays["hidden"] - ideal

    hidden, y = rows(replay(arrays)).values()

    assert 0.01 < hidden.error.clipped == pytest.approx(1 - kept.mean())
    assert hidden.error.max_steps == pytest.approx(np.abs(error[kept]).max())
    assert hidden.error.mean_steps == pytest.approx(error[kept].mean())
    assert hidden.error.rms_steps == pytest.approx(np.sqrt(np.mean(error[kept] ** 2)))
    wrong = arrays["hidden"] != baseline["hidden"]
    assert 0 < hidden.introduced.mismatches == wrong.sum() == np.sum(hidden.mismatch_map.counts)
    assert [channel.mismatches for channel in hidden.channels] == wrong.sum((0, 1)).tolist()
    assert hidden.channels[7].mean_steps == pytest.approx(error[..., 7][kept[..., 7]].mean())
    assert y.accumulated.mismatches == (arrays["y"] != baseline["y"]).sum()
    assert y.accumulated.mismatches > y.introduced.mismatches


def test_figures_do_not_depend_on_the_batch_size(monkeypatch):
    arrays = recorded("litert")
    whole = rows(replay(arrays))["y"]
    monkeypatch.setattr(workload, "_BATCH_SAMPLES", 3)
    batched = rows(replay(arrays))["y"]
    for field in ("rules", "introduced", "accumulated", "worst", "mismatch_map", "range"):
        assert getattr(batched, field) == getattr(whole, field)
    assert vars(batched.error) == pytest.approx(vars(whole.error))


def test_one_moved_element_is_unexplained_and_located():
    arrays = recorded()
    sample, *index = far_from_ties(arrays)[-1].tolist()
    arrays["hidden"][sample, *index] += 1

    report = replay(arrays)

    row = rows(report)["hidden"]
    assert (row.verdict, row.rules, report.exit_code) == ("unexplained", [], 1)
    assert (row.introduced.mismatches, row.introduced.max_steps) == (1, 1)
    assert (row.worst.sample, row.worst.index) == (sample, index)
    assert report.runs[0].first_difference is row


def spliced(take_up):
    """`hidden` under double_up where the mask says so, and under double elsewhere."""
    arrays, up = recorded(), recorded("ref:double_up")
    assert (arrays["hidden"] != up["hidden"]).any(axis=(0, 1)).sum() > CHANNELS / 2
    return {"x": arrays["x"], "hidden": np.where(take_up, up["hidden"], arrays["hidden"])}


def test_a_vector_loop_and_its_leftover_are_one_explanation():
    row = rows(replay(spliced(np.arange(CHANNELS) < 16)))["hidden"]
    assert (row.verdict, row.rules) == ("explained", ["double_up+double"])
    assert (row.splits[0].loop, row.splits[0].leftover) == ([0, 16], [16, 19])


@pytest.mark.parametrize(
    "mask",
    [np.arange(CHANNELS) < 9, np.arange(CHANNELS) % 2 == 0, np.arange(8).reshape(8, 1, 1) < 4],
    ids=["at no vector width", "every other channel", "by sample"],
)
def test_any_other_mix_of_rules_is_no_explanation(mask):
    row = rows(replay(spliced(mask)))["hidden"]
    assert (row.verdict, row.rules) == ("within", ["near-tie"])


def test_a_missing_operand_is_unchecked_with_the_reason():
    arrays = recorded()
    del arrays["y"]
    report = replay(arrays)
    assert [row.verdict for row in rows(report).values()] == ["exact", "unchecked"]
    assert rows(report)["y"].reason == "the runtime did not give it"
    assert not report.passed
    assert replay(arrays, Gate(allow_unchecked=True)).passed


def test_a_run_in_which_nothing_was_checked_never_passes():
    report = replay({"x": recorded()["x"]}, Gate(allow_unchecked=True))
    assert not report.passed
    assert "Nothing was checked" in wording.conclusion(report)


def test_a_wrong_shape_is_unexplained():
    arrays = recorded()
    arrays["y"] = arrays["y"].swapaxes(1, 2)
    assert "[19, 24]" in rows(replay(arrays))["y"].reason


@pytest.mark.parametrize(
    ("gate", "verdict", "passed"),
    [
        (Gate(), "unexplained", False),
        (Gate(tolerances=["2"]), "unexplained", False),
        (Gate(tolerances=["3"]), "within", True),
        (Gate(tolerances=["3"], require="exact"), "within", False),
        (Gate(tolerances=["FULLY_CONNECTED=3"]), "within", True),
        (Gate(tolerances=["y=1", "FULLY_CONNECTED=3"]), "unexplained", False),
        (Gate(tolerances=["CONV_2D=3"]), "unexplained", False),
        (Gate(tolerances=["50%"]), "unexplained", False),
        (Gate(tolerances=["android"]), "within", True),
    ],
)
def test_tolerances(gate, verdict, passed):
    arrays = recorded()
    arrays["y"][0, 0, 0] += 3 if arrays["y"][0, 0, 0] < 0 else -3
    report = replay(arrays, gate)
    assert (rows(report)["y"].verdict, report.passed) == (verdict, passed)
    assert any("lacks" in text for text in report.warnings) == ("CONV_2D=3" in gate.tolerances)


@pytest.mark.parametrize(
    ("steps", "every", "complaint"),
    [(9, 1, "bias of"), (9, 20, "mean squared error of"), (11, 456, "error of 11"), (9, 456, None)],
)
def test_android_bounds_the_bias_and_the_mean_square_too(steps, every, complaint):
    arrays = recorded()
    moved = arrays["y"].reshape(-1)[::every]
    moved += np.where(moved < 100, steps, -steps).astype(np.int8)
    row = rows(replay(arrays, Gate(tolerances=["android"])))["y"]
    assert row.verdict == ("unexplained" if complaint else "within")
    assert (complaint or "inside the tolerance") in row.reason


@pytest.mark.parametrize(
    ("code", "dtype", "limit"),
    [
        ("RESHAPE", DType.INT8, 1),
        ("CONCATENATION", DType.INT8, 2),
        ("LOGISTIC", DType.INT8, 10),
        ("ARG_MAX", DType.INT32, 1),
        ("MUL", DType.FLOAT32, 1e-5),
    ],
)
def test_android_follows_the_kind_of_operator(code, dtype, limit):
    y = Tensor("y", dtype, (4,), quant=Quant.of(1.0) if dtype is DType.INT8 else None)
    assert Gate(tolerances=["android"]).tolerance(code, "y", y).android.absolute == limit


@pytest.mark.parametrize("text", ["", "-1", "nan", "ADD=", "many"])
def test_a_bad_tolerance_is_refused(text):
    with pytest.raises(InputError, match="not a tolerance"):
        Gate(tolerances=[text])


def test_against_another_runtime_exact_means_identical_to_it():
    xnnpack, builtin = recorded("litert"), recorded("litert-builtin")
    exact = Gate(require="exact")

    same, other = replay(xnnpack, exact, xnnpack), replay(builtin, exact, xnnpack)

    assert same.passed
    assert same.against.verdict == "explained"
    assert not other.passed
    hidden, y = rows(other).values()
    assert (hidden.verdict, hidden.rules) == ("explained", ["double_up"])
    assert hidden.introduced.mismatches == (builtin["hidden"] != xnnpack["hidden"]).sum()
    assert y.accumulated.mismatches == (builtin["y"] != xnnpack["y"]).sum()


def test_a_fault_in_the_other_runtime_fails_the_comparison():
    faulty = recorded()
    faulty["hidden"][tuple(far_from_ties(faulty)[0])] += 1
    row = rows(replay(recorded(), against=faulty))["hidden"]
    assert row.verdict == "unexplained"
    assert row.reason.startswith("on other")


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_nan_and_infinity_are_never_tolerated(poison):
    builder = GraphBuilder()
    x, y = builder.input("x", "float32", (4, 4)), builder.tensor("y", "float32", (4, 4))
    builder.op("TANH", [x], [y])
    model = builder.model([y])
    arrays = recorded("litert", model)
    arrays["y"][0, 0, 0] = poison
    row = rows(replay(arrays, Gate(tolerances=["100%"]), model=model))["y"]
    assert (row.verdict, row.introduced.non_finite) == ("unexplained", 1)


def test_a_fault_inside_a_folded_constant_is_not_hidden_by_it():
    """The weights behind DEQUANTIZE are constants; the layer that reads them is still judged."""
    name = "Quant_FullyConnected_WeightOnly_000"
    report = judging.report(name, ["litert"])
    assert [row.op for row in report.runs[0].produced] == ["FULLY_CONNECTED"]
    arrays = recorded("litert", name)
    arrays[report.runs[0].produced[0].key] *= 1.001
    assert replay(arrays, model=name).runs[0].verdict == "unexplained"


def test_the_report_counts_the_channels_that_the_samples_left_constant():
    builder = GraphBuilder()
    x = builder.input("x", "int8", (1, 2), Quant.of(1.0))
    weights = builder.constant("w", np.array([[1, 0], [0, 1], [0, 0]], np.int8), Quant.of(1.0))
    y = builder.tensor("y", "int8", (1, 3), Quant.of(1.0))
    builder.op("FULLY_CONNECTED", [x, weights], [y])
    first_moves = {0: np.array([[[3, 5]], [[4, 5]]], np.int8)}
    report = judging.report(builder.model([y]), ["ref"], first_moves)
    assert vars(report.coverage) == {"channels": 3, "constant": 2, "dead": 1}
    assert "left 2 of the layers' 3 channels constant" in report.warnings[-1]


def test_no_channel_that_is_called_dead_ever_moves():
    model = corpus("models/mlperf-tiny/vww_96_int8.tflite")
    few, others = (
        judging.report(model, ["ref"], samples=samples, draw=draw).coverage
        for samples, draw in ((2, "uniform"), (16, "varied"))
    )
    assert 1700 < few.dead == others.dead <= others.constant < few.constant
