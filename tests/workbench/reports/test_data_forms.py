"""CSV and the Model Explorer overlay."""

import csv
import io
import json
from dataclasses import replace

import pytest

from tests.support import reports
from workbench.reports import csv_format, overlay
from workbench.reports.report import ModelInfo, Verdict


def lines(report):
    return list(csv.DictReader(io.StringIO(csv_format.render(report), newline="")))


def test_csv_has_every_operand_of_every_run_and_the_planted_fault():
    found = lines(reports.failing())
    assert [line["runtime"] for line in found] == ["ref:single"] * 7 + ["faulty"] * 7 + ["absent"]
    (fault,) = [line for line in found if line["passed"] == "false"]
    wanted = "name", "block", "shape", "verdict", "introduced_mismatches", "introduced_max_steps"
    assert [fault[column] for column in wanted] == [
        *("head/conv", "head", "[1,6,6,4]", "unexplained", "18", "5")
    ]
    assert found[-1]["status"] == "failed"
    assert "not connected" in found[-1]["reason"]


def test_csv_leaves_negative_numbers_alone_and_gives_a_parameter_its_owner():
    weights = next(line for line in lines(reports.failing()) if line["name"] == "w")
    assert int(weights["range_min"]) == reports.network().graphs[0].tensors[5].data.min() < 0
    assert weights["block"] == "stem"


@pytest.mark.parametrize("name", reports.HOSTILE)
def test_csv_names_stay_text(name):
    found = lines(reports.hostile(name))
    text = "'" * name.startswith("=") + reports.spelled(name)
    assert len(found) == 8
    assert {found[4][column] for column in ("model", "runtime", "block", "name")} == {text}


@pytest.mark.parametrize("start", ["=", "+", "-", "@", " =", "＝"])
def test_csv_defuses_a_formula(start):
    report = replace(reports.passing(), model=ModelInfo(f"{start}SUM(A1)", ""))
    assert lines(report)[0]["model"] == f"'{start}SUM(A1)"


def test_overlay_gives_each_operator_its_worst_runtime():
    results = json.loads(overlay.render(reports.report_of("ref", reports.Faulty("f"))))["main"][
        "results"
    ]
    values = {index: node["value"] for index, node in results.items()}
    assert values == dict(zip(reports.NAMES, (0, 0, 0, reports.PLANTED), strict=True))
    assert results["head/conv"]["bgColor"] != results["stem/conv"]["bgColor"]


def test_overlay_does_not_show_an_unchecked_operator_as_zero():
    run = reports.passing().runs[0]
    row = replace(run.produced[0], verdict=Verdict.UNCHECKED, introduced=None)
    report = replace(reports.passing(), runs=[replace(run, operands=[row])])
    assert (
        json.loads(overlay.render(report))["main"]["results"]["stem/conv"]["value"] == "unchecked"
    )
