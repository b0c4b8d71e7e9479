"""The oracle is a convolution written with plain loops, with one fault planted at a time."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from tests.support import judging
from tests.support.layers import replay_of
from workbench.judging.comparison import compare

RNG = np.random.default_rng(3)
SIZE, DEPTH, CHANNELS = 9, 5, 6
X = RNG.integers(-128, 128, (3, 1, SIZE, SIZE, DEPTH), np.int8)
W = RNG.integers(-127, 128, (CHANNELS, 3, 3, DEPTH), np.int8)
BIAS = RNG.integers(-9000, 9000, CHANNELS, np.int32)
SCALES = RNG.uniform(0.0005, 0.0015, CHANNELS).astype(np.float32)
ZERO_X, ZERO_Y = 11, -20


def model():
    builder = GraphBuilder()
    inputs = [
        builder.input("x", "int8", X.shape[1:], Quant.of(0.5, ZERO_X)),
        builder.constant("w", W, Quant.of(SCALES)),
        builder.constant("b", BIAS, Quant.of(SCALES / 2)),
    ]
    y = builder.tensor("y", "int8", (1, SIZE, SIZE, CHANNELS), Quant.of(0.5, ZERO_Y))
    builder.op("CONV_2D", inputs, [y], padding="SAME", fused_activation_function="RELU")
    return builder.model([y])


def firmware(
    x=X,
    w=W,
    scales=SCALES,
    bias=BIAS,
    zero_x=ZERO_X,
    zero_y=ZERO_Y,
    border=ZERO_X,
    low=ZERO_Y,
    register=np.int32,
):
    padded = np.pad(x[:, 0].astype(int), [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=border)
    sums = np.zeros((len(x), 1, SIZE, SIZE, CHANNELS), int) + bias
    for row, column, channel in np.ndindex(SIZE, SIZE, CHANNELS):
        window = padded[:, row : row + 3, column : column + 3] - zero_x
        sums[:, 0, row, column, channel] += (window * w[channel]).sum(axis=(1, 2, 3))
    scaled = np.rint(sums.astype(register) * scales.astype(np.float64))
    return np.clip(scaled + zero_y, low, 127).astype(np.int8)


def judged(y):
    work = judging.workload(model(), {0: X})
    return compare(work, [replay_of({"y": y}, work.job.graph)]).runs[0].produced[0]


def test_the_healthy_firmware_has_no_cause():
    row = judged(firmware())
    assert (row.passed, row.cause, row.reason) == (True, None, None)


FAULTS = {
    "first scale": ("per-tensor-scale", lambda: firmware(scales=SCALES[:1])),
    "next scale": ("shifted-scales", lambda: firmware(scales=np.roll(SCALES, -1))),
    "previous scale": ("shifted-scales", lambda: firmware(scales=np.roll(SCALES, 1))),
    "input zero": ("dropped-zero-point", lambda: firmware(zero_x=0, border=0)),
    "output zero": ("dropped-zero-point", lambda: firmware(zero_y=0)),
    "output zero and clamp": ("dropped-zero-point", lambda: firmware(zero_y=0, low=0)),
    "input zero by one": ("wrong-zero-point", lambda: firmware(zero_x=12, border=12)),
    "input zero, but not the border": ("wrong-zero-point", lambda: firmware(zero_x=18)),
    "output zero by three": ("wrong-zero-point", lambda: firmware(zero_y=-17, low=-17)),
    "stuck": ("stuck-output", lambda: firmware(scales=SCALES * 0)),
    "a byte early": ("misaligned-input", lambda: firmware(x=np.roll(X, 1))),
    "four bytes late": ("misaligned-input", lambda: firmware(x=np.roll(X, -4))),
    "no leftover loop": ("skipped-terms", lambda: firmware(w=W * (np.arange(DEPTH) < 4))),
    "bias": ("dropped-bias", lambda: firmware(bias=0)),
    "clamp": ("missing-clamp", lambda: firmware(low=-128)),
    "border": ("zero-padding", lambda: firmware(border=0)),
    "16 bits": ("wrapped-accumulator", lambda: firmware(register=np.int16)),
    "NCHW bytes": (
        "transposed-layout",
        lambda: np.moveaxis(firmware(), -1, 2).reshape(-1, 1, SIZE, SIZE, CHANNELS),
    ),
    "NCHW shape": ("transposed-layout", lambda: np.moveaxis(firmware(), -1, 2)),
    "NCHW input": (
        "transposed-layout",
        lambda: firmware(x=np.moveaxis(X.reshape(-1, 1, DEPTH, SIZE, SIZE), 2, -1)),
    ),
    "filter axes": ("transposed-layout", lambda: firmware(w=W.swapaxes(1, 2))),
}


@pytest.mark.parametrize(("cause", "run"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_named_and_stays_unexplained(cause, run):
    row = judged(run())
    assert (row.verdict, row.cause, row.rules) == ("unexplained", cause, [])
    assert ("stuck at its zero point" if cause == "stuck-output" else "reproduces it") in row.reason


def test_a_cause_must_reproduce_every_element():
    y = firmware(bias=0)
    y[2, 0, 4, 4, 1] ^= 64
    assert judged(y).cause is None


@pytest.mark.parametrize(
    ("where", "change", "said", "unsaid"),
    [
        (np.s_[..., 4], lambda y: y // 2, "only one channel, 4", "border"),
        (np.s_[:, :, 0], lambda y: y // 2, "only the border", "channel"),
        (
            np.s_[...],
            lambda y: np.where(y > ZERO_Y, np.minimum(y + 3, 127), y),
            "offset of +3",
            "only",
        ),
        (np.s_[1, 0, 2, :5, 4], lambda y: y ^ 8, "and others", "only"),
        (np.s_[:, :, ::3, ::3], lambda y: y - 1, "no pattern", "offset"),
        (np.s_[1, 0, 2, 3, 4], lambda y: y ^ 8, "sample 1 at [0, 2, 3, 4]", "only"),
        (np.s_[...], lambda y: np.rint((y - ZERO_Y) * 0.8) + ZERO_Y, "about 0.8 times", "only"),
        (np.s_[1], lambda y: y // 2, "only sample 1", "times"),
        (np.s_[:, :, 5:], lambda y: y * 0, "only rows 5 to 8", "column"),
        (np.s_[..., :4], lambda y: y // 2, "only the first 4 channels", "overflow"),
        (np.s_[...], lambda y: np.where(y == ZERO_Y, 127, y), "as after an overflow", "only"),
        (np.s_[..., ::2, ::2, :], lambda y: y // 2, "no pattern", "only"),
    ],
)
def test_otherwise_the_pattern_is_described(where, change, said, unsaid):
    y = firmware().astype(int)
    y[where] = change(y[where])
    row = judged(y.astype(np.int8))
    assert (row.verdict, row.cause) == ("unexplained", None)
    assert said in row.reason
    assert unsaid not in row.reason


def test_the_closest_rule_is_the_one_with_the_fewest_misses():
    y = judging.tensors(model(), "ref:double", {0: X})["y"].copy()
    y[0, 0, 1, 1, 0] += 9
    y[1, 0, 5, 2, 3] -= 4
    assert judged(y).reason.startswith("the closest rule, double, misses 2: sample 0 at")
