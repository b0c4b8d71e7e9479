"""Saved reports, their schema (the oracle is jsonschema), and `workbench report`."""

import json
import random
import re
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from flatbuf.errors import InputError
from tests.support import reports
from tests.support.cli import workbench
from tests.support.judging import report as judged
from tests.support.needs import ROOT
from workbench.reports import csv_format, html, junit, markdown, overlay, saved, terminal
from workbench.reports.json_format import to_json
from workbench.runtimes.catalog import open_runtime

VERSION_1 = Path(__file__).with_name("report_v1.json")
"""Written by the first release. Never regenerate it: later releases must go on opening it."""
SCHEMA = ROOT / "docs" / "report.schema.json"
FORMS = ("json", "html", "junit", "markdown", "csv", "overlay")
MINIMAL = """
{"schema": 1, "passed": true, "samples": 8, "seed": 0, "model": {"sha256": "0"}, "warnings": [],
 "runs": [{"runtime": "litert", "status": "ok", "version": "2", "machine": "x86_64", "operands": [
   {"subgraph": 0, "index": 3, "name": "Identity", "role": "output", "dtype": "int8",
    "shape": [1, 26, 26, 64], "op": "DEPTHWISE_CONV_2D", "op_index": 0, "delegated": true,
    "verdict": "explained", "rules": ["fp32"],
    "introduced": {"elements": 346112, "mismatches": 150, "max_steps": 1},
    "accumulated": {"elements": 346112, "mismatches": 150, "max_steps": 1},
    "error": {"max_steps": 0.5, "mean_steps": 0.0, "rms_steps": 0.289, "clipped": 0.07},
    "channels": [{"max_steps": 0.5, "mean_steps": 0.0, "rms_steps": 0.289, "clipped": 0.05,
                  "mismatches": 2}]}]}]}"""


@cache
def validator():
    schema = json.loads(SCHEMA.read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def load(folder, text):
    (folder / "saved.json").write_text(text)
    return saved.load_report(folder / "saved.json")


def render_all(report):
    texts = [form.render(report) for form in (html, csv_format, overlay, terminal)]
    texts += [junit.render([report]), markdown.render([report]), to_json(report)]
    return [text.encode() for text in texts]


def test_the_published_schema_is_current():
    hint = "run: workbench report --schema > docs/report.schema.json"
    assert workbench("report", "--schema").stdout == SCHEMA.read_text(), hint


@pytest.mark.parametrize(
    "make",
    [
        reports.failing,
        lambda: reports.hostile(reports.HOSTILE[5]),
        lambda: reports.report_of("ref:single", against=open_runtime("ref")),
        lambda: judged("Quant_DepthwiseConv2D_I8_000", samples=2),
        lambda: judged("Quant_Dequantize_I8_000", samples=2),
    ],
)
def test_a_real_report_is_valid_and_comes_back_equal(make, tmp_path):
    report = make()
    validator().validate(json.loads(to_json(report)))
    assert load(tmp_path, to_json(report)) == report
    assert all(render_all(report))


def test_the_stored_first_version_opens():
    validator().validate(json.loads(VERSION_1.read_text()))
    report = saved.load_report(VERSION_1)
    ((run, row),) = report.findings()
    assert (run.runtime, row.key, row.introduced.mismatches) == ("faulty", "head/conv", 18)
    assert [block.name for block in report.blocks] == ["stem", "body", "head"]
    assert all(render_all(report))


def test_a_minimal_report_with_unknown_fields_opens(tmp_path):
    text = MINIMAL.replace('"seed"', '"new": {}, "seed"').replace('"op":', '"newer": 1, "op":')
    validator().validate(json.loads(text))
    report = load(tmp_path, text)
    assert "150 (1)" in terminal.render(report)
    assert all(b"150" in form for form in render_all(report)[:4])


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"schema": 1', '"schema": 2', "has schema 2, and this release reads up to 1"),
        ('"schema": 1,', "", 'not a report: it has no "schema"'),
        ('"samples": 8', '"samples": "8"', "samples: Expected `int`, got `str`"),
        ('"passed": true', '"passed": 1', "passed: Expected `bool`, got `int`"),
        (
            '"explained"',
            '"fine"',
            "[0].verdict: Invalid enum value 'fine'. Choose from exact, explained",
        ),
        ('"op_index": 0,', "", "runs[0].operands[0]: Object missing required field `op_index`"),
        ('"mismatches": 2', '"mismatches": null', "channels[0].mismatches: Expected `int`"),
        ('["fp32"]', '"fp32"', "rules: Expected `array`"),
    ],
)
def test_the_reader_and_the_schema_refuse_the_same(tmp_path, old, new, complaint):
    text = MINIMAL.replace(old, new)
    assert not validator().is_valid(json.loads(text))
    with pytest.raises(InputError, match=rf"saved\.json: .*{re.escape(complaint)}"):
        load(tmp_path, text)


@pytest.mark.parametrize(
    "text", ["", "[]", MINIMAL[:200], "[" * 100_000, MINIMAL.replace("0.07", "NaN")], ids=len
)
def test_other_text_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"saved\.json: "):
        load(tmp_path, text)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(saved.MAX_BYTES + 1)
    with pytest.raises(InputError, match="may take 256 MiB"):
        saved.load_report(tmp_path / "huge.json")


def places(value):
    """Every (container, key), but of a long list only the first item."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value) if len(value) < 8 else 1):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("seed", range(25))
def test_a_report_with_senseless_values_of_the_right_types_is_still_shown(tmp_path, seed):
    rng = random.Random(seed)
    odd = {
        int: [0, -1, 3, 2**64],
        float: [0, -1e308, 1.7e308, 1e-320],
        str: ["", "\ud800", "a+b+c", "'"],
        list: [[]],
        bool: [True, False],
    }
    document = json.loads(VERSION_1.read_text())
    for container, key in rng.sample(list(places(document)), 100):
        if type(container[key]) in odd and key not in ("schema", "role", "status", "verdict"):
            container[key] = rng.choice(odd[type(container[key])])
    assert all(render_all(load(tmp_path, json.dumps(document))))


def test_report_gives_the_forms_and_the_exit_code_that_diff_gave(tmp_path):
    def options(folder):
        return [word for form in FORMS for word in (f"--{form}", tmp_path / folder / form)]

    (tmp_path / "blocks.toml").write_text('schema = 1\nrest = "everything"\nblocks = []')
    recipe = tmp_path / "my.recipe"
    recipe.write_text((ROOT / "recipes/Quant_DepthwiseConv2D_I8_000/test.recipe").read_text())
    strict = "--runtime=ref:single", "--require=exact"
    first = workbench("diff", recipe, *strict, *options("a"), expect=1)
    again = workbench("report", tmp_path / "a" / "json", *options("b"), expect=1)
    assert again.stdout == first.stdout
    assert "everything" in again.stdout
    for form in FORMS:
        content = (tmp_path / "b" / form).read_text()
        assert content == (tmp_path / "a" / form).read_text()
        assert "everything" in content or form == "overlay"


def test_a_form_that_fails_at_the_end_does_not_cost_the_others(tmp_path):
    (tmp_path / "saved.json").write_text(MINIMAL)
    forms = "--json=/dev/full", "--csv=out.csv", "--html=out.html"
    done = workbench("report", "saved.json", *forms, cwd=tmp_path, expect=2)
    assert done.stdout.startswith("PASS") and "cannot write it: No space" in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"saved.json", "out.csv", "out.html"}


@pytest.mark.parametrize("forms", [["--html=saved.json"], ["--csv=x", "--html=./x"]])
def test_no_form_overwrites_the_source_or_another_form(tmp_path, forms):
    (tmp_path / "saved.json").write_text(MINIMAL)
    workbench("report", "saved.json", *forms, cwd=tmp_path, expect=2)
    assert [path.read_text() for path in tmp_path.iterdir()] == [MINIMAL]
