"""Long float sums: real kernels stay inside the bound, and small faults do not."""

import numpy as np
import pytest

from kernels_ref.bounds.sums import summed
from tests.support import judging
from tests.support.one_operator import outcome, single
from workbench.inputs.scenario import LITERT_PATHS

SIDE = 224
IMAGE, ROW = (1, SIDE, SIDE, 2), (1, SIDE * SIDE * 2)
GLOBAL = {"filter_height": SIDE, "filter_width": SIDE, "padding": "VALID"}
MODELS = {
    "SUM": single("SUM", "float32", IMAGE, [1, 2]),
    "MEAN": single("MEAN", "float32", IMAGE, [1, 2]),
    "AVERAGE_POOL_2D": single("AVERAGE_POOL_2D", "float32", IMAGE, **GLOBAL),
    "L2_POOL_2D": single("L2_POOL_2D", "float32", IMAGE, **GLOBAL),
    "SOFTMAX": single("SOFTMAX", "float32", ROW),
    "LOG_SOFTMAX": single("LOG_SOFTMAX", "float32", ROW),
    "L2_NORMALIZATION": single("L2_NORMALIZATION", "float32", ROW),
    "CUMSUM": single("CUMSUM", "float32", ROW, np.int32(1)),
}


def awkward(count, seed=0):
    """Rows that make roundings go one way, terms vanish, or partial sums large."""
    rng = np.random.default_rng(seed)
    normal, level = rng.standard_normal(count), rng.uniform(0.1, 6)
    return np.float32(
        [
            normal,
            normal.clip(0),
            np.sort(normal),
            np.full(count, level),
            level + normal * 1e-4,
            rng.integers(0, 256, count) / 255,
            np.resize([level, -level * 0.9], count),
            np.where(np.arange(count) < count / 2, level, -level),
            np.where(np.arange(count) < 2, 17, normal * 1e-7),
            np.exp(4 * normal).clip(0, 60),
        ]
    )


def shaped(code, rows):
    return rows.reshape(len(rows), *MODELS[code].graphs[0].tensors[0].shape)


@pytest.mark.parametrize("code", MODELS)
def test_litert_stays_inside_the_bound(code):
    report = judging.report(MODELS[code], LITERT_PATHS, {0: shaped(code, awkward(ROW[1]))})

    assert [run.produced[0].verdict in ("within", "exact") for run in report.runs] == [True] * 3


@pytest.mark.parametrize("lanes", [1, 2, 4, 8, 32, 100])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_float32_sum_in_any_usual_order_stays_inside_the_bound(lanes, direction):
    rows = awkward(6400, seed=lanes)
    side_by_side = rows[:, ::direction].reshape(len(rows), -1, lanes).cumsum(1)[:, -1]

    estimate = summed(rows, abs(rows), (1,))

    assert (abs(side_by_side.cumsum(-1)[:, -1] - estimate.value) <= estimate.bound).all()


@pytest.mark.parametrize("kind", [0, 1, 5], ids=["normal", "rectified", "pixels"])
@pytest.mark.parametrize("code", MODELS)
def test_a_result_that_is_two_thousandths_off_is_caught(code, kind):
    x = shaped(code, awkward(ROW[1])[kind : kind + 1])
    right = judging.tensors(MODELS[code], inputs={0: x})["y0"]
    found = outcome(MODELS[code], x)

    assert not found.mismatches("double", right).size
    assert found.mismatches("double", right * np.float32(0.998)).size


def test_a_sum_that_skips_one_pixel_is_caught():
    x = shaped("SUM", awkward(ROW[1])[:1])

    wrong = x.sum((2, 3)) - x[:, :, -1, -1]

    assert outcome(MODELS["SUM"], x).mismatches("double", wrong).size == 2


def test_a_mean_of_a_million_that_comes_out_as_zero_is_caught():
    shape = (1, 1024, 1024, 1)
    x = np.random.default_rng(0).standard_normal((1, *shape), np.float32)

    found = outcome(single("MEAN", "float32", shape, [1, 2]), x)

    assert found.mismatches("double", np.zeros((1, 1, 1), np.float32)).size
