"""Faults of windows and of delegates. The oracles are plain NumPy."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from tests.support import judging
from tests.support.layers import replay_of
from workbench.judging.comparison import compare
from workbench.runtimes.replay import Replay

RNG = np.random.default_rng(5)
X = RNG.standard_normal((2, 1, 12, 12, 4)).astype("f4")
W = RNG.standard_normal((1, 3, 3, 4)).astype("f4")


def judged(code, x, y, constants=(), quants=(None, None), **options):
    graph = GraphBuilder()
    inputs = [graph.input("x", x.dtype.name, x.shape[1:], quants[0])]
    inputs += [graph.constant(f"c{at}", *constant) for at, constant in enumerate(constants)]
    output = graph.tensor("y", y.dtype.name, y.shape[1:], quants[1])
    graph.op(code, inputs, [output], **options)
    work = judging.workload(graph.model([output]), {0: x})
    return compare(work, [replay_of({"y": y}, work.job.graph)]).runs[0].produced[0]


def taps(x=X, stride=2, dilation=2, before=1, fill=0.0):
    """The nine shifted images under a 3×3 window with six positions each way."""
    padded = np.pad(x, [(0, 0), (0, 0), (before, 9), (before, 9), (0, 0)], constant_values=fill)
    shifted = [
        padded[:, :, i * dilation :: stride, j * dilation :: stride] for i, j in np.ndindex(3, 3)
    ]
    return np.stack([image[:, :, :6, :6] for image in shifted], axis=-2)


def depthwise(w=W, **faults):
    return (taps(**faults) * w.reshape(9, 4)).sum(axis=-2, dtype="f4")


def half(values):
    return values.astype("f2").astype("f4")


@pytest.mark.parametrize(
    ("cause", "said", "y"),
    [
        (None, None, depthwise()),
        ("ignored-stride", "ignoring the stride r", depthwise(stride=1)),
        ("ignored-stride", "ignoring the stride r", depthwise(stride=1, before=2)),
        ("ignored-dilation", "ignoring the dilation r", depthwise(dilation=1)),
        ("ignored-dilation", "ignoring the dilation r", depthwise(dilation=1, before=0)),
        ("ignored-padding", "ignoring the padding", depthwise(before=0)),
        ("shifted-padding", "PyTorch", depthwise(before=2)),
        ("misaligned-input", "4 bytes too early", depthwise(x=np.roll(X, 1))),
        ("float16", 'passing "y" through', half(depthwise())),
        ("float16", 'passing "x" through', depthwise(x=half(X))),
        ("float16", 'passing "c0" through', depthwise(w=half(W))),
        ("float16", '"x", "c0", "y" through', half(depthwise(x=half(X), w=half(W)))),
        (None, "every value is a float16", half(depthwise() * np.float32(1.01))),
    ],
)
def test_a_faulty_float_convolution(cause, said, y):
    options = {"stride_h": 2, "stride_w": 2, "dilation_h_factor": 2, "dilation_w_factor": 2}
    row = judged("DEPTHWISE_CONV_2D", X, y, [(W,)], padding="SAME", **options)
    assert (row.cause, row.passed) == (cause, said is None)
    assert said is None or said in row.reason


@pytest.mark.parametrize(
    ("code", "cause", "y"),
    [
        ("MAX_POOL_2D", "ignored-stride", taps(X, 1, 1, 0, -np.inf).max(axis=-2)),
        ("MAX_POOL_2D", "zero-padding", taps(X, 2, 1, 0).max(axis=-2)),
        ("AVERAGE_POOL_2D", "averaged-padding", taps(X, 2, 1, 0).mean(axis=-2)),
    ],
)
def test_a_faulty_pool(code, cause, y):
    sizes = {"stride_h": 2, "stride_w": 2, "filter_height": 3, "filter_width": 3}
    row = judged(code, X, y, padding="SAME", **sizes)
    assert row.cause == cause, row.reason


def test_a_dense_layer_that_reads_unknown_bytes_before_its_input():
    x, w = RNG.integers(-128, 128, (4, 1, 200), "i1"), RNG.integers(-127, 128, (16, 200), "i1")
    y = np.clip(np.rint(np.roll(x, 2).astype(int) @ w.T.astype(int) / 2048), -128, 127)
    quants = Quant.of(1), Quant.of(2048)
    row = judged("FULLY_CONNECTED", x, y.astype("i1"), [(w, Quant.of(1))], quants)
    assert (row.cause, row.reason) == (
        "misaligned-input",
        'reading "x" 2 bytes too early reproduces it',
    )


def test_nnapi_lowers_hard_swish():
    x = np.arange(256, dtype="u1").reshape(1, 1, 256)
    scale, zero, out_scale, out_zero = 0.0713, 119, 0.0393, 10

    def stored(real, scale, zero):
        return np.clip(np.floor(real / scale + 0.5) + zero, 0, 255)

    real = (x - float(zero)) * scale
    fine = float(np.float32(2 / 255))
    gate = (stored(np.clip(real / 3, -1, 1), fine, 127) - 127) * fine
    step = real.max() / 2 / 255
    y = stored(stored(gate * real / 2, step, 0) * step + real / 2, out_scale, out_zero)
    row = judged(
        "HARD_SWISH",
        x,
        y.astype("u1"),
        quants=(Quant.of(scale, zero), Quant.of(out_scale, out_zero)),
    )
    assert (row.verdict, row.cause, row.introduced.max_steps) == (
        "unexplained",
        "lowered-operator",
        1,
    ), row.reason


def test_a_constant_softmax_is_stuck_and_not_transposed():
    # Read with its axes swapped, every row of this input is constant, and so is the output.
    x = np.tile(np.arange(8, dtype="i2") * 3000, (2, 8, 1))
    y = np.full(x.shape, 4096, "i2")
    row = judged("SOFTMAX", x, y, quants=(Quant.of(1e-4), Quant.of(2**-15)))
    assert (row.cause, row.reason) == ("stuck-output", "the output is stuck at 4096")


def test_a_few_elements_name_no_cause():
    x = np.array([[[10, 20, 30]]], "i1")
    row = judged("RELU", x, x + 1, quants=(Quant.of(1), Quant.of(1)))
    assert (row.verdict, row.cause) == ("unexplained", None)
    assert "offset" not in row.reason


def test_a_size_that_is_an_input_is_not_misread_on_trial():
    graph = GraphBuilder()
    inputs = [graph.input("sizes", "int32", (4,)), graph.constant("value", 1.5)]
    graph.op("FILL", inputs, [y := graph.tensor("y", "float32", (2, 3, 4, 5))])
    work = judging.workload(graph.model([y]), {0: np.array([[2, 3, 4, 5]], "i4")})
    wrong = replay_of({"y": RNG.random((1, 2, 3, 4, 5), "f4")}, work.job.graph)
    (row,) = compare(work, [wrong]).runs[0].produced
    assert (row.verdict, row.cause) == ("unexplained", None)


@pytest.mark.parametrize("shape", [(2, 3, 3), (2, 0), (2, 1, 12, 12, 5)])
def test_an_output_of_another_size_has_no_cause(shape):
    graph = GraphBuilder()
    x, y = graph.input("x", "float32", X.shape[1:]), graph.tensor("y", "float32", X.shape[1:])
    graph.op("RELU", [x], [y])
    work = judging.workload(graph.model([y]), {x: X})
    (row,) = compare(work, [Replay("r", {y: np.zeros(shape, "f4")})]).runs[0].produced
    assert (row.verdict, row.cause) == ("unexplained", None)
    assert row.reason.startswith("its shape is")
