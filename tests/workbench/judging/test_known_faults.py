"""Results that a known arithmetic reproduces, and that are wrong all the same."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from tests.support import judging
from tests.support.layers import replay_of
from tests.support.needs import corpus
from workbench.judging.comparison import compare
from workbench.judging.gate import Gate
from workbench.reports.wording import conclusion

SCRAMBLED = "models/tflite-micro/keyword_scrambled.tflite"


@pytest.mark.parametrize("allowed", [[], ["wrap32"]])
def test_a_wrapping_svdf_keeps_its_name_and_fails_unless_allowed(allowed):
    report = judging.report(corpus(SCRAMBLED), ["litert-ref"], gate=Gate(allow_faults=allowed))
    faulty = [row for row in report.runs[0].produced if row.fault]
    assert {(row.op, row.verdict, row.rules[0]) for row in faulty} == {
        ("SVDF", "explained", "wrap32")
    }
    assert report.passed == bool(allowed)
    assert "fault wrap32" in conclusion(report)
    assert "are rounding" not in conclusion(report)


def large_bias():
    """The real result is 1.5 · 2^31 / 2^25 = 96, and a sum that stops at 2^31 gives 64."""
    g = GraphBuilder()
    x = g.input("x", "int16", [1, 512], Quant.of(1.0))
    w = g.constant("w", np.full([4, 512], 64, np.int8), Quant.of(1.0))
    bias = g.constant("bias", np.full(4, 2**31 - 1, np.int32), Quant.of(1.0))
    y = g.tensor("y", "int16", [1, 4], Quant.of(2.0**25))
    g.op("FULLY_CONNECTED", [x, w, bias], [y])
    return g.model([y]), {0: np.full([2, 1, 512], 32767, np.int16)}


@pytest.mark.parametrize(("value", "fault"), [(64, "saturate32"), (96, None)])
def test_a_saturated_accumulator_is_a_fault_though_the_baseline_has_it(value, fault):
    work = judging.workload(*large_bias())
    report = compare(work, [replay_of({"y": np.full([2, 1, 4], value, np.int16)}, work.job.graph)])
    assert (report.runs[0].produced[0].fault, report.passed) == (fault, not fault)


def resize(code, before, after):
    g = GraphBuilder()
    x = g.input("x", "int8", [1, 1, before, 1], Quant.of(0.1))
    y = g.tensor("y", "int8", [1, 1, after, 1], Quant.of(0.1))
    g.op(code, [x, g.constant("size", np.array([1, after], np.int32))], [y])
    return g.model([y])


def test_a_baseline_far_from_the_ideal_is_in_the_conclusion():
    model = resize("RESIZE_BILINEAR", 640, 1080)
    given = judging.tensors(model, "litert-ref")
    at = np.arange(1080) * 640 / 1080
    ideal = [np.interp(at, np.arange(640), x.ravel()) for x in given["x"]]
    furthest = np.abs(given["y"].reshape(8, -1) - ideal).max()
    report = judging.report(model, ["litert-ref", "litert"])
    assert report.passed and furthest > 30
    assert f"On litert-ref, operator 0 RESIZE_BILINEAR is up to {furthest:.0f} steps" in conclusion(
        report
    )
    assert report.runs[1].produced[0].deviation is None


def test_a_resize_that_picks_other_pixels_says_so():
    said = conclusion(judging.report(resize("RESIZE_NEAREST_NEIGHBOR", 300, 513)))
    assert "On litert, litert-builtin, operator 0" in said
    assert "other pixels" in said and "are rounding" not in said


def test_a_comparison_that_gets_near_neighbours_wrong_says_how_often():
    g = GraphBuilder()
    a, b = (g.input(name, "int8", [4096], Quant.of(2e-4)) for name in "ab")
    y = g.tensor("y", "bool", [4096])
    g.op("LESS", [a, b], [y])
    given = judging.tensors(model := g.model([y]))
    wrong = (given["y"] != (given["a"] < given["b"])).sum()
    assert wrong > 1000
    assert f"in {wrong:,} elements" in conclusion(judging.report(model, ["litert-ref"]))


def test_a_maximum_that_ignores_unequal_scales_is_far_from_the_ideal():
    g = GraphBuilder()
    a, b = g.input("a", "int8", [2], Quant.of(1.0)), g.input("b", "int8", [2], Quant.of(0.5))
    y = g.tensor("y", "int8", [2], Quant.of(1.0))
    g.op("MAXIMUM", [a, b], [y])
    inputs = {a: np.array([[60, 9]], np.int8), b: np.array([[100, 0]], np.int8)}
    (row,) = judging.judge(g.model([y]), inputs=inputs)
    assert (row.verdict, row.deviation.elements, row.deviation.max_steps) == ("exact", 1, 40)
