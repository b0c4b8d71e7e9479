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
