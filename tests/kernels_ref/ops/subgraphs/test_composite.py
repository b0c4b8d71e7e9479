"""Composites, judged at their outputs. LiteRT is the oracle."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import ABSENT, Model, Quant
from kernels_ref.errors import InvalidOperator
from tests.support import judging
from tests.support.layers import replay_of
from tests.support.needs import corpus
from tests.support.one_operator import fits, nudged, outcome, single
from workbench.inputs.scenario import LITERT_PATHS
from workbench.judging.comparison import compare

SHAPE = (8, 16)


def wrapped(model, subgraph=1):
    """A model whose only operator is a composite of `model`."""
    inner, outer = model.graphs[0], GraphBuilder()
    x, y = (inner.tensors[ends[0]] for ends in (inner.inputs, inner.outputs))
    source = outer.input("in", x.dtype, x.shape, x.quant)
    result = outer.tensor("out", y.dtype, y.shape, y.quant)
    options = {"name": "test.block", "decomposition_subgraph_index": subgraph}
    outer.op("STABLEHLO_COMPOSITE", [source], [result], **options)
    return Model((outer.model([result]).graphs[0], replace(inner, name="decomposition")))


def chain(*codes):
    """The weights, which every FULLY_CONNECTED shares, are tensor 1."""
    graph = GraphBuilder()
    x = graph.input("x", "float32", SHAPE)
    weights = graph.constant(
        "w", np.random.default_rng(0).normal(0, 0.3, (16, 16)), None, "float32"
    )
    for number, code in enumerate(codes):
        y = graph.tensor(f"y{number}", "float32", SHAPE)
        graph.op(code, [x, weights, ABSENT] if code == "FULLY_CONNECTED" else [x], [y])
        x = y
    return wrapped(graph.model([x]))


@pytest.mark.parametrize("runtime", LITERT_PATHS)
@pytest.mark.parametrize("name", ["sdpa_composite", "simple_composite"])
def test_converted_composites_match_litert(name, runtime):
    rows = judging.judge(corpus(f"models/ai-edge-quantizer/{name}.tflite"), runtime, samples=2)

    (row,) = (row for row in rows if row.op == "STABLEHLO_COMPOSITE")
    assert row.verdict in ("exact", "within")


@pytest.mark.parametrize("runtime", LITERT_PATHS)
def test_the_carried_bound_holds_on_litert_and_still_catches_a_wrong_weight(runtime):
    model = chain("FULLY_CONNECTED", "TANH", "FULLY_CONNECTED", "SOFTMAX")

    assert fits(model, model, runtime)
    assert not fits(model, nudged(model, 1, 0.001, graph=1), runtime)


def judged_whole(model, change):
    """The composite's row, from a dump of LiteRT's output after `change`."""
    given = judging.tensors(model, samples=2)
    dump = replay_of(given | {"out": change(given["out"])}, model.graphs[0])
    return compare(judging.workload(model, samples=2), [dump]).runs[0].produced[0]


def test_a_misfit_behind_a_step_function_is_unchecked_and_names_it():
    model = chain("FULLY_CONNECTED", "FLOOR")

    row = judged_whole(model, lambda out: out + 1)

    assert judged_whole(model, np.copy).verdict == "exact"
    assert row.verdict == "unchecked" and "FLOOR" in row.reason


def test_each_kind_of_operator_inside_keeps_its_own_rule_on_litert():
    graph, quant = GraphBuilder(), Quant.of(0.03, -37)
    x = graph.input("x", "int8", (4, 5, 7, 3), quant)
    resized = graph.tensor("resized", "int8", (4, 13, 30, 3), quant)
    y = graph.tensor("y", "int8", (4, 13, 30), Quant.of(0.1, 3))
    graph.op("RESIZE_BILINEAR", [x, graph.constant("size", [13, 30])], [resized])
    graph.op("SUM", [resized, graph.constant("axes", [3])], [y])
    model = wrapped(graph.model([y]))

    reference, builtin, xnnpack = (
        judging.judge(model, name)[0].rules for name in ("litert-ref", "litert-builtin", "litert")
    )

    assert reference == ["double"]
    assert "fp32_away" in builtin
    assert "q11/fp32" in xnnpack and all("/" in rule for rule in xnnpack)


@pytest.mark.parametrize("subgraph", [0, 2, -1])
def test_a_missing_or_circular_decomposition_is_refused(subgraph):
    model = wrapped(single("REVERSE_V2", "float32", SHAPE, [1]), subgraph)

    with pytest.raises(InvalidOperator, match="is missing or calls itself"):
        outcome(model, np.zeros((1, *SHAPE), np.float32))


def quantized_chain(shape, *codes):
    graph = GraphBuilder()
    x = graph.input("x", "int8", shape, Quant.of(0.03, -7))
    addend = graph.constant("c", np.full(shape[-1], 9, np.int8), Quant.of(0.02))
    for number, code in enumerate(codes):
        y = graph.tensor(f"y{number}", "int8", shape, Quant.of(0.04 + number / 300, 3))
        graph.op(code, [x, addend] if code in ("ADD", "SUB", "MUL") else [x], [y])
        x = y
    return wrapped(graph.model([x]))


@pytest.mark.parametrize(
    ("shape", "codes", "verdict", "reason"),
    [
        (SHAPE, ["ADD", "MUL"], "unexplained", ""),
        (SHAPE, ["ADD", "ADD"], "unchecked", "a rule of its own for each ADD"),
        ((3, 19), ["ADD", "MUL"], "unchecked", "leftover were not tried for the ADD"),
        (SHAPE, ["ADD", "SUB", "MUL", "ELU", "RELU", "RELU6"], "unchecked", "too many to try"),
    ],
)
def test_a_misfit_is_unexplained_only_if_the_search_was_complete(shape, codes, verdict, reason):
    model = quantized_chain(shape, *codes)

    row = judged_whole(model, lambda out: out ^ 64)

    assert judging.judge(model)[0].verdict == "exact"
    assert row.verdict == verdict and reason in row.reason


def test_the_bound_still_binds_after_twelve_layers():
    model = chain(*["FULLY_CONNECTED"] * 12)

    assert judged_whole(model, np.copy).verdict == "within"
    assert judged_whole(model, lambda out: out * np.float32(1.002)).verdict == "unexplained"


def test_a_bound_that_has_grown_too_wide_to_catch_anything_passes_nothing():
    row = judged_whole(chain(*["FULLY_CONNECTED", "EXP", "SIN"] * 6), lambda out: out + 1e-3)

    assert row.verdict == "unchecked" and "1% of its peak" in row.reason


def test_a_mask_does_not_widen_the_bound_of_its_neighbours():
    graph = GraphBuilder()
    x, mask = graph.input("x", "float32", SHAPE), np.where(np.tri(*SHAPE), 0, -1e9)
    bent, y = graph.tensor("bent", "float32", SHAPE), graph.tensor("y", "float32", SHAPE)
    graph.op("TANH", [x], [bent])
    graph.op("ADD", [bent, graph.constant("mask", mask, None, "float32")], [y])
    model = wrapped(graph.model([y]))
    work, out = judging.workload(model), judging.tensors(model, "litert")["out"]

    for error, verdict in ((0, "within"), (0.1, "unexplained")):
        replay = replay_of({"out": out + np.float32(error)}, work.job.graph)
        assert compare(work, [replay]).runs[0].produced[0].verdict == verdict
