"""Float kernels over their whole range. The oracle is LiteRT, on each of its paths."""

import numpy as np
import pytest

from kernels_ref.ops.elementwise.functions import FUNCTIONS
from tests.support import judging
from tests.support.elementwise import case
from workbench.inputs.scenario import LITERT_PATHS

RNG = np.random.default_rng(0)
# XNNPACK's EXP is at fault just before it overflows, and its SIN and COS past 10^5.
SWEEP = np.concatenate(
    [
        RNG.normal(0, 3, 20_000),
        RNG.uniform(-88, 88, 10_000),
        np.linspace(-88, -75, 5_000),  # Parts of e^x are flushed to zero here.
        np.geomspace(1e-30, 1, 4_000) * RNG.choice([-1, 1], 4_000),
        np.geomspace(90, 1e5, 1_000) * RNG.choice([-1, 1], 1_000),
    ]
).astype(np.float32)


def verdicts(example):
    return {run.verdict for run in judging.report(example, LITERT_PATHS).runs}


@pytest.mark.parametrize("code", FUNCTIONS)
def test_a_function_of_litert_stays_within_its_bound(code):
    assert verdicts(case(code, [SWEEP])) <= {"exact", "within"}


def test_the_approximate_gelu_of_litert_stays_within_its_bound():
    assert verdicts(case("GELU", [SWEEP], approximate=True)) <= {"exact", "within"}


@pytest.mark.parametrize(
    "code", ["ADD", "MUL", "MAXIMUM", "ROUND", "TANH", "LOGISTIC", "SIN", "GELU", "SOFTMAX"]
)
def test_float16_in_litert_stays_within_its_bound(code):
    a, b = np.random.default_rng(1).normal(0, 3, (2, 200, 19)).astype(np.float16)

    assert verdicts(case(code, [a, b] if code in ("ADD", "MUL", "MAXIMUM") else [a])) <= {
        "exact",
        "within",
    }


@pytest.mark.parametrize("code", ["SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"])
@pytest.mark.parametrize("spread", [1e-8, 1, 60])
@pytest.mark.parametrize("depth", [1, 10, 5_000])
def test_a_normalization_of_litert_stays_within_its_bound(code, spread, depth):
    rows = np.random.default_rng(depth).normal(0, spread, (8, depth)).astype(np.float32)

    assert verdicts(case(code, [rows])) <= {"exact", "within"}


def test_a_masked_softmax_matches_litert():
    logits = np.array([[0.5, -np.inf, 2, -1e9], [-3.4e38, 1, 1, -np.inf]], np.float32)

    assert verdicts(case("SOFTMAX", [logits])) <= {"exact", "within"}


@pytest.mark.parametrize("code", ["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM"])
def test_correctly_rounded_arithmetic_matches_litert_bit_for_bit(code):
    a, b = RNG.normal(0, 3, (2, 1000)).astype(np.float32)

    assert verdicts(case(code, [a, b])) == {"exact"}


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64", "bool", "float16"])
def test_casting_what_does_not_fit_matches_litert(dtype):
    values = np.array([np.nan, np.inf, -np.inf, 3e9, -3e9, 1e19, 300.7, -1.5, -0.0], np.float32)

    assert verdicts(case("CAST", [values], dtype=dtype)) == {"exact"}
