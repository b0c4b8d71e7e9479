"""Public models and recipes, on LiteRT's three paths."""

import pytest

from tests.support import judging
from tests.support.needs import corpus, corpus_files
from workbench.inputs.targets import load_target

NETWORKS = ["pretrainedResnet_quant", "vww_96_int8", "kws_ref_model", "ad01_int8"]
MOBILENET = "models/tflite-micro/mobilenet_v2_quantized_1x3x224x224.tflite"


def gaps(report):
    """What the runs that LiteRT completed leave unaccounted for."""
    return [
        (run.runtime, row.op_index, row.op, row.verdict, row.reason)
        for run in report.runs
        for row in run.produced
        if (not row.passed and row.op != "CUSTOM") or (row.verdict == "within" and not row.is_float)
    ]


@pytest.mark.parametrize("name", NETWORKS)
def test_mlperf_tiny_networks_are_explained_on_litert(name):
    report = judging.report(corpus(f"models/mlperf-tiny/{name}.tflite"))
    assert (gaps(report), report.passed) == ([], True)


def test_mobilenet_is_explained_on_litert():
    report = judging.report(corpus(MOBILENET), samples=2)
    assert (gaps(report), report.passed) == ([], True)


@pytest.mark.slow
@pytest.mark.parametrize("path", corpus_files("models/*/*.tflite"))
def test_every_corpus_model_that_litert_runs_is_explained(path):
    target = load_target(corpus(path))
    for signature in [s.key for s in target.model.signatures] or [None]:
        report = judging.report(target, signature=signature)
        if len(report.failed_runs) == len(report.runs):
            pytest.skip(report.runs[0].message.splitlines()[-1])
        assert gaps(report) == []


@pytest.mark.slow
def test_every_quantized_corpus_recipe_that_litert_runs_is_explained():
    targets = map(load_target, sorted(corpus("recipes").glob("*/test.recipe")))
    quantized = (t for t in targets if any(x.is_quantized for x in t.model.graphs[0].tensors))
    reports = [judging.report(target) for target in quantized]
    assert sum(not report.failed_runs for report in reports) >= 50
    assert [(report.model.name, gaps(report)) for report in reports if gaps(report)] == []
