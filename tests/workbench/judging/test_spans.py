"""Runs that show only some tensors. The oracles are LiteRT, and faults planted in its models."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from tests.support import judging, reports, troubles
from tests.support.layers import replay_of, two_layers
from tests.support.needs import corpus
from workbench.judging.comparison import compare
from workbench.judging.gate import Gate
from workbench.reports import junit, terminal
from workbench.synthetic.case import draw_case

LAYERS = two_layers()
LENIENT = Gate(allow_unchecked=True)
KWS = "models/mlperf-tiny/kws_ref_model.tflite"


def judged(model, arrays, gate=None, against=None, **scenario):
    work = judging.workload(model, **scenario)
    other = against and replay_of(against, work.job.graph, "other")
    return compare(work, [replay_of(arrays, work.job.graph)], gate, against=other)


def outputs(model, runtime, **scenario):
    graph = judging.workload(model, **scenario).job.graph
    given = judging.tensors(model, runtime, **scenario)
    return {graph.keys[index]: given[graph.keys[index]].copy() for index in graph.outputs}


def last(report):
    return report.runs[0].produced[-1]


@pytest.mark.parametrize(
    ("runtime", "verdict", "name"),
    [
        ("litert", "explained", "fp32"),
        ("litert-builtin", "explained", "profile:x86-builtin"),
        ("ref", "exact", "double"),
        ("ref:single_floor", "explained", "single_floor"),
    ],
)
def test_the_arithmetic_that_reproduces_the_outputs_is_named(runtime, verdict, name):
    report = judged(LAYERS, outputs(LAYERS, runtime))
    hidden, y = report.runs[0].produced
    assert (report.passed, report.runs[0].verdict, name in y.rules) == (True, verdict, True)
    assert (hidden.verdict, hidden.judged_at, y.span.operators) == ("unchecked", "y", 2)


@pytest.mark.parametrize(("samples", "verdict"), [(2, "unchecked"), (16, "explained")])
def test_an_arithmetic_that_no_known_engine_has_takes_more_than_a_few_elements(samples, verdict):
    g = GraphBuilder()
    x = g.input("x", "int8", [1, 1], Quant.of(1.0))
    hidden, y = (g.tensor(name, "int8", [1, 1], Quant.of(1.0)) for name in ("hidden", "y"))
    g.op(
        "FULLY_CONNECTED", [x, g.constant("w", np.int8([[7]]), Quant.of(0.1))], [hidden], version=4
    )
    g.op("RESHAPE", [hidden, g.constant("shape", [1, 1])], [y])
    inputs = {x: np.full((samples, 1, 1), 11, np.int8)}
    # 7.7 truncates to 7, which is also what any fault of one step gives.
    report = judged(g.model([y]), {"y": np.full((samples, 1, 1), 7, np.int8)}, inputs=inputs)
    assert (last(report).verdict, report.passed) == (verdict, verdict == "explained")


@pytest.mark.parametrize(("steps", "verdict"), [(1, "unchecked"), (40, "unexplained")])
def test_other_outputs_are_held_to_the_reach_of_rounding(steps, verdict):
    arrays = outputs(LAYERS, "ref")
    arrays["y"][5, 0, 0] += steps if arrays["y"][5, 0, 0] < 0 else -steps
    report = judged(LAYERS, arrays)
    row = last(report)
    assert (row.verdict, row.span.sample, row.span.distance) == (verdict, 5, steps)
    assert 2 <= row.span.reach < 20
    assert not report.passed
    assert judged(LAYERS, arrays, LENIENT).passed == (verdict == "unchecked")
    assert last(judged(LAYERS, arrays, Gate(tolerances=[str(steps)]))).verdict == "within"
    assert "rounding alone reaches" in terminal.render(report)
    assert junit.render([report]).count("<failure") == 1


def test_a_span_between_two_shown_tensors_starts_from_the_runtimes_own_values():
    model = reports.network()
    arrays = dict(judging.tensors(model, "litert"))
    arrays["stem/conv"] = arrays["stem/conv"] // 2
    del arrays["body/conv"]
    rows = judged(model, arrays).runs[0].produced
    assert [row.verdict for row in rows] == ["unexplained", "unchecked", "unexplained", "explained"]
    assert [row.judged_at for row in rows] == [None, "body/add", None, None]


@pytest.mark.slow
def test_a_real_model_passes_with_its_own_outputs_and_never_with_others():
    model, clips = corpus(KWS), np.load(corpus("labelled/kws_clips.npy"))[:4]
    arrays = outputs(model, "litert", inputs={0: clips})
    assert judged(model, arrays, inputs={0: clips}).passed
    rolled = {key: np.roll(y, 1, -1) for key, y in arrays.items()}
    assert last(judged(model, rolled, LENIENT, inputs={0: clips})).verdict == "unexplained"


def float_network(error=0.0):
    g, rng = GraphBuilder(), np.random.default_rng(0)
    x = g.input("x", "float32", [1, 256])
    for name in ("a", "b", "y"):
        weights = rng.normal(0, 1 / 16, [256, 256]).astype(np.float32)
        weights[0, 0] += error * (name == "a")
        source, x = x, g.tensor(name, "float32", [1, 256])
        g.op("FULLY_CONNECTED", [source, g.constant(f"{name}/w", weights)], [x])
    return g.model([x])


@pytest.mark.parametrize(("error", "verdict"), [(0, "within"), (0.05, "unexplained")])
def test_one_wrong_weight_in_a_float_model_shows_at_its_output(error, verdict):
    report = judged(float_network(), outputs(float_network(error), "litert"))
    assert (last(report).verdict, report.passed) == (verdict, not error)


def test_a_nan_in_a_float_output_is_never_rounding():
    arrays = outputs(float_network(), "litert")
    arrays["y"][3, 0, 7] = np.nan
    row = last(judged(float_network(), arrays, Gate(tolerances=["100%"])))
    assert (row.verdict, "sample 3" in row.reason) == ("unexplained", True)


def test_hidden_state_is_carried_through_a_sequence():
    model, how = troubles.svdf(), {"sequence": True, "samples": 6}
    assert judged(model, outputs(model, "litert-ref", **how), **how).passed
    forgetful = outputs(model, "litert-ref", samples=6)
    assert last(judged(model, forgetful, **how)).verdict == "unexplained"


def test_a_known_fault_inside_a_span_is_still_a_fault():
    model = corpus("models/tflite-micro/keyword_scrambled.tflite")
    work = judging.workload(model)
    first = next(op.inputs[0] for op in work.job.graph.ops if op.code == "SVDF")
    arrays = dict(judging.tensors(model, "litert-ref"))
    del arrays[work.job.graph.keys[first]]
    (row,) = [row for row in judged(model, arrays).runs[0].produced if row.span]
    assert (row.fault, row.passed) == ("wrap32", False)


def test_a_class_that_rounding_cannot_change_must_be_right():
    g = GraphBuilder()
    x = g.input("x", "int8", [1, 4], Quant.of(0.1))
    scores, y = g.tensor("scores", "int8", [1, 4], Quant.of(0.13)), g.tensor("y", "int32", [1])
    g.op("QUANTIZE", [x], [scores])
    g.op("ARG_MAX", [scores, g.constant("axis", np.array(1, np.int32))], [y], output_type="INT32")
    clear = {0: np.array([[[0, 90, 3, 4]]], np.int8)}
    for answer, verdict in ((1, "exact"), (2, "unexplained")):
        report = judged(g.model([y]), {"y": np.array([[answer]], np.int32)}, inputs=clear)
        assert last(report).verdict == verdict


def test_a_span_through_an_operator_without_a_kernel_checks_nothing():
    graph = LAYERS.graphs[0]
    custom = replace(
        graph.ops[0], code="CUSTOM", custom_code="Mystery", options={}, options_type=None
    )
    model = replace(LAYERS, graphs=(replace(graph, ops=(custom, graph.ops[1])),))
    report = judged(model, outputs(LAYERS, "ref"), LENIENT)
    assert (report.passed, "Mystery" in last(report).reason) == (False, True)


@pytest.mark.parametrize(("runtime", "verdict"), [("litert", "exact"), ("ref", "explained")])
def test_outputs_alone_can_be_held_against_a_full_run(runtime, verdict):
    full = judging.tensors(LAYERS, "litert")
    for mine, theirs in ((outputs(LAYERS, runtime), full), (full, outputs(LAYERS, runtime))):
        report = judged(LAYERS, mine, against=theirs)
        assert (report.passed, last(report).verdict) == (True, verdict)


def test_what_a_streaming_model_stores_is_judged_by_the_outputs_that_follow():
    case = draw_case("streaming", 0, 0)
    how = {"sequence": True, "samples": 4}
    report = judged(case.model, outputs(case.model, "litert-ref", **how), **how)
    assert report.passed
    assert not judged(case.model, outputs(case.model, "litert-ref", samples=4), **how).passed


@pytest.mark.slow
def test_a_float_lstm_is_not_excused_by_its_worst_case():
    model = corpus("models/tflite-micro/trained_lstm.tflite")
    arrays = {key: y * np.float32(0.99) for key, y in outputs(model, "litert", samples=1).items()}
    assert last(judged(model, arrays, samples=1)).verdict == "unexplained"


def test_xnnpacks_mix_of_dynamic_range_rules_is_recognised():
    model = corpus("models/mlperf-tiny/kws_ref_model_float32.tflite")
    arrays = outputs(model, "litert", samples=1, seed=1)
    assert "asymmetric_even_pixel" in last(judged(model, arrays, samples=1, seed=1)).rules


def test_equal_outputs_do_not_excuse_a_wrong_operand_that_only_one_side_shows():
    full = {key: x.copy() for key, x in judging.tensors(LAYERS, "ref").items()}
    full["hidden"][0, 0, 0] ^= 64
    report = judged(LAYERS, full, against=outputs(LAYERS, "ref"))
    hidden = report.runs[0].produced[0]
    assert (hidden.verdict, hidden.passed, hidden.judged_at) == ("unexplained", False, None)


def beside(large):
    """Sixteen logits, to the last four of which a large constant is added."""
    g, rng = GraphBuilder(), np.random.default_rng(0)
    x = g.input("x", "float32", [1, 16])
    logits, y = g.tensor("logits", "float32", [1, 16]), g.tensor("y", "float32", [1, 16])
    g.op(
        "FULLY_CONNECTED",
        [x, g.constant("w", rng.normal(0, 0.25, [16, 16]), None, "float32")],
        [logits],
    )
    g.op("ADD", [logits, g.constant("mask", [0] * 12 + [large] * 4, None, "float32")], [y])
    return g.model([y])


@pytest.mark.parametrize(("large", "error"), [(-1e9, 0.5), (2e4, 0.002)])
def test_large_outputs_do_not_excuse_their_small_neighbours(large, error):
    arrays = outputs(beside(large), "litert")
    assert judged(beside(large), arrays).passed
    arrays["y"][2, 0, 5] += error
    row = last(judged(beside(large), arrays, LENIENT))
    assert (row.verdict, row.span.sample) == ("unexplained", 2)
    assert row.span.distance == pytest.approx(error, 0.01)


def test_a_fused_multiply_add_is_rounding_even_where_the_terms_cancel():
    g, rng = GraphBuilder(), np.random.default_rng(0)
    x, a = (rng.uniform(1, 1.01, (1, 1, 512)).astype(np.float32) for _ in range(2))
    product, y = (g.tensor(name, "float32", [1, 512]) for name in ("product", "y"))
    source, b = g.input("x", "float32", [1, 512]), np.where(np.arange(512) % 2, 4, -x * a)[0]
    g.op("MUL", [source, g.constant("a", a[0])], [product])
    g.op("ADD", [product, g.constant("b", b, None, "float32")], [y])
    fused = (x.astype(np.float64) * a + b).astype(np.float32)
    assert last(judged(g.model([y]), {"y": fused}, inputs={source: x})).verdict == "within"
