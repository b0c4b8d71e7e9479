"""Each app is a few lines of NumPy around LiteRT, with one mistake in them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.errors import InputError
from flatbuf.model import Quant
from flatbuf.tflite.writer import write_model
from tests.support import judging
from tests.support.needs import corpus
from workbench import Scenario, diff

SIDE, SCALE, ZERO = 6, np.float32(1 / 127.5), -9
PIXELS = np.random.default_rng(1).integers(0, 256, (6, 1, SIDE, SIDE, 3))
REAL = (PIXELS / 127.5 - 1).astype("f4")


def quantized(real, zero=ZERO):
    return np.clip(np.rint(real / SCALE) + zero, -128, 127).astype("i1")


MEANT = quantized(REAL)


@cache
def network(dtype="int8"):
    """Two dense layers, and two heads of one shape beside a wider one."""
    rng, graph = np.random.default_rng(0), GraphBuilder()

    def quant(scale, zero=0):
        return Quant.of(scale, zero) if dtype == "int8" else None

    def dense(name, x, depth, units, scale):
        w = rng.integers(-127, 128, (units, depth), "i1")
        step = 0.0131 / depth**0.5
        w = graph.constant(f"w_{name}", w if dtype == "int8" else w * np.float32(step), quant(step))
        y = graph.tensor(name, dtype, (1, units), quant(scale, 5))
        graph.op("FULLY_CONNECTED", [x, w], [y])
        return y

    x = graph.input("x", dtype, (1, SIDE, SIDE, 3), quant(SCALE, ZERO))
    hidden = dense("hidden", x, SIDE * SIDE * 3, 24, 0.0213)
    heads = [dense(name, hidden, 24, n, 0.0207) for name, n in (("a", 8), ("b", 8), ("wide", 12))]
    return graph.model(heads)


def app(x=MEANT, model=None, shown=("a", "b", "wide")):
    values = judging.tensors(model or network(x.dtype.name), "litert", {0: x})
    return {key: values[key] for key in shown}


@pytest.fixture
def judged(tmp_path):
    def judged(dump, meant=MEANT, dtype="int8", **options):
        np.savez(tmp_path / "dump.npz", **dump)
        scenario = Scenario() if meant is None else Scenario(inputs=meant)
        return diff(write_model(network(dtype)), f"dump:{tmp_path}/dump.npz", scenario, **options)

    return judged


def kinds(report):
    return [fault.kind for _, fault in report.app_faults]


def with_stride(x, stride):
    rows = np.pad(x.reshape(len(x), SIDE, -1), [(0, 0), (0, 0), (0, stride - 3 * SIDE)])
    return rows.reshape(len(x), -1)[:, : x[0].size].reshape(x.shape)


FED = {
    "uint8 bytes": ("signedness", (MEANT.astype(int) + 128).astype("u1").view("i1")),
    "no zero point": ("zero-point", quantized(REAL, 0)),
    "twice the zero point": ("zero-point", quantized(REAL, 2 * ZERO)),
    "0..1": ("input-scale", quantized(PIXELS / 255)),
    "BGR": ("channel-order", MEANT[..., ::-1]),
    "planar": ("layout", np.moveaxis(MEANT, -1, 2).reshape(MEANT.shape)),
    "transposed": ("layout", MEANT.swapaxes(2, 3)),
    "upside down": ("orientation", MEANT[:, :, ::-1]),
    "padded rows": ("row-padding", with_stride(MEANT, 20)),
}


@pytest.mark.parametrize("with_inputs", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("kind", "fed"), FED.values(), ids=FED)
def test_a_mistake_in_the_input_is_named(judged, kind, fed, with_inputs):
    report = judged({**app(np.ascontiguousarray(fed)), **({"x": fed} if with_inputs else {})}, REAL)
    assert (kinds(report), report.passed) == ([kind], False)
    assert not with_inputs or all(row.passed for row in report.runs[0].produced)


def test_the_cost_is_counted_and_the_cure_given(judged):
    right, wrong = app(), app(MEANT[..., ::-1].copy())
    changed = np.any([right[key].argmax(-1) != wrong[key].argmax(-1) for key in right], 0).sum()
    said, cure = judged(wrong).runs[0].app_faults[0].message.split("\n")
    assert f"changes {changed} of 6 predictions" in said
    scope = {"image": MEANT[..., ::-1]}
    exec(cure, scope)
    assert (scope["image"] == MEANT).all()


@pytest.mark.parametrize(
    ("expected", "said", "fed"),
    [
        (["signedness", "channel-order"], "uint8", FED["uint8 bytes"][1][..., ::-1]),
        (["signedness"], "uint8", (MEANT.astype(int) + 128).astype("u1")),
        (["zero-point"], "zero point of 4 in place of -9", quantized(REAL, 4)),
        (["zero-point"], "zero point of -8 in place of -9", quantized(REAL, -8)),
        (["input-scale"], "with 0.7", quantized(REAL * 0.705)),
        (["sample-order"], "another order", np.roll(MEANT, 1, axis=0)),
        (["input"], "no usual mistake", np.sort(MEANT, axis=3)),
    ],
)
def test_with_its_inputs_a_dump_tells_more(judged, expected, said, fed):
    report = judged({**app(np.ascontiguousarray(fed).view("i1")), "x": fed})
    assert kinds(report) == expected
    assert said in report.runs[0].app_faults[0].message


@pytest.mark.slow
@pytest.mark.parametrize("name", ["uint8 bytes", "no zero point", "0..1"])
def test_from_outputs_alone_bgr_is_named_beside_a_mistake_in_the_values(judged, name):
    kind, fed = FED[name]
    report = judged(app(fed[..., ::-1].copy()), REAL)
    assert (kinds(report), report.passed) == ([kind, "channel-order"], False)


def test_a_late_sample_that_differs_is_not_missed(judged):
    meant = np.tile(MEANT, (30, 1, 1, 1, 1))
    fed = meant.copy()
    fed[170] = 0
    assert kinds(judged({**app(fed), "x": fed}, meant)) == ["input"]


@pytest.mark.parametrize(
    ("kind", "fed"),
    [("input-scale", PIXELS.astype("f4")), ("channel-order", REAL[..., ::-1].copy())],
)
@pytest.mark.slow
def test_a_float_model_is_reproduced_within_rounding(judged, kind, fed):
    report = judged(app(fed), REAL, "float32")
    assert kinds(report) == [kind]
    assert "within rounding" in report.runs[0].app_faults[0].message


def test_bytes_in_reverse_order(judged):
    assert kinds(judged({"x": REAL.byteswap(), **app(REAL)}, REAL, "float32")) == ["byte-order"]


READ = {
    "late": (
        "stale-output",
        lambda y: {k: np.concatenate([0 * x[:1], x[:-1]]) for k, x in y.items()},
    ),
    "swapped": ("output-order", lambda y: {**y, "a": y["b"], "b": y["a"]}),
    "swapped, of two shapes": ("output-order", lambda y: {**y, "a": y["wide"], "wide": y["a"]}),
    "as uint8": ("output-type", lambda y: {**y, "a": y["a"].view("u1")}),
    "as uint8 in text": ("output-type", lambda y: {**y, "a": y["a"].view("u1").astype(int)}),
    "shifted": ("output-type", lambda y: {**y, "a": (y["a"].astype(int) + 128).astype("u1")}),
}


@pytest.mark.parametrize(("kind", "read"), READ.values(), ids=READ)
@pytest.mark.slow
def test_a_mistake_in_reading_the_outputs_is_named(judged, kind, read):
    report = judged(read(app()))
    assert (kinds(report), report.passed) == ([kind], False)


@pytest.mark.slow
def test_an_app_written_for_a_uint8_model_has_both_ends_wrong(judged):
    report = judged(READ["as uint8"][1](app(FED["uint8 bytes"][1])))
    assert kinds(report) == ["signedness", "output-type"]


def test_without_input_another_type_is_a_bad_file(judged):
    with pytest.raises(InputError, match='holds uint8, but "a" is int8'):
        judged({"x": MEANT, **READ["as uint8"][1](app())}, None)


@pytest.mark.slow
def test_against_another_runtime(judged):
    fed = FED["BGR"][1].copy()
    for dump in (app(fed), {**app(fed), "x": fed}):
        report = judged(dump, against="ref")
        assert (kinds(report), report.passed) == (["channel-order"], False)


def test_against_a_dump_whose_inputs_are_those_that_were_meant(judged, tmp_path):
    np.savez(tmp_path / "desktop.npz", x=MEANT, **app())
    fed = FED["BGR"][1].copy()
    report = judged({**app(fed), "x": fed}, None, against=f"dump:{tmp_path}/desktop.npz")
    assert (kinds(report), report.passed) == (["channel-order"], False)


def test_the_first_tensor_of_a_full_dump_shows_the_mistake(judged):
    dump = app(FED["BGR"][1].copy(), shown=("hidden", "a", "b", "wide"))
    assert kinds(judged({**dump, "a": dump["a"] // 2})) == ["channel-order"]


def test_a_sound_app_is_never_blamed(judged):
    assert judged(app()).passed and judged({**app(), "x": MEANT}).passed
    graph = network().graphs[0]
    tensors = [replace(t, data=t.data[::-1]) if t.name == "w_hidden" else t for t in graph.tensors]
    broken = replace(network(), graphs=(replace(graph, tensors=tuple(tensors)),))
    for dump in (app(model=broken), {key: np.full_like(y, 5) for key, y in app().items()}):
        report = judged(dump)
        assert (kinds(report), report.passed) == ([], False)


@pytest.mark.slow
def test_an_app_that_only_rounds_differently_gets_a_warning(judged):
    fed = np.clip(REAL / SCALE + ZERO, -128, 127).astype("i1")
    report = judged({**app(fed), "x": fed}, REAL)
    assert report.passed
    assert any("but for rounding" in warning for warning in report.warnings)
    report = judged(app(fed), REAL)
    assert kinds(report) == []
    assert any("in another way" in warning for warning in report.warnings)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "sequence"), [("stale-state", False), ("lost-state", True)])
def test_state_that_is_kept_or_lost(tmp_path, kind, sequence):
    model = corpus("models/tflite-micro/trained_lstm_int8.tflite")
    work = judging.workload(model, samples=4, sequence=not sequence)
    graph, x = work.job.graph, work.samples.read(0, 4)
    y = judging.tensors(model, samples=4, sequence=not sequence)
    np.savez(tmp_path / "y.npz", **{graph.keys[i]: y[graph.keys[i]] for i in graph.producers})
    scenario = Scenario(inputs=x[graph.inputs[0]], sequence=sequence)
    assert kinds(diff(model, f"dump:{tmp_path}/y.npz", scenario)) == [kind]


def test_an_input_that_was_never_filled_is_not_taken_for_a_wrong_scale(judged):
    blank = np.full_like(MEANT, ZERO)
    (fault,) = judged({"x": blank, **app(blank)}).runs[0].app_faults
    assert (fault.kind, "at -9 throughout" in fault.message) == ("input", True)


def test_outputs_that_never_change_do_not_convict_the_app(judged):
    report = judged(app(np.full_like(MEANT, ZERO)))
    assert (kinds(report), report.passed) == ([], False)
    assert any("at -9 throughout" in warning for warning in report.warnings)


def test_pixels_centred_on_128_are_told_from_127_5(judged):
    dump = app(((PIXELS - 128) / 128).astype("f4"))
    (fault,) = judged(dump, REAL, "float32").runs[0].app_faults
    assert (fault.kind, "(pixel - 128) / 128" in fault.message) == ("input-scale", True)


def test_an_input_that_was_filled_only_once(judged):
    stale = MEANT[[0] * len(MEANT)]
    (fault,) = judged({"x": stale, **app(stale)}).runs[0].app_faults
    assert (fault.kind, "the same sample every time" in fault.message) == ("sample-order", True)
    # A runtime that never reads its input again gives the same outputs.
    report = judged(app(stale))
    assert (kinds(report), report.passed) == ([], False)
    assert any("the same sample every time" in warning for warning in report.warnings)
