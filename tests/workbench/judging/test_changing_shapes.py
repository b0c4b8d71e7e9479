"""Operands whose shape depends on the sample's values. LiteRT is the oracle."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from tests.support import judging
from workbench.inputs.scenario import LITERT_PATHS
from workbench.judging.comparison import compare
from workbench.runtimes.reference import ReferenceRuntime

# An empty first sample is the hardest.
SAMPLES = {0: np.int8([[1] * 6, [1, 2, 3, 4, 5, 6], [9, 9, 7, 7, 5, 5]])}
SAMPLES[1] = np.array([[0] * 6, [1] * 6, [1, 0, 1, 0, 0, 1]], bool)


def masked():
    """The chosen values of x, requantized by 0.25, where the rules disagree."""
    graph, quant = GraphBuilder(), Quant.of(0.25)
    x, mask = graph.input("x", "int8", (6,), quant), graph.input("mask", "bool", (6,))
    places, chosen = graph.tensor("places", "int64", ()), graph.tensor("chosen", "int8", (), quant)
    y = graph.tensor("y", "int8", (), Quant.of(1.0))
    graph.op("WHERE", [mask], [places])
    graph.op("GATHER_ND", [x, places], [chosen])
    graph.op("QUANTIZE", [chosen], [y])
    return graph.model([y])


@pytest.mark.parametrize("runtime", LITERT_PATHS)
def test_every_sample_of_litert_is_judged(runtime):
    rows = judging.judge(masked(), runtime, SAMPLES)

    assert [(row.passed, row.introduced.elements) for row in rows] == [(True, 9)] * 3


def test_the_builtin_dequantize_splits_at_a_place_that_moves_with_the_length():
    graph, quant = GraphBuilder(), Quant.of(0.0235, -3)
    x, mask = graph.input("x", "int8", (64,), quant), graph.input("mask", "bool", (64,))
    places, chosen = graph.tensor("places", "int64", ()), graph.tensor("chosen", "int8", (), quant)
    graph.op("WHERE", [mask], [places])
    graph.op("GATHER_ND", [x, places], [chosen])
    graph.op("DEQUANTIZE", [chosen], [y := graph.tensor("y", "float32", ())])
    lengths = np.array([3, 32, 23, 47, 15, 62, 7, 39])
    values = np.random.default_rng(0).integers(-128, 128, (8, 64), np.int8)

    rows = judging.judge(
        graph.model([y]), "litert-builtin", {x: values, mask: np.arange(64) < lengths[:, None]}
    )

    assert [(split.rule, split.width) for split in rows[-1].splits] == [("offset_last+double", 8)]


class Faulty(ReferenceRuntime):
    """Reverses the places of the last sample."""

    def open(self, job):
        session = super().open(job)
        run = session.run

        def faulty(inputs, samples):
            trace = run(inputs, samples)
            if trace.values[2].shape[1] == 3:
                trace.values[2] = trace.values[2][:, ::-1]
            return trace

        session.run = faulty
        return session


def test_a_fault_in_a_sample_of_another_shape_is_unexplained():
    report = compare(judging.workload(masked(), SAMPLES), [Faulty("faulty")])

    row = report.runs[0].produced[0]
    assert (row.verdict, row.introduced.mismatches) == ("unexplained", 2)
