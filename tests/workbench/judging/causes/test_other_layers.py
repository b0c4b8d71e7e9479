"""Causes beyond the int8 convolution. The oracles are plain NumPy, and LiteRT on a spoilt model."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from tests.support import judging
from tests.support.layers import replay_of, two_layers
from workbench.judging.comparison import compare
from workbench.judging.gate import Gate
from workbench.reports.wording import finding

SIZE, CHANNELS = 40, 8
# The weights' type, the zero points of the input, weights and output, and the bias's type.
SCHEMES = {
    "int8": ("int8", (11, 0, -20), "int32"),
    "uint8": ("uint8", (120, 131, 100), "int32"),
    "int16": ("int8", (0, 0, 0), "int64"),
}


def drawn(rng, dtype, shape):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min + 1, limits.max, shape, dtype)


class Layer:
    def __init__(self, code, dtype):
        rng, self.dtype, self.is_depthwise = np.random.default_rng(1), dtype, "DEPTH" in code
        weight_type, self.zeros, bias_type = SCHEMES[dtype]
        shape = (1, SIZE, SIZE, CHANNELS) if self.is_depthwise else (SIZE * SIZE, CHANNELS)
        self.x = drawn(rng, dtype, (2, *shape))
        self.w = drawn(rng, weight_type, (1, 3, 3, CHANNELS) if self.is_depthwise else [8, 8])
        self.bias = rng.integers(-9000, 9000, CHANNELS).astype(bias_type)
        self.scale = np.float32(0.00313)
        graph = GraphBuilder()
        inputs = [
            graph.input("x", dtype, shape, Quant.of(0.5, self.zeros[0])),
            graph.constant("w", self.w, Quant.of(self.scale, self.zeros[1])),
            graph.constant("b", self.bias, Quant.of(self.scale / 2)),
        ]
        y = graph.tensor("y", dtype, shape, Quant.of(0.5, self.zeros[2]))
        graph.op(code, inputs, [y], **({"padding": "SAME"} if self.is_depthwise else {}))
        self.model = graph.model([y])

    def firmware(self, border=None, rounding=np.rint, real=np.float64, register=np.int64):
        zero_x, zero_w, zero_y = self.zeros
        x, w = self.x.astype(int), self.w.astype(int) - zero_w
        if self.is_depthwise:
            margins = [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)]
            x = np.pad(x, margins, constant_values=zero_x if border is None else border) - zero_x
            taps = np.ndindex(3, 3)
            sums = sum(x[:, :, i : i + SIZE, j : j + SIZE] * w[0, i, j] for i, j in taps)
        else:
            sums = (x - zero_x) @ w.T
        steps = rounding((sums + self.bias).astype(register).astype(real) * real(self.scale))
        limits = np.iinfo(self.dtype)
        return np.clip(steps + zero_y, limits.min, limits.max).astype(self.dtype)


FAULTS = {
    "16 bits in float32": ("wrapped-accumulator", {"register": np.int16, "real": np.float32}),
    "border": ("zero-padding", {"border": 0}),
}


@pytest.mark.parametrize(
    ("code", "dtype", "fault"),
    [
        (code, dtype, fault)
        for code in ("DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
        for dtype in SCHEMES
        for fault in FAULTS
        if fault != "border" or (code != "FULLY_CONNECTED" and dtype != "int16")
    ],
)
def test_a_fault_planted_in_numpy_is_named(code, dtype, fault):
    layer, (cause, changes) = Layer(code, dtype), FAULTS[fault]
    work = judging.workload(layer.model, {0: layer.x})
    replay = replay_of({"y": layer.firmware(**changes)}, work.job.graph)
    (row,) = compare(work, [replay]).runs[0].produced
    assert (row.verdict, row.cause) == ("unexplained", cause), row.reason


@pytest.mark.parametrize("rounding", [np.trunc, np.floor])
def test_truncation_in_float32_which_no_fixed_point_rule_gives(rounding):
    layer = Layer("FULLY_CONNECTED", "int16")
    work = judging.workload(layer.model, {0: layer.x})
    replay = replay_of({"y": layer.firmware(rounding=rounding, real=np.float32)}, work.job.graph)
    (row,) = compare(work, [replay]).runs[0].produced
    assert (row.verdict, row.cause) == ("unexplained", "truncation"), row.reason


def without_its_first_bias(runtime, gate=None):
    model = two_layers()
    tensors = list(model.graphs[0].tensors)
    tensors[2] = replace(tensors[2], data=np.zeros_like(tensors[2].data))
    spoilt = replace(model, graphs=(replace(model.graphs[0], tensors=tuple(tensors)),))
    replay = replay_of(judging.tensors(spoilt, runtime), model.graphs[0])
    return compare(judging.workload(model), [replay], gate).runs[0].produced


@pytest.mark.parametrize("runtime", ["litert", "litert-builtin"])
def test_a_kernel_that_also_rounds_differently_is_blamed_and_its_reader_is_not(runtime):
    hidden, y = without_its_first_bias(runtime)
    assert (hidden.cause, y.verdict, y.cause) == ("dropped-bias", "explained", None)
    assert y.accumulated.max_steps > 1


def test_no_cause_is_sought_inside_the_tolerance(monkeypatch):
    monkeypatch.delattr("workbench.judging.causes.diagnosis.Diagnosis")
    hidden, _ = without_its_first_bias("litert", Gate(tolerances=["255"]))
    assert hidden.verdict == "within"


def reduced(code, change):
    """The row of a float reduction over 24 × 20 pixels, whose result is `change(x)`."""
    graph, x = GraphBuilder(), np.random.default_rng(0).random((3, 1, 24, 20, 8), np.float32)
    inputs = [graph.input("x", "float32", x.shape[1:]), graph.constant("axes", [1, 2])]
    y = graph.tensor("y", "float32", (1, 8))
    graph.op(code, inputs, [y])
    work = judging.workload(graph.model([y]), {0: x})
    return compare(work, [replay_of({"y": change(x)}, work.job.graph)]).runs[0].produced[0]


@pytest.mark.parametrize(
    ("code", "change", "said"),
    [
        ("SUM", lambda x: x[:, :, :-1].sum((2, 3)), "23 of the 24 along axis 1"),
        ("MEAN", lambda x: x[:, :, :, :16].mean((2, 3)), "16 of the 20 along axis 2"),
        ("MEAN", lambda x: x[:, :, :-1].sum((2, 3)) / 480, "23 of the 24 along axis 1"),
    ],
)
def test_a_sum_that_stops_short_is_named(code, change, said):
    row = reduced(code, change)
    assert (row.cause, said in row.reason) == ("skipped-terms", True)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda y: y * np.float32(0.99), "about 0.99 times"),
        (lambda y: y * np.float32(0.99), "(1% of its peak)"),
        (lambda y: y * np.float32(1.0004), "about 1.0004 times"),
        (lambda y: -y, "about -1 times"),
        (lambda y: y + np.float32(0.25), "by up to 0.25 "),
        (lambda y: y + np.float32(0.25), "offset of about +0.25"),
        (lambda y: y[..., ::-1], "no pattern"),
    ],
)
def test_a_float_error_is_given_in_numbers_with_its_trend(change, said):
    row = reduced("MEAN", lambda x: change(x.mean((2, 3))))
    assert (row.cause, said in finding(row)) == (None, True), finding(row)
