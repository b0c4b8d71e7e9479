import json
import signal

import pytest
from junitparser import JUnitXml

from flatbuf.tflite.writer import write_model
from tests.support import troubles
from tests.support.cli import workbench
from tests.support.needs import ROOT
from tests.support.sshd import serving
from tests.support.suites import make_project, statuses, suite, write
from tests.support.troubles import WatchedPython, eventually, is_running, script, stopped


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "project")


def test_each_targets_report_is_the_one_that_diff_gives(project):
    options = ("--runtime", "litert", "--runtime", "ref", "--samples", 3, "--tolerance", 1)
    workbench("diff", "bad/wraps.recipe", *options, "--json", "diff.json", cwd=project, expect=1)

    done = suite(project, "good", "bad", *options, expect=1)

    assert (done.report["schema"], done.report["passed"]) == (1, False)
    assert done.report["reports"][-1] == json.loads((project / "diff.json").read_text())
    assert done.stdout.endswith("FAIL  2 of 3 targets passed, 1 failed the gate.\n")
    assert "workbench explain bad/wraps.recipe --operand=y --runtime=litert" in done.stdout


def test_what_cannot_be_loaded_is_exit_2_and_the_rest_still_run(project):
    forms = ("--junit", "junit.xml", "--markdown", "summary.md")

    done = suite(project, "broken", "gone", "bad", "good", "--runtime", "litert", *forms, expect=2)

    assert [unloaded["name"] for unloaded in done.report["unloaded"]] == ["gone", "typo"]
    assert "broken/typo.recipe:4:" in done.stderr
    junit = JUnitXml.fromfile(str(project / "junit.xml"))
    assert (junit.tests, junit.errors, junit.failures) == (5, 2, 1)
    assert "ERROR: 2 of 5 targets passed" in (project / "summary.md").read_text()


@pytest.mark.slow
def test_a_runtimes_crash_is_exit_3_and_its_successor_serves_the_rest(project):
    (project / "aborts.tflite").write_bytes(write_model(troubles.aborting()))
    python = WatchedPython(project / "venv")
    runtime = "litert-builtin@venv:venv"

    done = suite(project, "aborts.tflite", "broken", "good", "--runtime", runtime, "-j1", expect=3)

    assert list(statuses(done.report).values()) == ["failed", "ok", "ok"]
    assert "crashed: it was killed by SIGABRT" in done.stderr
    assert len(python.pids) == 2  # It stayed open for the second good target.
    python.assert_all_gone()


@pytest.mark.slow
def test_the_death_of_a_jobs_own_process_costs_only_that_job(project):
    python = WatchedPython(project / "venv", "mkdir once 2>/dev/null && kill -KILL $PPID")

    done = suite(project, "good", "--runtime", "litert@venv:venv", "-j1", "--junit", "j", expect=3)

    assert list(statuses(done.report).values()) == ["failed", "ok"]
    assert "The job's own process was killed by SIGKILL" in done.stdout
    assert JUnitXml.fromfile(str(project / "j")).errors == 1
    python.assert_all_gone()


@pytest.mark.slow
def test_a_campaign_outlives_its_own_process_too_but_does_not_pass(project):
    WatchedPython(project / "venv", "mkdir once 2>/dev/null && kill -KILL $PPID")
    options = ("--runtime", "litert@venv:venv", "--only", "conv_dynamic", "--cases", 3, "-j1")

    done = workbench("fuzz", *options, "--json", "fuzz.json", cwd=project, expect=3)

    counts = json.loads((project / "fuzz.json").read_text())["counts"]["conv_dynamic"]
    assert (counts["unchecked"], sum(counts.values())) == (1, 3)
    assert "1 case got no verdict. conv_dynamic-0-0: The job's own process" in done.stderr


@pytest.mark.slow
def test_a_board_that_is_out_of_reach_is_tried_three_times_and_the_rest_go_on(project):
    ssh = script(project / "bin/ssh", "echo >>attempts; echo No route to host >&2; exit 255")
    runtimes = ("--runtime", "litert@ssh:board", "--runtime", "ref")

    done = suite(project, "Quant_Add_*", "good", *runtimes, env={"PATH": str(ssh.parent)}, expect=3)

    found = statuses(done.report)
    assert len(found) >= 12
    assert {(name, status) for (_, name), status in found.items()} == {
        ("litert@ssh:board", "failed"),
        ("ref", "ok"),
    }
    assert (project / "attempts").read_text() == "\n" * 3
    assert done.stdout.count("No route to host") == 1


@pytest.mark.slow
def test_a_board_behind_real_ssh_gets_one_connection_from_many_processes(project, tmp_path):
    with serving(tmp_path) as board:
        python = WatchedPython(board.cache / "litert")
        runtimes = ("--runtime", "litert@ssh:board", "--runtime", "litert")
        done = suite(project, "Quant_Add_*", *runtimes, "--jobs", 3, env={"PATH": board.path})

        assert len(board.clients) == 1
        python.assert_all_gone()
    for report in done.report["reports"]:
        there, here = report["runs"]
        assert (there["runtime"], there["operands"]) == ("litert@ssh:board", here["operands"])


def test_a_flag_at_its_default_still_beats_the_configuration(project):
    write(
        project / "workbench.toml", 'targets = ["bad"]\nruntimes = ["ref"]\nseed = 5\nsamples = 2'
    )

    (report,) = suite(project, "--seed", 0).report["reports"]

    assert (report["seed"], report["samples"], report["runs"][0]["runtime"]) == (0, 2, "ref")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--runtime", "litter"], 'Did you mean "litert"?'),
        (["--config", "gone.toml"], "gone.toml: cannot read"),
        (["--jobs", 2, "--scheduler", "127.0.0.1:1"], "--jobs cannot go with --scheduler"),
        (["--runtime=dump:x.npz", "--runtime=gpu@adb:unstarted"], "dump's samples to a device"),
        (["--junit", "good/abs.recipe"], "this is a file being read"),
        (["--junit", "suite.json"], "cannot share one file"),
    ],
)
def test_bad_usage_is_exit_2_before_anything_runs(project, arguments, message):
    done = suite(project, "good", *arguments, expect=2)

    assert message in done.stderr
    assert not (project / "build").exists()


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_leaves_no_process_and_keeps_what_was_finished(project, stop):
    endless, parents = project / "endless.tflite", project / "parents"
    endless.write_bytes(write_model(troubles.endless()))
    python = WatchedPython(project / "venv", f"echo $PPID >>{parents}")
    options = [f"--runtime=litert@venv:{python.folder}", f"--state={project / 'state'}", "-j1"]

    done = stopped(["suite", str(project / "good"), str(endless), *options], python, stop)

    assert done.returncode == (-stop if stop == signal.SIGKILL else 128 + stop)
    assert "Traceback" not in done.stderr
    python.assert_all_gone()
    eventually(lambda: not is_running(int(parents.read_text())))
    resumed = suite(project, project / "good", *options, "--resume")
    assert resumed.report["reused"] == ["abs", "dense"]


def test_a_report_never_replaces_the_configuration(project):
    (project / "workbench.toml").write_text('targets = ["good"]')
    workbench("suite", "--json=workbench.toml", cwd=project, expect=2)

    assert (project / "workbench.toml").read_text() == 'targets = ["good"]'


def test_empty_targets_do_not_stand_for_the_shipped_recipes(project):
    (project / "workbench.toml").write_text("targets = []")

    assert "targets is empty" in workbench("suite", cwd=project, expect=2).stderr


def test_a_default_path_that_refuses_is_left_out_unless_it_was_named(tmp_path):
    blockwise = ROOT / "examples/blockwise_int4"
    assert "litert-ref is left out" in workbench("suite", blockwise, cwd=tmp_path).stderr
    workbench(
        "suite", blockwise, "--runtime=litert", "--runtime=litert-ref", cwd=tmp_path, expect=3
    )
    workbench("record", blockwise, "-o", "goldens", cwd=tmp_path)
    assert "litert-ref is left out" in workbench("verify", "goldens", cwd=tmp_path).stderr
