"""The page as a parser reads it and, in the slow tests, as Chromium runs it."""

import io
import re
import shlex
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from PIL import Image

from tests.support import reports
from workbench import Gate
from workbench.reports import html
from workbench.reports.plot_data import plot_data
from workbench.reports.report import Channel
from workbench.runtimes.catalog import open_runtime

slow = pytest.mark.slow


class Parsed(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html.render(report).partition("</head>")[2])

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes if name != "title"]))

    def handle_data(self, data):
        self.text += data


def test_the_conclusion_comes_first():
    words = " ".join(Parsed(reports.failing()).text.split())
    assert words.startswith("ERROR absent did not run. No known arithmetic explains 1 result.")


@pytest.mark.parametrize("name", reports.HOSTILE)
def test_names_add_no_tag_or_attribute(name):
    page = Parsed(reports.hostile(name))
    assert page.tags == Parsed(reports.hostile("harmless")).tags
    assert reports.spelled(name) in page.text
    assert page.text.replace("\n", "").isprintable()


def test_thinning_keeps_an_outlying_channel():
    run = reports.passing().runs[0]
    channels = [Channel(0.5, 0.01, 0.29, 0, 0)] * 4000
    channels[1234] = Channel(9.0, -7.0, 8.0, 0, 6)
    run = replace(run, operands=[replace(run.produced[0], channels=channels)])
    plot = plot_data(replace(reports.passing(), runs=[run]))["runs"][0]["results"][0]["channels"]
    bar = 1234 // plot["size"]
    assert len(plot["max"]) <= 256
    assert [plot[name][bar] for name in ("max", "mean", "rms", "mismatches")] == [9, -7, 8, 6]


@slow
def test_mobilenet_on_three_runtimes_is_under_2_mb_and_sorts_by_value(show):
    report = reports.mobilenet()
    assert len(html.render(report).encode()) < 2_000_000
    page = show(report)
    counts = sorted(row.introduced.mismatches for run in report.runs for row in run.produced)

    def introduced():
        cells = page.texts("#operands td:nth-child(7)")
        return [int(cell.split()[0].replace(",", "")) for cell in cells]

    assert counts != introduced() != counts[::-1]
    page.click("#operands th:nth-child(7)")
    assert introduced() == counts[::-1]
    page.click("#operands th:nth-child(7)")
    assert introduced() == counts
    page.click("#operands th:nth-child(2)")
    assert page.texts("#operands td:nth-child(2)") == sorted(
        row.op for run in report.runs for row in run.produced
    )
    page.click("[data-measure=steps]")
    assert "%" not in "".join(page.texts(".lane svg text"))
    drawn = page.evaluate(
        "data.operands.map((_, n) => (choose(n), all('.panels')[0].innerHTML.includes('NaN')))"
    )
    assert drawn == [False] * 84


@slow
def test_the_page_opens_on_the_fault_and_plots_it_where_it_was_planted(show):
    page = show(reports.failing())
    assert page.texts("#operand h2") == ["Operator 3 CONV_2D"]

    def boxes(plot):
        return page.evaluate(
            f"all('.panel.unexplained .{plot} rect.toned').map((box) => box.y.baseVal.value)"
        )

    assert boxes("map") == [1] * reports.SIZE
    assert len(boxes("channels")) == 1
    page.point(".panel.unexplained .histogram rect:last-of-type")
    assert re.fullmatch(r"1.88 to ∞ steps\n[1-9]\d* of \d+ sampled elements", page.texts("#tip")[0])
    page.point(".panel.unexplained .channels rect.toned")
    (tip,) = page.texts("#tip")
    assert tip.startswith(f"channel {reports.FAULTY_CHANNEL}\n")
    assert tip.endswith(f"\n{reports.PLANTED} differ")


@slow
def test_plots_buttons_keys_and_rows_choose_an_operand(show):
    page = show(reports.failing())
    page.click(".lane svg", across=0.15)
    assert page.texts("#operand h2") == ["Operator 0 CONV_2D"]
    page.call("Input.dispatchKeyEvent", type="keyDown", key="ArrowRight")
    assert page.texts("#operand h2") == ["Operator 1 CONV_2D"]
    page.click("[data-move='1']")
    assert page.texts("#operand h2") == ["Operator 2 ADD"]
    page.click("#blocks tbody tr")
    assert page.texts("#operand h2") == ["Operator 0 CONV_2D"]


@slow
def test_the_filter_tells_explained_from_unexplained(show):
    page = show(reports.failing())
    page.click("#operands input")
    page.call("Input.insertText", text="head/conv explained")
    assert page.texts("#operands td:nth-child(5)") == ["ref:single"]


@slow
@pytest.mark.parametrize("name", reports.HOSTILE)
def test_names_stay_text_in_chromium(show, name):
    page = show(reports.hostile(name))
    page.point(".lane svg", across=0.95)
    for place in ("header b", ".lane h3", ".subject code", ".panel h3", "#tip", "#blocks td"):
        assert reports.spelled(name) in page.texts(place)[0]
    assert page.evaluate("[window.owned, document.images.length, document.scripts.length]") == [
        *(None, 0, 2)
    ]


@slow
@pytest.mark.parametrize(("theme", "is_light"), [("light", True), ("dark", False)])
def test_text_has_wcag_contrast_in_both_themes(show, theme, is_light):
    def luminance(colour):
        parts = [int(part, 16) / 255 for part in re.findall(r"\w\w", colour)]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    def of(name):
        style = "getComputedStyle(document.body)"
        return luminance(page.evaluate(f"{style}.getPropertyValue('--{name}')"))

    page = show(reports.failing(), theme=theme)
    assert (
        Image.open(io.BytesIO(page.screenshot())).convert("L").getpixel((2, 2)) > 128
    ) is is_light
    for ink in ("ink", "quiet", "exact", "explained", "within", "unchecked", "unexplained"):
        for paper in ("page", "card", "wash"):
            darker, lighter = sorted((of(ink), of(paper)))
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, (ink, paper)


@slow
@pytest.mark.parametrize("runs", [slice(0, 3), slice(2, 3)], ids=["all", "none ran"])
def test_a_phone_needs_no_sideways_scrolling(show, runs):
    page = show(replace(reports.failing(), runs=reports.failing().runs[runs]), width=390)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate("all('.scroll').filter((e) => e.scrollWidth > e.clientWidth).length") == 0


@slow
def test_an_operand_has_an_address_and_back_restores_the_filter(show):
    report = reports.failing()
    add, head = (row.index for row in report.runs[0].produced[2:])
    page = show(report, address=f"#operand={add}&filter=stem")
    assert page.texts("#operand h2") == ["Operator 2 ADD"]
    assert page.texts("#operands td:nth-child(3)") == ["stem/conv"] * 2
    page.click("[data-move='1']")
    page.click("#operands input")
    page.call("Input.insertText", text=" faulty")
    assert page.evaluate("location.hash") == f"#operand={head}&filter=stem+faulty"
    page.evaluate(
        "new Promise((done) => (addEventListener('popstate', () => done()), history.back()))"
    )
    assert page.texts("#operand h2") == ["Operator 2 ADD"]
    assert (page.evaluate("filter.value"), len(page.texts("#operands tbody tr"))) == ("stem", 2)


@slow
def test_the_filter_singles_out_a_runtime_and_an_operator(show):
    page = show(reports.report_of("ref", "ref:single"), address="#filter=ref+1")
    assert page.texts("#operands td:is(:nth-child(1), :nth-child(4))") == ["1", "ref"]


@slow
def test_sorting_returns_to_the_top(show):
    page = show(reports.mobilenet())
    page.evaluate("all('#operands .scroll')[0].scrollTop = 900")
    page.evaluate("all('#operands th')[6].click()")
    assert page.evaluate("all('#operands .scroll')[0].scrollTop") == 0


@slow
def test_the_keyboard_reaches_rows_and_copies_a_whole_command(show):
    report = replace(reports.failing(), arguments=["my model.tflite", "--input=" + "x" * 200])
    page = show(report)
    page.evaluate("all('#operands th button').at(-1).focus()")
    page.press("Tab", 9)
    page.press("Enter", 13)
    assert page.texts("#operand h2") == ["Operator 0 CONV_2D"]
    page.evaluate("navigator.clipboard.writeText = async (text) => (window.copied = text)")
    page.evaluate("all('#findings a')[0].focus()")
    page.press("Tab", 9)
    page.press("Enter", 13)
    assert shlex.split(page.evaluate("copied"))[:3] == ["workbench", "explain", "my model.tflite"]
    assert page.evaluate("all('pre').every((e) => e.scrollWidth <= e.clientWidth)")


def test_the_page_explains_its_rules_and_its_tolerance():
    words = Parsed(reports.report_of("ref:single", gate=Gate(tolerances=["ADD=2"]))).text
    assert "fixed point, rounded once" in words and "tolerance in force is ADD=2" in words


def test_against_names_the_baseline_and_defines_verdicts_by_it():
    words = Parsed(reports.report_of("ref", against=open_runtime("ref:single"))).text
    assert "bit-identical to ref:single" in words and "to the reference kernel under" not in words


def test_a_lane_leads_with_the_fault_and_not_with_rounding_before_it():
    rounding, faulty = reports.failing().runs[:2]
    run = replace(faulty, operands=[*rounding.produced[:3], faulty.produced[3]])
    assert run.first_difference.op_index < 3
    assert "first finding: 3 CONV_2D" in Parsed(replace(reports.failing(), runs=[run])).text
