"""TFLite_Detection_PostProcess. LiteRT and TFLite Micro are the oracles."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.dtype import DType
from kernels_ref.errors import InvalidOperator
from tests.support import judging
from tests.support.runtimes import need_runtime
from workbench.judging.comparison import compare
from workbench.runtimes.replay import Replay
from workbench.synthetic.case import Case
from workbench.synthetic.cases.custom import detector

KINDS = pytest.mark.parametrize("regular", [False, True], ids=["fast", "regular"])
TYPES = pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.UINT8])


def ssd(dtype, regular, **changes):
    """Of the size of SSD MobileNet on COCO."""
    options = {
        "max_detections": 25,
        "max_classes_per_detection": 1,
        "nms_score_threshold": 0.3,
        "nms_iou_threshold": 0.4,
        **changes,
    }
    return detector(np.random.default_rng(0), dtype, 1917, 90, use_regular_nms=regular, **options)


def verdicts(case, tensors):
    keys = case.graph.keys
    runtime = Replay("dump", {keys.index(name): values for name, values in tensors.items()})
    return {row.key: row.verdict for row in compare(case.workload(), [runtime]).runs[0].produced}


@KINDS
@TYPES
def test_a_real_detector_is_what_litert_gives(dtype, regular):
    case = ssd(dtype, regular)
    theirs, ours = judging.tensors(case), judging.tensors(case, "ref")

    assert theirs["count"].min() == 25
    assert all(np.array_equal(theirs[name], ours[name]) for name in theirs)


@pytest.mark.slow
@KINDS
@pytest.mark.parametrize("fault", [{"nms_iou_threshold": 0.01}, {"h_scale": 5.001}])
def test_a_detector_with_another_option_is_blamed(regular, fault):
    case = ssd(DType.UINT8, regular)
    wrong = judging.tensors(ssd(DType.UINT8, regular, **fault))

    assert verdicts(case, wrong)["boxes"] == "unexplained"


@KINDS
def test_classes_that_count_the_background_are_blamed(regular):
    case = ssd(DType.UINT8, regular)
    given = judging.tensors(case)

    found = verdicts(case, given | {"classes": given["classes"] + 1})

    assert found == {
        "boxes": "exact",
        "classes": "unexplained",
        "scores": "exact",
        "count": "exact",
    }


def test_any_of_an_anchors_equal_classes_is_right():
    case = ssd(DType.UINT8, False)
    case = replace(case, inputs={**case.inputs, 1: np.full_like(case.inputs[1], 200)})
    given = judging.tensors(case)

    assert verdicts(case, given | {"classes": given["classes"] + 7})["classes"] == "within"


def test_the_slots_past_the_count_may_hold_anything():
    case = ssd(DType.FLOAT32, False, nms_score_threshold=0.99995)
    given = judging.tensors(case)
    assert 0 < given["count"].min() <= given["count"].max() < 24
    given["boxes"][:, :, 24] = given["scores"][:, :, 24] = np.nan

    assert set(verdicts(case, given).values()) <= {"exact", "within"}


def test_options_that_cannot_be_read_are_a_bad_file():
    graph = (case := ssd(DType.FLOAT32, False)).graph
    graph = replace(graph, ops=(replace(graph.ops[0], custom_options=b"\1"),))

    with pytest.raises(InvalidOperator, match="not a flexbuffer map"):
        judging.judge(Case(replace(case.model, graphs=(graph,)), case.inputs), "ref")


@pytest.mark.slow
@KINDS
@pytest.mark.parametrize("runtime", ["micro", "tflite-runtime"])
def test_equal_scores_are_accounted_for_on_other_runtimes(runtime, regular):
    case = detector(
        np.random.default_rng(1),
        DType.FLOAT32,
        300,
        8,
        use_regular_nms=regular,
        max_classes_per_detection=1,
        nms_score_threshold=0.3,
    )
    coarse = replace(case, inputs={**case.inputs, 1: case.inputs[1].round(1)})

    rows = judging.judge(coarse, need_runtime(runtime))

    assert all(row.passed for row in rows), [row.reason for row in rows]
