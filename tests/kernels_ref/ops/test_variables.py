"""Streaming models. LiteRT and TFLite Micro are the oracles."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.edit import sliced
from flatbuf.model import Model
from tests.support import judging
from tests.support.runtimes import need_runtime
from tests.support.shipped import shipped
from workbench.commands.diff import diff
from workbench.commands.goldens.recording import record
from workbench.commands.goldens.verifying import verify
from workbench.inputs.scenario import LITERT_PATHS, Scenario
from workbench.inputs.targets import Target
from workbench.judging.comparison import compare
from workbench.runtimes.base import Runtime
from workbench.synthetic.case import draw_case

STREAM = draw_case("streaming", 0, 0).model
GRAPH = STREAM.graphs[0]
CODES = [op.code for op in GRAPH.ops]
READ, ASSIGN = CODES.index("READ_VARIABLE"), CODES.index("ASSIGN_VARIABLE")


class Swapped(Runtime):
    """LiteRT, running another model than the one that it is judged for."""

    name = "faulty"

    def __init__(self, model):
        self._content = Target.of(model, "other").content

    def open(self, job):
        return judging.runtime("litert-ref").open(replace(job, content=self._content))


def with_ops(ops):
    return Model((replace(GRAPH, ops=tuple(ops)), *STREAM.graphs[1:]))


def failures(report):
    return [(row.op, row.verdict) for run in report.runs for row in run.produced if not row.passed]


@pytest.mark.parametrize("sequence", [False, True])
@pytest.mark.parametrize("runtime", LITERT_PATHS)
def test_what_litert_reads_is_what_our_executor_reads(runtime, sequence):
    theirs, ours = (judging.tensors(STREAM, name, sequence=sequence) for name in (runtime, "ref"))

    assert np.array_equal(theirs["past"], ours["past"])
    assert (ours["past"] != ours["past"][0]).any() == sequence
    assert judging.report(STREAM, [runtime], sequence=sequence).passed


@pytest.mark.parametrize("sequence", [False, True])
def test_a_store_that_is_lost_is_blamed_on_the_variable(sequence):
    forgetful = Swapped(with_ops(op for op in GRAPH.ops if op.code != "ASSIGN_VARIABLE"))

    report = compare(judging.workload(STREAM, sequence=sequence), [forgetful])

    assert failures(report) == [("READ_VARIABLE", "unexplained")]
    assert sequence or f"operator {ASSIGN} (ASSIGN_VARIABLE)" in report.runs[0].produced[0].reason


def test_a_read_after_a_store_gives_the_new_value():
    late = len(GRAPH.tensors)
    tensors = (*GRAPH.tensors, replace(GRAPH.tensors[GRAPH.ops[READ].outputs[0]], name="late"))
    ops = (*GRAPH.ops, replace(GRAPH.ops[READ], outputs=(late,)))
    graph = replace(GRAPH, tensors=tensors, ops=ops, outputs=(*GRAPH.outputs, late))
    model = Model((graph, *STREAM.graphs[1:]))

    assert judging.report(model, sequence=True).passed


@pytest.mark.parametrize("sequence", [False, True])
def test_a_dump_is_judged_and_a_state_that_was_not_reset_or_not_kept_fails(sequence, tmp_path):
    for name, carried in (("right", sequence), ("wrong", not sequence)):
        np.savez(tmp_path / name, **judging.tensors(STREAM, sequence=carried))
    right, wrong = (f"dump:{tmp_path}/{name}.npz" for name in ("right", "wrong"))

    def report(name):
        return diff(Target.of(STREAM, "stream"), name, Scenario(sequence=sequence))

    assert report(right).passed
    assert failures(report(wrong)) == [("READ_VARIABLE", "unexplained")]


@pytest.mark.parametrize("sequence", [False, True])
def test_goldens_hold_the_state(sequence, tmp_path):
    record(Target.of(STREAM, "stream"), tmp_path / "g", scenario=Scenario(sequence=sequence))

    assert verify(tmp_path / "g", ["litert-ref"]).passed


def test_a_slice_that_reads_a_variable_also_stores_in_it():
    codes = [op.code for op in sliced(STREAM, 0, [READ]).model.graphs[0].ops]

    assert codes == ["CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"]


def test_a_variable_without_a_first_value_is_unchecked():
    rows = judging.judge(with_ops(GRAPH.ops[1:]), "ref")

    assert rows[0].verdict == "unchecked" and "nothing was stored" in rows[0].reason


@pytest.mark.slow
@pytest.mark.parametrize("sequence", [False, True])
def test_a_shipped_wake_word_is_exact_on_micro(sequence):
    rows = judging.judge(
        shipped("pymicro-wakeword/alexa"), need_runtime("micro"), sequence=sequence
    )

    assert {row.verdict for row in rows} == {"exact"}
    assert sum(row.op == "READ_VARIABLE" for row in rows) == 6
