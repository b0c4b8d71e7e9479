"""The fuzzer as a user runs it. The oracle is LiteRT."""

import json

import pytest

from tests.support import judging
from tests.support.cli import workbench
from workbench.commands.fuzz.saving import save_trial
from workbench.commands.fuzz.trial import CaseId, try_case
from workbench.inputs.scenario import LITERT_PATHS
from workbench.inputs.targets import load_target
from workbench.runtimes.replay import Replay


def fuzz(folder, *options, expect=None):
    done = workbench("fuzz", *options, "-o", "found", "--json", "f.json", cwd=folder, expect=expect)
    return done, json.loads((folder / "f.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("runtime", LITERT_PATHS)
def test_a_seeded_run_leaves_nothing_unexplained_but_known_faults(tmp_path, runtime):
    _, campaign = fuzz(tmp_path, "--runtime", runtime, "--cases", 600, "--seed", 5, "--jobs", 1)
    assert sum(sum(counts.values()) for counts in campaign["counts"].values()) == 600
    gaps = [t for t in campaign["notable"] if t["result"] in ("unexplained", "unchecked")]
    assert [trial for trial in gaps if not trial["faults"]] == []


def test_the_add_wrap_around_is_found_and_saved_as_a_recipe_that_shows_it(tmp_path):
    options = "--runtime", "litert-builtin", "--only", "extreme*", "--cases", 25
    done, campaign = fuzz(tmp_path, *options, expect=1)

    case = next(trial["case"] for trial in campaign["notable"] if trial["faults"] == ["add-wrap"])
    folder = tmp_path / "found" / "{generator}-{seed}-{number}".format(**case)
    assert "add-wrap" in done.stdout
    again = "diff", ".", "--input", "input.npz", "--runtime"
    workbench(*again, "litert-builtin", cwd=folder, expect=1)
    workbench(*again, "litert-ref", cwd=folder)


def test_a_time_budget_ends_a_campaign(tmp_path):
    options = "--runtime", "ref", "--seconds", 0.2, "--cases", 10**9, "--only", "graph"
    _, campaign = fuzz(tmp_path, *options, expect=0)
    assert 0 < campaign["counts"]["graph"]["exact"] < 10**9


def test_a_misspelt_generator_is_refused():
    assert 'Did you mean "graph"' in workbench("fuzz", "--only", "grap", expect=2).stderr


def test_a_runtime_that_refuses_every_case_does_not_pass(tmp_path):
    options = "--runtime", "exec:sh -c 'echo no room; exit 2'", "--cases", 2, "--jobs", 1
    done, _ = fuzz(tmp_path, *options, expect=1)
    assert done.stdout.startswith("FAIL  Nothing was checked") and "no room" in done.stdout


def test_a_case_that_is_wrong_on_outputs_alone_is_saved_whole(tmp_path):
    case = CaseId("graph", 0, 0)
    graph, given = case.draw().graph, judging.tensors(case.draw(), "ref")
    runtime = Replay("device", {graph.outputs[-1]: ~given[graph.keys[graph.outputs[-1]]]})
    trial = try_case(case, runtime)
    save_trial(trial, runtime, tmp_path / "case")
    assert trial.result == "unexplained"
    assert len(load_target(tmp_path / "case").model.graphs[0].ops) == len(graph.ops) > 1
