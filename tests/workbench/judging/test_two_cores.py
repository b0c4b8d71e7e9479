"""Judging on several threads changes nothing but the time."""

import threading

import numpy as np
import pytest

from tests.support import judging
from tests.support.layers import replay_of
from workbench.judging import batches
from workbench.judging.comparison import compare
from workbench.judging.run_judge import RunJudge
from workbench.reports.json_format import to_json

NETWORK = "Net_SpeechDepthwise_I8_000"


@pytest.fixture
def overlapping(monkeypatch):
    def overlap():
        monkeypatch.setattr(batches, "_OVERLAP_FROM", 0)
        monkeypatch.setattr(batches, "usable_cores", lambda: 2)

    monkeypatch.setattr(batches, "usable_cores", lambda: 1)
    return overlap


@pytest.mark.parametrize("against", [None, "litert-ref"])
def test_the_report_is_the_same(overlapping, against):
    def report():
        runtimes = [judging.runtime(name) for name in ("litert", "litert-builtin")]
        baseline = against and judging.runtime(against)
        return to_json(compare(judging.workload(NETWORK, samples=130), runtimes, against=baseline))

    alone = report()
    overlapping()
    assert report() == alone


@pytest.mark.parametrize("sample", [0, 64, 129])
def test_one_wrong_element_is_found_in_any_batch(overlapping, sample):
    work = judging.workload(NETWORK, samples=130)
    graph, tensors = work.job.graph, judging.tensors(NETWORK, samples=130)
    assert len(list(work.batches())) > 2
    wrong = graph.keys[graph.ops[-1].outputs[0]]
    tensors[wrong][sample].flat[0] ^= np.int8(8)
    overlapping()
    (run,) = compare(work, [replay_of(tensors, graph)]).runs
    assert [row.name for row in run.produced if row.verdict == "unexplained"] == [wrong]


def test_a_failure_on_a_thread_is_raised_and_ends_them_all(overlapping, monkeypatch):
    def fail(*arguments):
        raise MemoryError(threading.current_thread().name)

    overlapping()
    monkeypatch.setattr(RunJudge, "judge", fail)
    with pytest.raises(MemoryError, match="judging"):
        judging.report(NETWORK, ["litert"], samples=2)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("judging")]
