"""The oracle is markdown-it, with GitHub's tables."""

from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from tests.support import reports
from workbench.reports import markdown
from workbench.reports.report import ModelInfo, Unloaded


def tokens(*results):
    return MarkdownIt("commonmark").enable("table").parse(markdown.render(results))


def table_rows(*results):
    rows, inside = [], False
    for token in tokens(*results):
        if token.type in ("tr_open", "tr_close"):
            inside = token.type == "tr_open"
            rows += [[]] * inside
        elif inside and token.type == "inline":
            rows[-1].append("".join(child.content for child in token.children))
    return rows


def test_the_conclusion_comes_first():
    title, conclusion, *_ = markdown.render([reports.failing()]).split("\n\n")
    assert title == "## ERROR: `net`"
    assert conclusion.startswith("`absent` did not run. No known arithmetic explains 1 result.")


def test_blocks_are_rolled_up():
    rows = table_rows(reports.failing())
    assert ["head", "faulty", "unexplained", "-", "18 (5)", "18 (5)"] in rows
    assert ["body", "faulty", "exact", "double", "0", "0"] in rows


def test_several_results_make_a_matrix_with_trouble_first():
    good = [
        replace(reports.report_of(runtime), model=ModelInfo("good", "0"))
        for runtime in ("ref", "ref:single")
    ]
    results = *good, reports.failing(), Unloaded("broken", "no such file")
    assert markdown.render(results).startswith("## ERROR: 1 of 3 targets passed")
    assert table_rows(*results)[:4] == [
        ["target", "ref", "ref:single", "faulty", "absent"],
        ["net", "-", "explained", "unexplained", "did not run"],
        ["broken", *["not loaded"] * 4],
        ["good", "exact", "explained", "-", "-"],
    ]


def test_a_thousand_failing_targets_fit_in_a_github_summary():
    results = [replace(reports.failing(), model=ModelInfo(f"net{n}", "")) for n in range(1000)]
    text = markdown.render(results)
    assert len(text) < 1 << 20
    assert "975 more that did not pass" in text


@pytest.mark.parametrize("name", reports.HOSTILE)
def test_names_stay_text(name):
    def structure(name):
        found = tokens(reports.hostile(name), Unloaded(name, name))
        inner = [child for token in found for child in token.children or ()]
        return [t.type for t in found], [t.content for t in inner if t.type != "code_inline"]

    assert structure(name) == structure("harmless")
    assert table_rows(reports.hostile(name))[-1][:2] == [reports.spelled(name)] * 2
    assert markdown.render([reports.hostile(name)]).replace("\n", "").isprintable()
