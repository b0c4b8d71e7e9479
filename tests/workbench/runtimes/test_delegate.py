"""`delegate:LIBRARY`, with a small real delegate that takes a model's first float ADD."""

from contextlib import closing

import pytest

from flatbuf.tflite.writer import write_model
from tests.support.runtimes import built_delegate
from tests.support.troubles import chain, svdf, trace_of
from workbench.commands.diff import diff
from workbench.commands.suite.check import Check
from workbench.commands.suite.plan import Entry
from workbench.inputs.scenario import Scenario
from workbench.judging.gate import Gate
from workbench.parallel.runtime_cache import RuntimeCache
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.failures import Refusal
from workbench.support.errors import RuntimeFailure


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return built_delegate(tmp_path_factory.mktemp("my @delegate"))


def test_its_options_reach_it_and_its_fault_is_laid_at_its_own_operator(library, monkeypatch):
    monkeypatch.chdir(library.parent)
    report = diff(write_model(chain()), ["delegate:libadder.so", f"delegate:{library},offset=0.01"])
    right, wrong = ([(row.delegated, row.passed) for row in run.produced] for run in report.runs)
    assert (right, wrong) == ([(True, True), (False, True)], [(True, False), (False, True)])
    assert any("ran 1 of 2 operators; the CPU ran the rest (MUL)" in w for w in report.warnings)


def test_a_delegate_that_takes_nothing_does_not_pass_on_the_cpus_results(library):
    with open_runtime(f"delegate:{library}") as runtime, pytest.raises(Refusal, match="took no"):
        trace_of(runtime, svdf())


@pytest.mark.parametrize(
    ("suffix", "said"), [(".2", "cannot open shared object"), (",device=absent", "no such device")]
)
def test_a_missing_library_or_device_is_not_blamed_on_the_model(library, suffix, said):
    with (
        open_runtime(f"delegate:{library}{suffix}") as runtime,
        pytest.raises(RuntimeFailure, match=said) as caught,
    ):
        trace_of(runtime, chain())
    assert caught.type is RuntimeFailure
    assert "Traceback" not in str(caught.value)


def test_a_pass_is_not_kept_for_resume_since_the_library_may_be_rebuilt(library, tmp_path):
    (model := tmp_path / "chain.tflite").write_bytes(write_model(chain()))
    entry = Entry("chain", str(model), (f"delegate:{library}",), Scenario(samples=1), Gate())
    with closing(RuntimeCache(60)) as cache:
        checked = Check(entry, entry.runtimes).run(cache)
    assert (checked.report.passed, checked.record) == (True, None)
