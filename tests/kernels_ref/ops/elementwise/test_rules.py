"""Each named rule is needed: a real runtime gives it, where the baseline gives something else."""

import numpy as np
import pytest

from tests.support import judging
from tests.support.elementwise import case, every
from tests.support.runtimes import need_runtime

I8, U8, I16 = every(np.int8), every(np.uint8), every(np.int16)
RNG = np.random.default_rng(0)
LOGITS = RNG.integers(-128, 128, (20_000, 8), np.int8)
TIES = ((np.arange(-100, 100) + 0.5) * np.float32(0.1)).astype(np.float32)


def pairs(values):
    return tuple(np.ascontiguousarray(x) for x in np.meshgrid(values, values))


def add(values, a=0.1, b=0.3, y=0.4):
    first, second = pairs(values)
    return case("ADD", [(first, a, 1), (second, b, 2)], (y, 100))


def mul(scale=0.002, **options):
    a, b = pairs(I8)
    return case("MUL", [(a, 0.01, 0), (b, 0.01, 0)], (scale, 1), **options)


def int16(code, output=1.7e-4, values=I16, **options):
    return case(code, [(values, 1.3e-4, 0)], (output, 0), **options)


def runs():
    """Runs of 35: neither the channels nor everything."""
    a = RNG.integers(-128, 128, (40, 20, 5, 7), np.int8)
    return case("ADD", [(a, 0.1, 0), (a[::-1, :1].copy(), 0.3, 0)], (0.4, 0))


def shifted_int16():
    inputs = [(I16, 2**-12, 0), (RNG.permutation(I16), 2**-14, 0)]
    return case("ADD", inputs, (2**-12, 0), pot_scale_int16=True)


def requantize():
    return case("QUANTIZE", [(I8, 0.1, 0)], (0.27, 3))


def dequantize():
    return case("DEQUANTIZE", [(I8, 0.1, 3)], dtype="float32")


def softmax(dtype="int8"):
    output = (1 / 256, -128) if dtype == "int8" else (2**-16, -32768)
    return case("SOFTMAX", [(LOGITS, 0.02, 0)], output, dtype=dtype)


def log_softmax():
    return case("LOG_SOFTMAX", [(LOGITS, 0.07, 0)], (1 / 16, 127))


def halving_elu():
    """Near zero ELU is a line, here one whose every other value is on a tie."""
    return case("ELU", [(I8, 2**-14, 0)], (2**-13, 1))


ON_X86_OR_ARM = [
    ("litert-builtin", "shift_first", add(I8)),
    ("litert-builtin", "shift_down", add(U8, y=0.8)),
    ("litert-builtin", "broadcast_runs", runs()),
    ("litert", "single_q20", add(I8)),
    ("litert", "single_q8", requantize()),
    ("litert", "single_q8", case("LEAKY_RELU", [(I8, 0.1, 3)], (0.07, 0), alpha=0.2)),
    ("litert-builtin", "double_up", requantize()),
    ("litert-builtin", "double_signed", int16("LEAKY_RELU", 1.3e-4, alpha=-0.5)),
    ("litert", "fp32", case("QUANTIZE", [TIES], (0.1, 0), dtype="int8")),
    ("litert-builtin", "fp64", case("QUANTIZE", [TIES[103:110]], (0.1, 0), dtype="int8")),
    ("litert", "fp32", halving_elu()),
    ("litert-builtin", "fixed16", case("TANH", [(I16, 2**-11, 0)], (2**-15, 0))),
    ("litert-builtin", "fixed16", case("LOGISTIC", [(I16, 2**-12, 0)], (2**-15, 0))),
]
ON_X86 = [
    ("litert", "fp32", mul()),
    ("litert", "fp32", mul(2.0, fused_activation_function="RELU_N1_TO_1")),
    ("litert-builtin", "offset_last", dequantize()),
    ("litert-builtin", "fp32", softmax("int16")),
    ("litert-builtin", "fp32", log_softmax()),
]
ELSEWHERE = [
    ("litert@qemu:pi5", "single_m32", mul()),
    ("litert-builtin@qemu:pi4", "offset_last_fma", dequantize()),
    ("litert-builtin@qemu:pi4", "table16", softmax()),
    ("litert-builtin@qemu:pi4", "fp32_fma", log_softmax()),
    ("litert-builtin@qemu:pi4", "fma", int16("EXP", 1.65e-3)),
    ("litert-builtin@qemu:pi4", "double_up", case("HARD_SWISH", [(I8, 0.0625, 118)], (2**-8, 111))),
    ("tflite-runtime", "double_m32", int16("RELU", 1.32e-4)),
    ("tflite-runtime", "double_m32", int16("LEAKY_RELU", 1.32e-4, alpha=0.3)),
    ("micro", "rescaled", shifted_int16()),
    ("micro", "fixed32", case("TANH", [(I8, 1 / 256, 0)], (1 / 128, 0))),
    ("micro", "fixed32", int16("RSQRT", values=I16[32769:])),
    ("micro", "fp32", int16("SOFTMAX", 2**-15, RNG.permutation(I16).reshape(-1, 4))),
    ("micro", "exp_minus_1", case("ELU", [(I8, 1e-6, 0)], (2e-6, 0))),
]


def named(table):
    return [
        pytest.param(runtime, rule, x, id=f"{runtime}-{x.model.graphs[0].ops[0].code}-{rule}")
        for runtime, rule, x in table
    ]


def check(runtime, rule, example, machine=None):
    (run,) = judging.report(example, [runtime]).runs
    if machine not in (None, run.machine):
        pytest.skip(f"needs an {machine} machine")
    (row,) = run.produced
    assert (row.verdict, rule in row.rules) == ("explained", True), row.rules
    assert judging.judge(example, "litert-ref")[0].verdict == "exact"


@pytest.mark.parametrize(("runtime", "rule", "example"), named(ON_X86_OR_ARM))
def test_litert_needs_the_rule(runtime, rule, example):
    check(runtime, rule, example)


@pytest.mark.parametrize(("runtime", "rule", "example"), named(ON_X86))
def test_litert_on_x86_needs_the_rule(runtime, rule, example):
    check(runtime, rule, example, "x86_64")


@pytest.mark.slow
@pytest.mark.parametrize(("runtime", "rule", "example"), named(ELSEWHERE))
def test_another_runtime_needs_the_rule(runtime, rule, example):
    check(need_runtime(runtime), rule, example)


@pytest.mark.parametrize("approximate", [False, True])
def test_int16_gelu_tables_match_litert_down_to_the_c_library(approximate):
    for scale in np.geomspace(2e-5, 2e-4, 12):
        example = case("GELU", [(I16[::64].copy(), scale, 0)], (scale, 0), approximate=approximate)

        assert {"libm", "libm_fma"} & set(judging.judge(example)[0].rules)
