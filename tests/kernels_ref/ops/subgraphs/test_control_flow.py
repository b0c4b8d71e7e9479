"""WHILE and IF, judged at their outputs. LiteRT is the oracle."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import ABSENT, Model, Quant
from kernels_ref.ops.subgraphs import calls
from tests.support import judging
from tests.support.one_operator import fits, nudged
from workbench.inputs.scenario import LITERT_PATHS

SHAPE = (2, 16)
STEPS = np.random.default_rng(0).integers(-127, 128, (16, 16))


def layer(graph, x, dynamic):
    """tanh(x · weights). The weights are the tensor named "w"."""
    held = (STEPS, Quant.of(0.003), "int8") if dynamic else (STEPS * 0.003, None, "float32")
    sums, y = graph.tensor("sums", "float32", SHAPE), graph.tensor("y", "float32", SHAPE)
    graph.op("FULLY_CONNECTED", [x, graph.constant("w", *held), ABSENT], [sums])
    graph.op("TANH", [sums], [y])
    return y


def graphs(*pairs):
    return Model(tuple(graph.model(outputs).graphs[0] for graph, outputs in pairs))


def recurrence(turns, dynamic=False):
    main, condition, body = GraphBuilder(), GraphBuilder(), GraphBuilder()
    x, start = main.input("x", "float32", SHAPE), main.constant("start", np.int32(0))
    ends = [main.tensor("out", "float32", SHAPE), main.tensor("count", "int32", ())]
    main.op("WHILE", [x, start], ends, cond_subgraph_index=1, body_subgraph_index=2)
    for graph in (condition, body):
        state, turn = graph.input("state", "float32", SHAPE), graph.input("turn", "int32", ())
    goes_on, following = condition.tensor("goes_on", "bool", ()), body.tensor("next", "int32", ())
    condition.op("LESS", [turn, condition.constant("turns", np.int32(turns))], [goes_on])
    body.op("ADD", [turn, body.constant("one", np.int32(1))], [following])
    updated = layer(body, state, dynamic)
    return graphs((main, ends), (condition, [goes_on]), (body, [updated, following]))


def branches():
    main, then, otherwise = GraphBuilder(), GraphBuilder(), GraphBuilder()
    inputs = [main.input("which", "bool", (1,)), main.input("x", "float32", SHAPE)]
    out = main.tensor("out", "float32", SHAPE)
    main.op("IF", inputs, [out], then_subgraph_index=1, else_subgraph_index=2)
    computed = layer(then, then.input("x", "float32", SHAPE), dynamic=True)
    x, copied = otherwise.input("x", "float32", SHAPE), otherwise.tensor("y", "float32", SHAPE)
    otherwise.op("REVERSE_V2", [x, otherwise.constant("axis", [1])], [copied])
    return graphs((main, [out]), (then, [computed]), (otherwise, [copied]))


@pytest.mark.parametrize("runtime", LITERT_PATHS)
@pytest.mark.parametrize("turns", [0, 3])
def test_a_loop_matches_litert(turns, runtime):
    rows = judging.judge(recurrence(turns), runtime)

    assert [row.verdict for row in rows] == ["within" if turns else "exact", "exact"]


def test_a_wrong_weight_in_the_body_that_litert_ran_is_caught():
    model = recurrence(3)
    wrong = nudged(model, model.graphs[2].keys.index("w"), 0.003, graph=2)

    assert fits(model, model) and not fits(model, wrong)


@pytest.mark.parametrize("runtime", LITERT_PATHS)
def test_a_long_loop_has_a_bound_that_litert_meets_and_a_wrong_weight_breaks(runtime):
    model = recurrence(30)
    wrong = nudged(model, model.graphs[2].keys.index("w"), 0.003, graph=2)

    assert fits(model, model, runtime) and not fits(model, wrong, runtime)


def test_a_loop_past_the_limit_is_unchecked(monkeypatch):
    monkeypatch.setattr(calls, "MAX_TURNS", 40)

    row = judging.judge(recurrence(41), "ref")[0]

    assert row.verdict == "unchecked" and "more than 40" in row.reason


@pytest.mark.parametrize("runtime", LITERT_PATHS)
def test_samples_that_take_different_branches_match_litert(runtime):
    x = np.random.default_rng(0).standard_normal((3, *SHAPE), np.float32)

    (row,) = judging.judge(branches(), runtime, {0: np.array([[False], [True], [False]]), 1: x})

    assert row.verdict == "within"
    assert ("asymmetric_even" if runtime == "litert" else "symmetric") in row.rules
