"""What `--resume` reuses, and each change that must stop it."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from tests.support.suites import make_project, save_random, suite, write
from tests.support.troubles import WatchedPython
from workbench.commands.suite import check as checking
from workbench.commands.suite.check import Check
from workbench.commands.suite.plan import Entry
from workbench.inputs.scenario import Scenario
from workbench.judging.gate import Gate
from workbench.parallel.runtime_cache import RuntimeCache

ENTRY = Entry("dense", "good/dense", ("ref",), Scenario(inputs=["x.npy"]), Gate())


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(make_project(tmp_path))
    return tmp_path


def checked(entry=ENTRY, earlier=None):
    with closing(RuntimeCache(60)) as cache:
        return Check(entry, entry.runtimes, earlier and earlier.encode()).run(cache)


def test_unchanged_work_gives_its_report_again():
    entry = replace(ENTRY, target="Net_SpeechDepthwise_I8_000", scenario=Scenario(samples=1))
    first = checked(entry)

    again = checked(entry, first.record)

    assert again.is_reused and again.report == first.report and again.report.blocks


CHANGES = {
    "recipe data": lambda p, patch: save_random(p / "good/dense/w.npy", (3, 5), seed=1),
    "samples": lambda p, patch: save_random(p / "x.npy", (3, 4, 5), seed=1),
    "blocks": lambda p, patch: write(
        p / "good/dense/blocks.toml", 'schema = 1\n[[blocks]]\nname = "a"\noperators = [0]'
    ),
    "our version": lambda p, patch: patch.setattr(checking, "__version__", "99"),
    "runtime version": lambda p, patch: patch.setattr(
        "workbench.runtimes.reference.__version__", "99"
    ),
    "machine": lambda p, patch: patch.setattr("platform.machine", lambda: "riscv64"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_what_was_run_runs_it_again(project, monkeypatch, change):
    record = checked().record
    assert checked(earlier=record).is_reused

    CHANGES[change](project, monkeypatch)

    assert not checked(earlier=record).is_reused


@pytest.mark.parametrize(
    "change",
    [
        {"gate": Gate(require="exact")},
        {"gate": Gate(tolerances=["1"])},
        {"scenario": replace(ENTRY.scenario, samples=2)},
        {"scenario": replace(ENTRY.scenario, sequence=True)},
        {"runtimes": ("ref:single",)},
    ],
)
def test_other_options_run_it_again(project, change):
    assert not checked(replace(ENTRY, **change), checked().record).is_reused


def test_a_damaged_newer_or_failed_record_runs_it_again(project):
    text = checked().record
    record = json.loads(text)
    others = [[], {}, record | {"schema": 2}, record | {"report": 1}, record | {"report": {}}]
    others.append(record | {"report": record["report"] | {"passed": False}})

    for other in (text[:-20], *map(json.dumps, others)):
        assert not checked(earlier=other).is_reused


def test_the_program_reuses_passes_only_and_only_when_asked(project):
    arguments = (project, "good", "bad", "--runtime", "litert", "-j1")
    first = suite(*arguments, expect=1)

    resumed = suite(*arguments, "--resume", expect=1)

    assert resumed.report == first.report | {"reused": ["abs", "dense"]}
    assert "2 came from an earlier run" in resumed.stdout
    assert suite(*arguments, expect=1).report["reused"] == []


@pytest.mark.slow
def test_a_runtime_that_has_gone_fails_and_its_earlier_passes_are_forgotten(project):
    WatchedPython(project / "venv", "[ -e unplugged ] && exit 1")
    arguments = (project, "good", "--runtime", "litert@venv:venv", "--resume")
    suite(*arguments)

    (project / "unplugged").touch()
    suite(*arguments, expect=3)
    (project / "unplugged").unlink()

    assert suite(*arguments).report["reused"] == []


@pytest.mark.slow
def test_a_state_folder_that_cannot_be_written_is_one_warning(project):
    done = suite(project, "good", "--runtime", "ref", "--state", "x.npy", "--resume", "-j1")

    assert done.stderr.count("Results are not kept for --resume") == 1
