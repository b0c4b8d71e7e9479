from itertools import combinations

import numpy as np
import pytest

from flatbuf.dtype import DType
from kernels_ref.arithmetic import Arithmetic
from kernels_ref.executor import Executor
from kernels_ref.rules import USUAL_RULES as RULES
from tests.support import judging
from tests.support.runtimes import need_runtime
from workbench.synthetic.ties import near_ties, tie_geometry

LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
SHAPES = [(channels, size) for channels in (3, 64, 67) for size in ((1, 1), (6, 6))]
SPLIT = {3: "double", 64: "double_up", 67: "double_up+double"}
"""The builtin depthwise kernel, by its number of channels."""

# The oracle: measurements made with other crafted layers, before these kernels existed.
MEASURED = {
    "litert-ref": ("double", "double", "fp64"),
    "litert-builtin": ("double_up", SPLIT, "double_up"),
    "litert": ("fp32", "fp32", "fp32"),
}


@pytest.mark.parametrize("code", [*LAYERS, "TRANSPOSE_CONV", "BATCH_MATMUL"])
@pytest.mark.parametrize(
    ("dtype", "per_channel", "rules"),
    [
        (DType.INT8, True, list(RULES)),
        (DType.INT8, False, list(RULES)),
        (DType.UINT8, False, [*RULES, "double_p32", "double_up_p32"]),
        (DType.UINT8, False, ["single", "single24", "fp32"]),
    ],
)
def test_any_two_rules_differ_in_every_output_element(code, dtype, per_channel, rules):
    geometry = tie_geometry(code, 11, (2, 3), taps=2)
    model, samples = near_ties(geometry, dtype, per_channel=per_channel, rules=rules)

    (outcome,) = Executor(model).steps[0].evaluate(samples, len(samples[0])).values()

    outputs = {rule: outcome.under(Arithmetic(rule)) for rule in rules}
    for first, second in combinations(outputs, 2):
        assert (outputs[first] != outputs[second]).any(axis=0).all(), (first, second)


@pytest.mark.parametrize("code", LAYERS)
@pytest.mark.parametrize("runtime", MEASURED)
def test_litert_uses_the_measured_rule_and_no_other(runtime, code):
    expected = MEASURED[runtime][LAYERS.index(code)]
    for channels, size in SHAPES:
        model, samples = near_ties(tie_geometry(code, channels, size, taps=3))

        (row,) = judging.judge(model, runtime, samples)

        assert row.rules == [SPLIT[channels] if expected is SPLIT else expected]


def test_the_builtin_depthwise_kernel_differs_from_the_reference_but_in_its_last_channels():
    model, samples = near_ties(tie_geometry("DEPTHWISE_CONV_2D", 67, (6, 6), taps=3))

    builtin, reference = (
        judging.tensors(model, runtime, samples)["ofm"]
        for runtime in ("litert-builtin", "litert-ref")
    )

    differing = (builtin != reference).reshape(-1, 67).any(axis=0)
    assert np.flatnonzero(~differing).tolist() == [64, 65, 66]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runtime", "code", "dtype", "rule"),
    [
        ("tflite-runtime-builtin", "FULLY_CONNECTED", DType.INT8, "double_up_p32"),
        ("tflite-runtime-builtin", "CONV_2D", DType.UINT8, "double_p32"),
        ("litert@qemu:pi4", "CONV_2D", DType.UINT8, "single24"),
    ],
)
def test_other_runtimes_need_the_further_rules(runtime, code, dtype, rule):
    def fitting(**aim):
        model, samples = near_ties(tie_geometry(code, 8), dtype, per_channel=False, **aim)
        return judging.judge(model, need_runtime(runtime), samples)[0].rules

    first = fitting()

    assert set(first) & set(fitting(rules=first)) == {rule}
