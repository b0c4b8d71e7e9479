"""Models that some of LiteRT's paths refuse, or all of them."""

import shlex
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from tests.support.one_operator import single
from workbench.commands.diff import diff
from workbench.inputs.scenario import LITERT_PATHS, Scenario
from workbench.inputs.targets import Target
from workbench.judging.refusals import without_refusers
from workbench.runtimes import worker
from workbench.runtimes.failures import Refusal
from workbench.synthetic.case import draw_case
from workbench.synthetic.cases.custom import add_custom

BLOCKWISE = Target.of(draw_case("fully_connected_blockwise", 0, 0).model, "blockwise")


def custom(name):
    graph = GraphBuilder()
    x, y = graph.input("x", "float32", (4,)), graph.tensor("y", "float32", (4,))
    add_custom(graph, name, [x], [y], b"")
    return Target.of(graph.model([y]), "custom")


def test_a_default_path_that_refuses_is_left_out_and_named():
    report = diff(BLOCKWISE)

    assert report.exit_code == 0
    assert [run.runtime for run in report.runs] == ["litert", "litert-builtin"]
    assert any(warning.startswith("litert-ref is left out") for warning in report.warnings)


def test_a_path_that_the_user_named_may_not_refuse():
    assert diff(BLOCKWISE, list(LITERT_PATHS)).exit_code == 3


@pytest.mark.parametrize(
    ("name", "advice"),
    [("ethos-u", "Vela has compiled"), ("SignalRfft", "--runtime micro"), ("Mine", "dump:PATH")],
)
def test_when_every_path_refuses_a_custom_operator_the_way_out_is_named(name, advice):
    report = diff(custom(name))

    assert report.exit_code == 3 and advice in report.warnings[-1]


def test_the_suggested_shape_makes_an_open_size_run():
    weights, bias = np.ones((2, 1, 20, 1), np.float32), np.zeros(2, np.float32)
    model = single("CONV_2D", "float32", (1, 1, 20, 1), weights, bias, padding="VALID")
    x, *others = (graph := model.graphs[0]).tensors
    x = replace(x, name="my audio", shape=(1, 1, 1, 1), shape_signature=(-1, 1, -1, 1))
    target = Target.of(replace(model, graphs=(replace(graph, tensors=(x, *others)),)), "open")

    advice = diff(target, "litert-ref").warnings[-1]

    assert shlex.split(advice.partition("as in")[2]) == ["--shape=my audio=1,1,32,1"]
    assert diff(target, scenario=Scenario(shapes={"my audio": (1, 1, 32, 1)})).passed


def test_a_shortage_of_memory_is_no_refusal_of_the_model():
    report = diff(BLOCKWISE, list(LITERT_PATHS))
    short = {"litert-ref": Refusal("litert-ref refused the model:\n  Failed to allocate memory")}

    assert without_refusers(report, short).exit_code == 3


def test_a_worker_that_runs_out_of_memory_ends_and_says_so():
    def load(*arguments):
        raise MemoryError

    with pytest.raises(SystemExit, match="not enough memory"):
        worker._load(SimpleNamespace(Loaded=load), b"", {})
