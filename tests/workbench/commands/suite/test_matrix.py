import random
from dataclasses import replace

import pytest

from tests.support import reports
from workbench.commands.suite import matrix
from workbench.commands.suite.result import SuiteReport
from workbench.reports.report import ModelInfo, Run, Unloaded
from workbench.support.text import width


def target(name, runs):
    passed = all(run.passed for run in runs)
    return replace(reports.passing(), model=ModelInfo(name, ""), runs=runs, passed=passed)


def suite_of(targets, unloaded=()):
    passed = all(report.passed for report in targets) and not unloaded
    return SuiteReport(passed=passed, reports=targets, unloaded=unloaded, reused=[], warnings=[])


@pytest.fixture(scope="module")
def good():
    return reports.passing().runs[0]


@pytest.fixture(scope="module")
def bad():
    return next(run for run in reports.failing().runs if run.status == "ok" and not run.passed)


def test_a_few_failures_among_150_are_named_and_the_passes_fold(good, bad):
    bad = replace(bad, runtime=good.runtime)
    suite = suite_of([target(f"net{n}", [bad if n in (7, 99) else good]) for n in range(150)])

    lines = [" ".join(line.split()) for line in matrix.render(suite).splitlines()]

    assert len(lines) < 25
    assert {"FAIL net7 ! unexplained", "FAIL net99 ! unexplained"} <= set(lines)
    assert f"PASS net0 and 147 more {good.verdict}" in lines
    assert lines[-1] == "FAIL 148 of 150 targets passed, 2 failed the gate."
    assert matrix.render(suite, verbose=True).count("  PASS  net") == 148


@pytest.mark.parametrize(("runtimes", "most_lines"), [(1, 65), (3, 75), (4, 80), (9, 115)])
def test_a_suite_in_which_everything_goes_wrong_still_fits(good, bad, runtimes, most_lines):
    rng = random.Random(0)

    def run(number):
        failed = Run(runtime="", status="failed", message=f"{rng.random()}\n" + "why " * 200)
        name = f"tflite-runtime-builtin@ssh:pi@garage-{number}"
        return replace(rng.choice([good, bad, failed]), runtime=name)

    targets = [target(f"{'模型' * 40}{n}", list(map(run, range(runtimes)))) for n in range(150)]
    suite = suite_of(targets, [Unloaded("gone", "No such file.")])

    lines = matrix.render(suite).splitlines()

    assert len(lines) <= most_lines
    assert max(map(width, matrix.render(suite, verbose=True).splitlines() + lines)) <= 100
    assert not any("!" in line and "..." in line.partition("!")[2] for line in lines)


def test_a_name_cannot_steer_the_terminal_or_forge_a_line(bad):
    name = "a\x1b[2J\nPASS  all is well"

    text = matrix.render(suite_of([target(name, [bad])], [Unloaded(name, name)]))

    assert "\x1b" not in text
    assert not any(line.startswith("PASS") for line in text.splitlines())
