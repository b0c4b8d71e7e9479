"""Public models and recipes, on LiteRT's three paths."""

import pytest

from tests.support import judging
from tests.support.needs import corpus, corpus_files
from tests.support.runtimes import need_runtime
from tests.support.shipped import shipped, shipped_folder
from workbench.commands.diff import diff
from workbench.inputs.scenario import LITERT_PATHS, Scenario
from workbench.inputs.targets import load_target
from workbench.judging.gate import Gate

NETWORKS = ["pretrainedResnet_quant", "vww_96_int8", "kws_ref_model", "ad01_int8"]
MOBILENET = "models/tflite-micro/mobilenet_v2_quantized_1x3x224x224.tflite"

REFUSED = {
    "audio_preprocessor_int8": "--runtime micro --allow-unchecked",
    "face_landmark_with_attention": "--runtime dump:PATH",
    "melspectrogram": "--shape=serving_default_input:0=1,2048",
    "person_detect": "add --runtime micro.",
    "person_detect_vela": "Vela has compiled",
    "single_slice": "--shape=",
}
"""The models that no path runs as they are, and what the user is told."""
PATHS = dict.fromkeys(["selfie_segmentation", "selfie_segmentation_landscape"], ("litert",))
FAULTS = {"keyword_scrambled": ["wrap32"]}
REFUSED_RECIPES = {
    "DepthwiseConv2D_U8_001": 3,
    "FullyConnected_I4_001": 3,
    "L2Pool2D_U8_000": 3,
    "Logistic_U8_000": 1,
}
"""And by how many paths."""


def gaps(report):
    """What the runs that LiteRT completed leave unaccounted for."""
    return [
        (run.runtime, row.op_index, row.op, row.verdict, row.reason)
        for run in report.runs
        for row in run.produced
        if not row.passed or (row.verdict == "within" and not row.is_float)
    ]


@pytest.mark.parametrize("name", NETWORKS)
def test_mlperf_tiny_networks_are_explained_on_litert(name):
    report = judging.report(corpus(f"models/mlperf-tiny/{name}.tflite"))
    assert (gaps(report), report.passed) == ([], True)


def test_mobilenet_is_explained_on_litert():
    report = judging.report(corpus(MOBILENET), samples=2)
    assert (gaps(report), report.passed) == ([], True)


def check_default_diff(path):
    """It passes with nothing unchecked, on every path but those that are known to refuse it."""
    target, name = load_target(path), path.stem
    for signature in [s.key for s in target.model.signatures] or [None]:
        scenario = Scenario(samples=2, signature=signature)
        report = diff(target, scenario=scenario, gate=Gate(allow_faults=FAULTS.get(name, ())))
        if name in REFUSED:
            assert not report.completed_runs and REFUSED[name] in report.warnings[-1]
        else:
            assert (gaps(report), report.passed) == ([], True)
            assert tuple(run.runtime for run in report.runs) == PATHS.get(name, LITERT_PATHS)


@pytest.mark.slow
@pytest.mark.parametrize("path", corpus_files("models/*/*.tflite"))
def test_every_corpus_model_passes_or_is_told_what_to_do(path):
    check_default_diff(corpus(path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wheel", "count"), [("pymicro-wakeword", 4), ("openwakeword", 8), ("mediapipe", 14)]
)
def test_every_model_of_a_wheel_passes_or_is_told_what_to_do(wheel, count):
    paths = sorted(shipped_folder(wheel).glob("*.tflite"))

    assert len(paths) == count
    for path in paths:
        check_default_diff(path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "allow_unchecked"), [("person_detect", False), ("audio_preprocessor_int8", True)]
)
def test_the_models_that_are_sent_to_micro_pass_there(name, allow_unchecked):
    path, gate = corpus(f"models/tflite-micro/{name}.tflite"), Gate(allow_unchecked=allow_unchecked)

    assert judging.report(path, [need_runtime("micro")], gate=gate, samples=2).passed


@pytest.mark.slow
def test_the_spectrogram_passes_at_the_suggested_shape():
    scenario = Scenario(shapes={"": (1, 2048)})

    assert diff(shipped("openwakeword/melspectrogram"), scenario=scenario).passed


@pytest.mark.slow
def test_every_quantized_corpus_recipe_is_explained_or_known_to_be_refused():
    paths = sorted(corpus("recipes").glob("*/test.recipe"))
    targets = {path.parent.name: load_target(path) for path in paths}
    reports = {
        name: judging.report(target)
        for name, target in targets.items()
        if any(tensor.is_quantized for tensor in target.model.graphs[0].tensors)
    }
    refusals = {name: len(r.failed_runs) for name, r in reports.items() if r.failed_runs}

    assert len(reports) >= 50 and refusals == REFUSED_RECIPES
    assert {name: gaps(report) for name, report in reports.items() if gaps(report)} == {}
