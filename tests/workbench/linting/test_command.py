"""`workbench lint` as a user meets it, and its manual."""

import json
from dataclasses import replace
from itertools import groupby

import numpy as np

from flatbuf.model import Model
from flatbuf.tflite.writer import write_model
from tests.support.cli import workbench
from tests.support.linting import Q, edited, layer, linted
from tests.support.needs import ROOT
from workbench.linting.registry import rules
from workbench.linting.report import DEVICE_RULES
from workbench.linting.terminal import render

BIAS_SCALE = ROOT / "examples" / "reported" / "bias_scale"


def test_an_error_exits_1_and_the_json_says_where(tmp_path):
    done = workbench("lint", BIAS_SCALE, "--json", tmp_path / "lint.json", expect=1)
    report = json.loads((tmp_path / "lint.json").read_text())
    finding = report["findings"][0]
    assert (report["schema"], report["passed"], report["nnapi"]) == (1, False, None)
    assert [finding[key] for key in ("rule", "severity", "operand", "op", "op_index")] == [
        *("bias-scale", "error", "b", "FULLY_CONNECTED", 0)
    ]
    # The largest bias, 127, is read with a scale of 0.00008 for 0.005, in steps of 0.05.
    assert round(finding["figures"]["max_steps"], 2) == round(127 * (0.005 - 0.00008) / 0.05, 2)
    assert finding["remedy"] in " ".join(done.stdout.split())
    assert done.stdout.splitlines()[-1] == "FAIL  bias_scale: 1 error, 0 warnings, 1 note"


def test_a_disabled_rule_is_named_and_does_not_fail():
    done = workbench("lint", BIAS_SCALE, "--disable", "bias-scale")
    assert done.stdout.splitlines()[-1].endswith("0 warnings, 1 note; disabled: bias-scale")


def test_a_misspelt_rule_is_bad_usage():
    done = workbench("lint", BIAS_SCALE, "--disable", "bias_scale", expect=2)
    assert 'Did you mean "bias-scale"?' in done.stderr


def test_a_file_that_is_no_model_is_bad_input(tmp_path):
    (tmp_path / "cut.tflite").write_bytes(write_model(layer())[:100])
    assert "cut.tflite" in workbench("lint", tmp_path / "cut.tflite", expect=2).stderr


def test_a_recipes_wrong_scale_count_is_a_finding_and_not_a_compile_error(tmp_path):
    text = (BIAS_SCALE / "test.recipe").read_text().replace("scale: 0.004", "scale: [1, 2, 3]")
    (tmp_path / "test.recipe").write_text(text)
    assert "error: scale-count" in workbench("lint", tmp_path, expect=1).stdout


def test_truncating_fillers_leave_the_main_recipe_dead():
    target = "Quant_DepthwiseConv2D_I8_000"
    assert "dead-channel" not in workbench("lint", target).stdout
    assert "warning: dead-channel" in workbench("lint", target, "--fillers", "tflchef").stdout


def test_repeated_findings_are_grouped_under_the_worst():
    graphs = [layer(weights=[[w]], bias=[0]).graphs[0] for w in (1, 100, 10)]
    report = linted(Model(tuple(graphs)))
    short, long = ("\n".join(render(report, verbose=verbose)) for verbose in (False, True))
    assert "note: accumulator-bound (the worst of 3)" in short
    assert '"y" in subgraph 1 has |accumulator| <= 12,800' in short
    assert (short.count("|accumulator|"), long.count("|accumulator|")) == (1, 3)


def test_unchecked_rules_are_listed_together_with_their_reason():
    (graph,) = layer().graphs
    custom = replace(graph.ops[0], code="CUSTOM", custom_code="npu", options={}, options_type=None)
    text = " ".join(" ".join(render(linted(Model((replace(graph, ops=(custom,) * 3),))))).split())
    assert 'accumulator-overflow for CUSTOM:npu #0: "y" and 2 more: a custom operator' in text
    assert text.endswith("3 checks not made")


def test_a_name_cannot_steer_the_terminal():
    report = linted(edited(layer(y=Q(0)), "y", name="\x1b[2J\nPASS"))
    for verbose in (False, True):
        lines = render(report, verbose=verbose)
        assert all(line.isprintable() and not line.startswith("PASS") for line in lines)


def test_a_newline_in_a_name_is_spelled_out_wherever_the_name_appears():
    name = "a\n::error::b"
    (graph,) = edited(layer(x=Q(np.nan)), "x", name=name).graphs
    custom = replace(graph.ops[0], code="CUSTOM", custom_code=name, options={}, options_type=None)
    report = linted(Model((replace(graph, ops=(*graph.ops, custom)),)), nnapi=30)
    for verbose in (False, True):
        text = "\n".join(render(report, verbose=verbose))
        assert text.count("::error::") == text.count("a\\n::error::") > 2


def test_the_manual_lists_every_rule_as_the_code_has_it():
    manual = (ROOT / "docs/reference/lint.md").read_text()
    for _, family in groupby(rules().values(), lambda rule: rule.family):
        table = "".join(f"| `{r.name}` | {r.severity} | {r.summary} |\n" for r in family)
        assert table in manual, f"docs/reference/lint.md must hold:\n{table}"
    assert all(f"`{name}`" in manual for name in DEVICE_RULES)
    assert sum(manual.count(f"` | {s} | ") for s in ("error", "warning", "note")) == len(rules())
