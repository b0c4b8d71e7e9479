"""Letting the runtimes work ahead changes nothing but the time."""

from dataclasses import replace

import pytest

from flatbuf.edit import tapped
from flatbuf.tflite.writer import write_model
from tests.support import judging
from tests.support.needs import corpus
from tests.support.runtimes import need_runtime
from tests.support.troubles import aborting, assert_is_chain, chain, endless, refused, trace_of
from workbench.judging import batches
from workbench.judging.comparison import compare
from workbench.reports.json_format import to_json
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.client import Client
from workbench.support.errors import RuntimeFailure

NETWORK = "Net_SpeechDepthwise_I8_000"
OTHERS = ["tflite-runtime:2.9", "tensorflow", "micro", "litert-builtin@qemu:pi4"]


@pytest.fixture
def cores(monkeypatch):
    """Sets their number, and gives the list of the requests that are then sent ahead."""
    started, tell = [], Client.tell

    def noted(client, request, *arguments):
        started.extend([request["model"]] * (request["do"] == "start"))
        tell(client, request, *arguments)

    def use(number):
        monkeypatch.setattr(batches, "usable_cores", lambda: number)
        return started

    monkeypatch.setattr(batches, "_AHEAD_FROM", 0)
    monkeypatch.setattr(Client, "tell", noted)
    return use


@pytest.mark.parametrize("against", [None, "litert-ref"])
def test_the_report_is_the_same(cores, against):
    def report():
        runtimes = [judging.runtime(name) for name in ("litert", "litert-builtin")]
        baseline = against and judging.runtime(against)
        return to_json(compare(judging.workload(NETWORK, samples=130), runtimes, against=baseline))

    started = cores(1)
    alone = report()
    assert not started
    cores(2)
    assert report() == alone
    assert started.count("tapped") == started.count("untouched") >= 6


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHERS)
def test_so_it_is_on_other_runtimes_and_with_state_carried(cores, name):
    model = corpus("models/tflite-micro/trained_lstm_int8.tflite")

    def report():
        return judging.report(model, [need_runtime(name)], samples=5, sequence=True)

    cores(1)
    alone = report()
    started = cores(2)
    assert alone.completed_runs and to_json(report()) == to_json(alone)
    assert len(started) == (0 if name == "micro" else 10)


@pytest.mark.slow
def test_a_tapped_copy_that_is_not_the_model_cannot_pass(cores, monkeypatch):
    """The two copies run on two threads, and must not be taken for each other."""
    path = corpus("models/tflite-micro/mobilenet_v2_quantized_1x3x224x224.tflite")
    work = judging.workload(path, samples=4)
    model, graph = work.job.model, work.job.graph
    tensors, at = list(graph.tensors), graph.ops[-1].inputs[1]
    tensors[at] = replace(tensors[at], data=tensors[at].data // 2)
    other = write_model(tapped(replace(model, graphs=(replace(graph, tensors=tuple(tensors)),))))
    monkeypatch.setattr("workbench.runtimes.tapping.tapped_pieces", lambda *arguments: [other])
    started = cores(2)

    (run,) = compare(work, [judging.runtime("litert")]).runs

    assert started and not run.passed
    assert [row.index for row in run.produced if "untouched" in (row.reason or "")] == [
        *graph.outputs
    ]


@pytest.mark.parametrize(
    ("model", "message"),
    [(refused, "NoSuchOperator"), (aborting, "SIGABRT"), (endless, "did not answer within 1 s")],
)
def test_a_failure_is_raised_by_the_run_and_the_runtime_recovers(model, message):
    with open_runtime("litert-builtin", timeout=1) as runtime:
        work = judging.workload(model())
        with runtime.open(work.job) as session, pytest.raises(RuntimeFailure, match=message):
            session.start(*next(work.batches()))
            session.run(*next(work.batches()))
        assert_is_chain(trace_of(runtime, chain()))


def test_a_batch_that_was_started_and_left_is_not_given_to_the_next_model():
    with open_runtime("litert-builtin") as runtime:
        work = judging.workload(chain(), seed=7)
        with runtime.open(work.job) as session:
            session.run(*next(work.batches()))
            session.start(*next(work.batches()))
        assert_is_chain(trace_of(runtime, chain()))
