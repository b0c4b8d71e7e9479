"""pytest finds the plugin through the entry point in pyproject.toml, as it does when installed."""

import os
import tomllib

import numpy as np
import pytest

from flatbuf.tflite.writer import write_model
from tests.support.cli import workbench
from tests.support.float_models import in_int8, perceptron, samples
from tests.support.needs import ROOT
from tests.support.suites import make_project, write
from tests.support.troubles import WatchedPython, script

pytest_plugins = ["pytester"]


@pytest.fixture
def project(pytester, monkeypatch, tmp_path):
    points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    ((name, module),) = points["pytest11"].items()
    info = tmp_path / "site/tflite_workbench-0.dist-info"
    write(info / "METADATA", "Name: tflite-workbench\nVersion: 0\n")
    write(info / "entry_points.txt", f"[pytest11]\n{name} = {module}\n")
    monkeypatch.setenv("PYTHONPATH", f"{info.parent}:{ROOT}")
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    pytester.makeini("[pytest]\naddopts = -p no:hypothesispytest")
    return make_project(pytester.path)


def test_unless_asked_it_collects_nothing_and_imports_nothing(pytester, project):
    write(project / "workbench.toml", "not even TOML")
    pytester.makepyfile(
        """
        import sys

        def test_modules():
            ours = ("workbench", "flatbuf", "kernels_ref", "numpy", "typer")
            loaded = [name for name in sys.modules if name.partition(".")[0] in ours]
            assert loaded == ["workbench", "workbench.pytest_plugin"]
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_recipes_are_tests_and_a_failure_shows_the_report(pytester, project):
    python = WatchedPython(project / "venv")
    runtimes = ("--workbench-runtime=litert@venv:venv", "--workbench-runtime=ref")

    result = pytester.runpytest_subprocess(*runtimes, "-v")

    result.assert_outcomes(passed=5, failed=3)
    result.stdout.fnmatch_lines(
        [
            "bad/wraps.recipe::litert@venv:venv FAILED*",
            "good/dense/test.recipe::ref PASSED*",
            "FAIL  No known arithmetic explains 1 result.",
            "*workbench explain bad/wraps.recipe*",
            "broken/typo.recipe:4:*",
        ]
    )
    result.stdout.no_fnmatch_line("*collecting.py*")
    assert len(python.pids) == 1
    python.assert_all_gone()


@pytest.mark.slow
def test_under_xdist_it_follows_the_configuration_and_takes_named_models(pytester, project):
    workbench("compile", "good/dense", "-o", "dense.tflite", cwd=project)
    workbench("compile", "bad/wraps.recipe", "-o", "good/fixture.tflite", cwd=project)
    write(
        project / "pyproject.toml",
        """
        [tool.workbench]
        runtimes = ["litert", "litert-ref"]
        overrides = [
            { targets = ["bad"], runtimes = ["litert"], tolerances = ["255"] },
            { targets = ["good/dense"], inputs = ["gone.npy"] },
        ]
        """,
    )

    result = pytester.runpytest_subprocess("--workbench", "-n2", "good", "bad", "dense.tflite")

    result.assert_outcomes(passed=5, failed=2)
    result.stdout.fnmatch_lines(["*gone.npy: no such file*"])


@pytest.mark.slow
def test_under_xdist_a_device_takes_one_test_at_a_time(pytester, project, monkeypatch):
    log = project / "log"
    ssh = script(project / "bin/ssh", f"echo in >>{log}; sleep 1; echo out >>{log}; exit 255")
    monkeypatch.setenv("PATH", f"{ssh.parent}:{os.environ['PATH']}")

    result = pytester.runpytest_subprocess("--workbench-runtime=litert@ssh:board", "-n2", "good")

    result.assert_outcomes(failed=2)
    assert log.read_text().split() == ["in", "out"] * 2


@pytest.mark.slow
def test_the_assertion_needs_no_flag_and_fails_in_the_users_test(pytester, project):
    pytester.makepyfile(
        f"""
        import workbench

        def test_a_default_path_may_refuse_as_in_diff(workbench_check):
            report = workbench_check({str(ROOT / "examples/blockwise_int4")!r})
            assert any("litert-ref is left out" in text for text in report.warnings)

        def test_good(workbench_check):
            report = workbench_check(workbench.compile("good/dense"), workbench.Scenario(samples=2))
            assert (report.samples, len(report.runs)) == (2, 3)

        def test_bad(workbench_check):
            workbench_check("bad/wraps.recipe")
        """
    )

    result = pytester.runpytest_subprocess()

    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(['>*workbench_check("bad/wraps.recipe")', "E*FAIL  No known*"])


@pytest.mark.slow
def test_a_misspelt_runtime_is_a_usage_error(pytester, project):
    result = pytester.runpytest_subprocess("--workbench-runtime=litter")

    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(['*Did you mean "litert"?'])


def test_accuracy_and_budgets_fail_a_collected_model_and_the_fixture(pytester, project):
    (project / "m.tflite").write_bytes(write_model(in_int8(perceptron(), samples())))
    np.save(project / "clips.npy", samples(8))
    write(project / "workbench.toml", 'runtimes = ["ref"]\ninputs = ["clips.npy"]\nmax_flash = 99')
    pytester.makepyfile(
        test_mine="""
        def test_fits(workbench_check):
            workbench_check("m.tflite", max_flash=99_000)

        def test_accurate(workbench_check):
            workbench_check("m.tflite", max_flash=None, labels=range(8), min_top1=90)
        """
    )

    result = pytester.runpytest_subprocess("--workbench", "m.tflite", "test_mine.py")

    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["FAIL  The model needs * bytes of flash*", "*FAIL  Top-1 on ref*"])
