"""The pages of the other commands, in Chromium. The oracle is each command's own JSON."""

import json

import numpy as np
import pytest

from tests.support.cli import workbench
from tests.support.needs import corpus
from tests.support.reports import HOSTILE, spelled

pytestmark = pytest.mark.slow


@pytest.fixture
def opened(show, tmp_path):
    """Runs a command on a model with a hostile name, and opens its page on a phone."""

    def run(command, model, *options, expect=0):
        (named := tmp_path / f"{HOSTILE[1]}.tflite").write_bytes(corpus(model).read_bytes())
        forms = "--json=r.json", "--html=r.html"
        workbench(command, named, *options, *forms, cwd=tmp_path, expect=expect)
        page = show((tmp_path / "r.html").read_text(), width=390)
        assert spelled(HOSTILE[1]) in page.texts("header b")[0]
        assert page.evaluate("[document.images.length, document.body.scrollWidth]") == [0, 390]
        return page, json.loads((tmp_path / "r.json").read_text())

    return run


@pytest.fixture
def clips(tmp_path):
    np.save(tmp_path / "x.npy", np.load(corpus("labelled/kws_clips.npy"))[::8])
    labels = corpus("labelled/kws_labels.txt").read_text().split()
    (tmp_path / "y.txt").write_text("\n".join(labels[::8]))
    return "--input=x.npy", "--labels=y.txt"


KWS, FLOAT_KWS = "models/mlperf-tiny/kws_ref_model.tflite", "labelled/kws_float.tflite"


def heights(page):
    """Of the bars, as shares of the tallest."""
    drawn = page.evaluate("all('.chart rect').map((bar) => bar.getBBox().height)")
    return pytest.approx(np.array(drawn) / max(drawn), abs=0.005)


def test_pin_lists_every_proof(opened):
    page, report = opened("pin", KWS, "-o", "pinned.tflite")
    assert page.texts("#proof td:nth-child(2)") == [each["op"] for each in report["operators"]]


def test_evaluate_draws_each_class(opened, clips):
    page, report = opened("evaluate", KWS, *clips)
    shares = np.array([x for x in report["runs"][0]["top1_by_class"] if x is not None])
    assert shares / shares.max() == heights(page)
    assert f"{report['runs'][0]['top1']:.1%}" in page.texts("h1")[0]


def test_quantize_draws_accuracy_against_size(opened, clips):
    page, report = opened("quantize", FLOAT_KWS, *clips, "--max-drop=3", "-o", "q.tflite")
    across = page.evaluate("all('.chart circle').map((dot) => dot.cx.baseVal.value)")
    sizes = [trial["size"] for trial in report["trials"]]
    assert np.argsort(across, stable=True).tolist() == np.argsort(sizes, stable=True).tolist()
    assert sizes


def test_lint_draws_the_memory_along_the_graph(opened):
    page, report = opened("lint", KWS, "--for=micro", "--max-arena=1000", expect=1)
    alive = np.array([each["live_bytes"] for each in report["footprint"]["operators"]])
    assert alive / alive.max() == heights(page)
    assert "device-fit" in page.texts("#findings-1 td")


def test_compare_lists_every_change(opened):
    page, report = opened("compare", FLOAT_KWS, corpus(KWS), expect=None)
    assert page.texts("#changes td:first-child") == [each["kind"] for each in report["changes"]]
    assert report["changes"]


def test_a_saved_suite_opens_again_with_the_same_matrix(show, tmp_path):
    runtimes = "--runtime=ref", "--runtime=ref:single", "--require=exact"
    targets = "Quant_Conv2D_I8_000", "Quant_Abs_I8_000", corpus(KWS)
    forms = "--json=s.json", "--html=first.html"
    first = workbench("suite", *targets, *runtimes, *forms, cwd=tmp_path, expect=1)
    again = workbench("report", "s.json", "--html=again.html", cwd=tmp_path, expect=1)
    assert again.stdout == first.stdout
    assert (tmp_path / "again.html").read_text() == (tmp_path / "first.html").read_text()
    page = show((tmp_path / "again.html").read_text())
    saved = {
        r["model"]["name"]: r["passed"]
        for r in json.loads((tmp_path / "s.json").read_text())["reports"]
    }
    cells = zip(
        page.texts("#matrix td:nth-child(1)"), page.texts("#matrix td:nth-child(2)"), strict=True
    )
    assert {name: status == "PASS" for name, status in cells} == saved
    assert "explained, which fails" in page.texts("#matrix td")  # Not by its colour alone.
    assert "bit-identical under another named rule" in page.texts("footer dd")
    page.click("#matrix a")
    assert page.texts("article:target h3")[0].startswith(page.texts("#matrix a")[0])
