"""Wrong arithmetic stays unexplained: faults that are planted here, and LiteRT's own."""

import platform

import numpy as np
import pytest

from kernels_ref.ops.elementwise.functions import FUNCTIONS
from tests.support import judging
from tests.support.elementwise import case, every, outcome
from tests.support.needs import ROOT
from tests.support.runtimes import need_runtime
from workbench.inputs.scenario import LITERT_PATHS
from workbench.judging.rule_search import RuleSearch

FAULTS = ROOT / "examples" / "faults"
AFFECTED = {
    "add_wraps": {"litert", "litert-builtin"},
    "mul_wraps": {"litert-builtin"},
    "neg_wraps": set(LITERT_PATHS),
    "prelu_int16_slopes": set(LITERT_PATHS),
    "sub_shift": set(LITERT_PATHS),
    "div_shift": set(LITERT_PATHS),
    "comparison_shift": set(LITERT_PATHS),
    "hard_swish_shift": set(LITERT_PATHS),
    "int16_table_slope": set(LITERT_PATHS),
    "int16_exp_overflow": set(LITERT_PATHS),
    "quantize_overflow": set(LITERT_PATHS),
    "xnnpack_sin_range": {"litert"},
    "xnnpack_rsqrt_zero": {"litert"},
}

I8 = np.random.default_rng(0).permutation(np.tile(every(np.int8), 4)).reshape(-1, 8)
REALS = np.random.default_rng(0).uniform(0.2, 3, (16, 8)).astype(np.float32)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="overflow differs by processor")
@pytest.mark.parametrize("name", AFFECTED)
def test_a_fault_of_litert_is_unexplained_on_just_the_paths_that_have_it(name):
    report = judging.report(FAULTS / name)

    verdicts = {run.runtime: run.verdict for run in report.runs}
    assert not report.failed_runs
    assert {path for path in verdicts if verdicts[path] == "unexplained"} == AFFECTED[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["micro_relu6_scale", "micro_dequantize_channels"])
def test_a_fault_of_micro_is_unexplained(name):
    assert judging.judge(FAULTS / name, need_runtime("micro"))[0].verdict == "unexplained"
    assert judging.judge(FAULTS / name, "litert-ref")[0].verdict == "exact"


def fits(example, observed):
    found = outcome(example)
    search = RuleSearch(found)
    with np.errstate(all="ignore"):
        search.add(found, observed)
    return search.fits()


def on_litert(example):
    return judging.tensors(example)["y"]


def quantized(code, scale=0.03, zero=5):
    binary = code in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "PRELU")
    inputs = [(I8, scale, zero), *[(I8[::-1].copy(), 0.01, -3)] * binary]
    output = {
        "LOGISTIC": (1 / 256, -128),
        "SOFTMAX": (1 / 256, -128),
        "LOG_SOFTMAX": (1 / 16, 127),
        "TANH": (1 / 128, 0),
    }.get(code, (0.047, -9))
    return case(code, inputs, output, **({"alpha": 0.2} if code == "LEAKY_RELU" else {}))


POINTWISE = "ADD SUB MUL SQUARED_DIFFERENCE PRELU RELU LEAKY_RELU ABS HARD_SWISH LOGISTIC TANH GELU"
POINTWISE = [*POINTWISE.split(), "ELU", "EXP", "LOG", "QUANTIZE"]


@pytest.mark.parametrize("code", POINTWISE)
def test_litert_with_a_dropped_zero_point_fits_no_rule(code):
    assert fits(quantized(code), on_litert(quantized(code)))
    assert not fits(quantized(code), on_litert(quantized(code, zero=0)))


@pytest.mark.parametrize("code", [*POINTWISE, "SOFTMAX", "LOG_SOFTMAX"])
def test_a_slightly_wrong_scale_or_truncation_fits_no_rule(code):
    example = quantized(code)
    with np.errstate(all="ignore"):
        ideal = np.nan_to_num(outcome(example).ideal(), nan=-np.inf)
    truncated = np.trunc(np.clip(ideal, *outcome(example).limits))

    assert not fits(example, on_litert(quantized(code, scale=0.0303)))
    assert not fits(example, truncated.astype(np.int8))


@pytest.mark.parametrize("code", [*FUNCTIONS, "SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"])
@pytest.mark.parametrize("spoil", [lambda y: y * 1.00002, lambda y: np.nan, lambda y: np.inf])
def test_a_float_bound_catches_one_spoilt_element_of_litert(code, spoil):
    example = case(code, [REALS])
    observed = on_litert(example).copy()
    assert fits(example, observed)

    largest = np.abs(observed).argmax()
    observed.flat[largest] = spoil(observed.flat[largest])

    assert not fits(example, observed)


def test_the_two_gelus_of_litert_are_told_apart():
    assert not fits(case("GELU", [REALS]), on_litert(case("GELU", [REALS], approximate=True)))
