"""The operators inside a loop or a branch. LiteRT runs them, with and without a planted fault."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.tflite.writer import write_model
from tests.kernels_ref.ops.subgraphs.test_control_flow import SHAPE, branches, recurrence
from tests.support import judging
from tests.support.runtimes import need_runtime
from workbench.inputs.scenario import LITERT_PATHS
from workbench.judging.comparison import compare
from workbench.judging.interiors import stepping
from workbench.runtimes.base import Runtime


class Faulty(Runtime):
    """LiteRT, with one operator changed in every model that it is given."""

    name, runs_any_model = "faulty", True

    def __init__(self, code, change):
        self._changed = lambda op: change(op) if op.code == code else op

    def open(self, job):
        graphs = (replace(g, ops=tuple(map(self._changed, g.ops))) for g in job.model.graphs)
        content = write_model(replace(job.model, graphs=tuple(graphs)))
        return judging.runtime("litert-ref").open(replace(job, content=content))


def with_relu(op):
    return replace(op, options={**op.options, "fused_activation_function": "RELU"})


def faulty_run(model, code, change):
    return compare(judging.workload(model, samples=2), [Faulty(code, change)]).runs[0]


def failing(rows):
    return [(row.subgraph, row.op_index, row.op) for row in rows if not row.passed]


@pytest.mark.parametrize("runtime", LITERT_PATHS)
def test_a_loop_that_no_bound_can_follow_is_judged_turn_by_turn(runtime):
    report = judging.report(recurrence(30, dynamic=True), [runtime], samples=2)

    (run,) = report.runs
    assert report.passed and not any("WHILE" in warning for warning in report.warnings)
    assert [row.op for row in run.inner] == ["LESS", "ADD", "FULLY_CONNECTED", "TANH"]
    assert [row.subgraph for row in run.inner] == [1, 2, 2, 2]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_fault_in_the_body_is_blamed_on_its_operator(dynamic):
    run = faulty_run(recurrence(3, dynamic), "FULLY_CONNECTED", with_relu)

    assert failing(run.inner) == [(2, 1, "FULLY_CONNECTED")]
    assert failing(run.produced) == [(0, 0, "WHILE")]
    assert "operator 1 FULLY_CONNECTED of subgraph 2" in run.produced[0].reason


def test_a_fault_two_levels_down_is_blamed_on_its_operator():
    inner, main = recurrence(3), GraphBuilder()
    ends = [main.tensor("out", "float32", SHAPE), main.tensor("count", "int32", ())]
    options = {"name": "test.loop", "decomposition_subgraph_index": 3}
    main.op("STABLEHLO_COMPOSITE", [main.input("x", "float32", SHAPE)], ends, **options)
    graphs = (main.model(ends).graphs[0], *inner.graphs[1:], inner.graphs[0])

    run = faulty_run(replace(inner, graphs=graphs), "FULLY_CONNECTED", with_relu)

    assert failing(run.inner) == [(3, 0, "WHILE"), (2, 1, "FULLY_CONNECTED")]
    assert "inside it, operator 1 FULLY_CONNECTED of subgraph 2" in run.produced[0].reason


def test_a_fault_of_the_caller_itself_is_not_excused_by_its_right_subgraphs():
    def swapped(op):
        return replace(op, options={"then_subgraph_index": 2, "else_subgraph_index": 1})

    run = faulty_run(branches(), "IF", swapped)

    assert failing(run.inner) == [] and run.produced[0].verdict == "unexplained"
    assert "then give other values" in run.produced[0].reason


def test_a_branch_that_no_sample_took_is_named():
    inputs = {0: np.zeros((1, 1), bool), 1: np.ones((1, *SHAPE), np.float32)}

    report = judging.report(branches(), ["litert"], inputs)

    assert any("no sample reached its subgraph 1" in warning for warning in report.warnings)


def test_a_loop_too_large_to_keep_is_judged_whole_and_says_so(monkeypatch):
    monkeypatch.setattr(stepping, "MAX_BYTES", 1000)

    report = judging.report(recurrence(30), ["litert"], samples=2)

    assert report.passed and not report.runs[0].inner
    assert any("judged only at its outputs" in warning for warning in report.warnings)


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["micro", "tflite-runtime"])
def test_a_loop_is_judged_inside_on_other_runtimes(runtime):
    (run,) = judging.report(recurrence(5), [need_runtime(runtime)]).runs

    assert run.passed and len(run.inner) == 4
