"""Wrong results stay unexplained: faults that are planted here, and LiteRT's own."""

import numpy as np
import pytest

from tests.support import judging
from tests.support.needs import ROOT
from tests.support.one_operator import outcome, single
from workbench.inputs.scenario import LITERT_PATHS

IMAGE = (1, 6, 7, 19)
POOL = {"padding": "SAME", "filter_height": 3, "filter_width": 3}
RESPONSE = {"radius": 2, "bias": 1, "alpha": 0.5, "beta": 0.75}
FAULTS = {
    "average_pool_tall_window": {"litert"},
    "local_response_window": {"litert-ref"},
    "lstm_no_activation": set(LITERT_PATHS),
    "lstm_peephole_projection": set(LITERT_PATHS),
    "reduce_prod_single_factor": {"litert", "litert-builtin"},
    "resize_bilinear_overrun": {"litert-builtin", "litert-ref"},
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_of_literts_own_is_unexplained_on_its_paths_only(name):
    runs = judging.report(ROOT / "examples" / "faults" / name).runs

    assert {run.runtime for run in runs if run.verdict == "unexplained"} == FAULTS[name]
    assert all(
        row.passed for run in runs if run.runtime not in FAULTS[name] for row in run.produced
    )


@pytest.mark.parametrize(
    ("code", "constants", "options"),
    [
        ("AVERAGE_POOL_2D", [], POOL),
        ("L2_POOL_2D", [], POOL),
        ("MEAN", [[1, 2]], {}),
        ("SUM", [[3]], {}),
        ("CUMSUM", [3], {}),
        ("RESIZE_BILINEAR", [[9, 20]], {"half_pixel_centers": True}),
        ("LOCAL_RESPONSE_NORMALIZATION", [], RESPONSE),
    ],
)
@pytest.mark.parametrize("error", [0.001, np.nan, np.inf])
def test_one_wrong_float_in_literts_output_is_caught(code, constants, options, error):
    model = single(code, "float32", IMAGE, *constants, **options)
    given = judging.tensors(model, "litert", samples=1)
    found, wrong = outcome(model, given["x"]), given["y0"].copy()
    wrong.flat[5] += error

    assert not found.mismatches("double", given["y0"]).size
    assert found.mismatches("double", wrong).tolist() == [5]


@pytest.mark.parametrize(
    ("code", "constants", "options"),
    [
        ("PAD", [[[0, 0], [1, 1], [1, 1], [0, 0]]], {}),
        ("MEAN", [[1, 2]], {"keep_dims": True}),
        ("SUM", [[1]], {}),
    ],
)
def test_litert_without_the_zero_point_fits_no_rule(code, constants, options):
    model, careless = (
        single(code, "int8", IMAGE, *constants, x=(0.05, zero), y=(0.2, zero), **options)
        for zero in (9, 0)
    )
    given = judging.tensors(careless, samples=1)
    found = outcome(model, given["x"])

    assert all(found.mismatches(rule, given["y0"]).size for rule in found.rules)
