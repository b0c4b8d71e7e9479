"""The oracle is junitparser."""

from dataclasses import replace

import pytest
from junitparser import Error, Failure, JUnitXml, Skipped

from flatbuf.builder import GraphBuilder
from tests.support import reports
from tests.support.judging import report as judged
from workbench.judging.gate import Gate
from workbench.reports import junit
from workbench.reports.report import Unloaded


def parsed(*results):
    return JUnitXml.fromstring(junit.render(results).encode())


def problems(xml):
    return [(c.classname, c.name, type(r)) for suite in xml for c in suite for r in c.result]


def test_a_passing_report_has_a_case_for_each_operand_and_runtime():
    xml = parsed(reports.passing())
    assert [(suite.name, suite.tests) for suite in xml] == [("net.ref", 4), ("net.ref:single", 4)]
    assert problems(xml) == []


def test_several_results_keep_findings_failed_runs_and_unloaded_targets_apart():
    xml = parsed(reports.passing(), reports.failing(), Unloaded("broken", "broken:1:1: no\nhint"))
    assert problems(xml) == [
        ("net.absent", "run", Error),
        ("net.faulty.head", 'operator 3 CONV_2D -> "head/conv"', Failure),
        ("broken", "load", Error),
    ]
    written = xml.tests, xml.failures, xml.errors, xml.skipped
    xml.update_statistics()
    assert written == (xml.tests, xml.failures, xml.errors, xml.skipped) == (18, 1, 2, 0)


def test_a_failure_gives_the_figures_and_the_next_command():
    results = [r for suite in parsed(reports.failing()) for case in suite for r in case.result]
    assert results[-1].message.startswith(
        "unexplained: 18 of 432 elements differ, by up to 5 steps"
    )
    assert "workbench explain net --operand=head/conv --runtime=faulty" in results[-1].text


@pytest.mark.parametrize(("allowed", "outcome"), [(True, Skipped), (False, Failure)])
def test_an_unchecked_operand_never_passes_in_silence(allowed, outcome):
    g = GraphBuilder()
    g.op("CUSTOM", [g.input("x", "float32", [1])], [g.tensor("y", "float32", [1])])
    g.op("ABS", [0], [g.tensor("z", "float32", [1])])
    report = judged(g.model([1, 2]), ["ref"], gate=Gate(allow_unchecked=allowed))
    assert [kind for *_, kind in problems(parsed(report))] == [outcome]


def test_a_red_report_is_red_without_a_finding_too():
    assert parsed(replace(reports.passing(), passed=False)).failures == 1


@pytest.mark.parametrize("name", reports.HOSTILE)
def test_names_stay_text(name):
    text = reports.spelled(name)
    assert problems(parsed(reports.hostile(name), Unloaded(name, name))) == [
        (f"{text}.{text}2", "run", Error),
        (f"{text}.{text}.{text}", f'operator 3 CONV_2D -> "{text}"', Failure),
        (text, "load", Error),
    ]
