from dataclasses import replace

import pytest

from tests.support import reports
from workbench.reports import junit, markdown, terminal
from workbench.reports.report import AppFault


@pytest.mark.parametrize(
    "render", [terminal.render, lambda r: markdown.render([r]), lambda r: junit.render([r])]
)
def test_an_app_fault_fails_its_run_and_comes_before_any_operand(render):
    report = reports.report_of("ref", reports.Faulty("faulty"))
    run = replace(report.runs[0], app_faults=[AppFault("signedness", "It fed uint8 bytes.")])
    assert report.runs[0].passed and not run.passed
    text = render(replace(report, runs=[run, report.runs[1]]))
    assert text.index("It fed uint8 bytes.") < text.index("head/conv")
