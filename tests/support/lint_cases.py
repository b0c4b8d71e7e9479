"""For every lint rule, models that must trigger it, each with a near miss that must not."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType
from flatbuf.model import Blocks, Model, Quant, Tensor
from tests.support.linting import Q, W, X, Y, edited, layer, operator
from tests.support.needs import ROOT
from workbench.inputs.targets import load_target

REF, BUILTIN, XNNPACK = "litert-ref", "litert-builtin", "litert"
WIDE, DYNAMIC = "int16 int8 int64 int16", "float32 int8 float32 float32"
PROBABILITY = Q(1 / 256, -128)


class Pair(NamedTuple):
    rule: str
    operand: str
    fires: Model
    near_miss: Model
    litert: tuple[str, str] | None = None
    """A path of LiteRT, and what it does with the first model. The second it computes rightly."""


def pair(rule, operand, make, fires, near_miss, litert=None):
    return Pair(rule, operand, make(fires), make(near_miss), litert)


def conv(**changes):
    return layer("CONV_2D", **changes)


def depthwise(**changes):
    return layer("DEPTHWISE_CONV_2D", **changes)


def dynamic(code="FULLY_CONNECTED", **changes):
    return layer(code, x=None, y=None, bias=None, types=DYNAMIC, **changes)


def deep(depth, **changes):
    """All weights 127, under an output scale that leaves the sums unclamped."""
    return layer(weights=np.full((2, depth), 127), y=Q(2**15), **{"bias": [0, 0], **changes})


def add(y, code="ADD", x=None, **changes):
    return operator(code, [x or Q(1), x or Q(1)], y, version=2, **changes)


def softmax(depth=16, x=X, y=PROBABILITY, **changes):
    return operator("SOFTMAX", [x], y, shape=(1, depth), version=2, **changes)


def joined(second, dtype="int8"):
    first = Q(1, 128 * (dtype == "uint8"))
    return operator("CONCATENATION", [first, second], first, dtype=dtype, out=(2, 16), version=2)


def detection_head(scale):
    """Scores in [0, 1], requantized to be joined with boxes."""
    graph, shape = GraphBuilder(), (1, 4)
    logits, boxes = (
        graph.input("x", "int8", shape, X),
        graph.input("boxes", "int8", shape, Q(scale)),
    )
    scores = graph.tensor("sigmoid", "int8", shape, PROBABILITY)
    coarse, y = (
        graph.tensor(n, "int8", s, Q(scale)) for n, s in (("scores", shape), ("y", (2, 4)))
    )
    graph.op("LOGISTIC", [logits], [scores], version=2)
    graph.op("QUANTIZE", [scores], [coarse])
    graph.op("CONCATENATION", [boxes, coarse], [y], version=2)
    return graph.model([y])


def chain(*codes):
    """Operators of one input in a row. DEQUANTIZE and QUANTIZE change the type."""
    graph, is_float = GraphBuilder(), codes[0] != "DEQUANTIZE"
    last = graph.input("x", "float32" if is_float else "int8", [4], None if is_float else X)
    for at, code in enumerate(codes):
        dtype, quant = ("int8", X) if code == "QUANTIZE" else ("float32", None)
        source, last = last, graph.tensor(f"t{at}", dtype, [4], quant)
        graph.op(code, [source], [last], version=2 if code == "DEQUANTIZE" else 1)
    return graph.model([last])


def stacked_matmul(leading):
    model = edited(dynamic("BATCH_MATMUL", version=1), "x", shape=(*leading, 1, 4))
    return edited(model, "y", shape=(*leading, 1, 2))


def embedding(length):
    graph = GraphBuilder()
    rows = graph.input("rows", "int32", [2])
    table = graph.constant("w", np.arange(2 * length).reshape(2, length) - 3, W, "int4")
    y = graph.tensor("y", "float32", [2, length])
    graph.op("EMBEDDING_LOOKUP", [rows, table], [y], version=4)
    return graph.model([y])


def blockwise(scale):
    model = dynamic(w=Quant(blocks=Blocks(scales=3, zero_points=-1, size=4)))
    (graph,) = model.graphs
    scales = Tensor("scales", DType.FLOAT16, (2, 1), np.float16([[1], [scale]]))
    return Model((replace(graph, tensors=(*graph.tensors, scales)),))


def logistic(y):
    return operator("LOGISTIC", [X], y)


def divide(y):
    return operator("DIV", [Q(1), (np.int8([100]), Q(1))], y, shape=[256])


def shifted(second, y):
    return operator("ADD", [Q(1), second], y, dtype="int16", pot_scale_int16=True)


def negated(value, y):
    return operator("NEG", [(np.int8([value]), X)], y, shape=[1])


def scaled_bytes(factors):
    second = np.full(factors, 255, np.uint8), Q(1)
    return operator("MUL", [Q(1), second], Q(1.5), dtype="uint8")


def int16(code, x, y):
    return operator(code, [Q(x)], Q(y), dtype="int16", shape=[4096])


def pool(height):
    window = {"filter_height": height, "stride_h": 2, "padding": "SAME"}
    shapes = {"shape": (1, 5, 3, 2), "out": (1, 3, 3, 2)}
    return operator("AVERAGE_POOL_2D", [None], None, dtype="float32", **shapes, **window)


def resize(width):
    shapes = {"shape": (1, 2, 17, 1), "out": (1, 2, width, 1)}
    return operator("RESIZE_BILINEAR", [X, np.int32([2, width])], X, **shapes)


def product(length):
    return operator("REDUCE_PROD", [Q(0.01), np.int32([1])], Q(0.02), shape=(8, length), out=[8])


def response(radius):
    shape, options = (1, 1, 1, 4), {"radius": radius, "bias": 1, "alpha": 1}
    code = "LOCAL_RESPONSE_NORMALIZATION"
    return operator(code, [None], None, dtype="float32", shape=shape, **options)


def fault(name):
    return load_target(ROOT / "examples" / "faults" / name).model


def with_op(model, **fields):
    (graph,) = model.graphs
    return Model((replace(graph, ops=(replace(graph.ops[0], **fields),)),))


def lstm_activated(activation):
    model = fault("lstm_no_activation")
    options = model.graphs[0].ops[0].options
    return with_op(model, options={**options, "fused_activation_function": activation})


def lstm_without(positions):
    model = fault("lstm_peephole_projection")
    inputs = model.graphs[0].ops[0].inputs
    return with_op(model, inputs=tuple(-1 if k in positions else i for k, i in enumerate(inputs)))


def svdf(bias):
    """Two filters over a memory of two, whose products add up to at most 10 · 32768."""
    graph = GraphBuilder()
    inputs = [
        graph.input("x", "int8", [1, 2], X),
        graph.constant("feature", [[1, 2], [3, 4]], W, "int8"),
        graph.constant("time", [[1, -2], [3, -4]], W, "int16"),
        graph.constant("b", [2**31 - 10 * 32768 + bias], Q(0.125)),
        graph.variable("state", "int16", [1, 4], X),
    ]
    y = graph.tensor("y", "int8", [1, 1], Y)
    graph.op("SVDF", inputs, [y], version=3, rank=2)
    return graph.model([y])


def zero_points(count):
    return conv(w=replace(Q([0.25, 0.5]), zero_point=np.zeros(count, np.int64)))


SPECIFICATION = [
    pair("zero-scale", "w", lambda s: conv(w=Q([0.25, s])), 0, 1e-30),
    pair("zero-scale", "y", lambda s: layer(y=Q(s)), 0, 8),
    pair("zero-scale", "w", blockwise, 0, 1e-3),
    *(
        pair("invalid-scale", "w", lambda s: conv(w=Q([0.25, s])), s, 1e-30)
        for s in (-0.25, np.nan, np.inf)
    ),
    pair("scale-count", "w", lambda n: conv(w=Q([0.25] * n)), 3, 2, (REF, "fails")),
    pair("scale-count", "w", zero_points, 1, 2, (REF, "fails")),
    pair("scale-dimension", "b", lambda d: conv(b=Q(0.125, 0, d)), 1, 0, (REF, "fails")),
    pair("zero-point-range", "x", lambda z: layer(x=Q(0.5, z)), 128, 127, (XNNPACK, "fails")),
    pair("int16-zero-point", "x", lambda z: layer(x=Q(0.5, z), types=WIDE), 1, 0, (REF, "fails")),
    Pair(
        "int16-zero-point",
        "y",
        operator("QUANTIZE", [X], Q(1 / 65536, -32768), y_type="int16"),
        softmax(y=Q(1 / 65536, -32768), y_type="int16"),
    ),
    pair("invalid-layer", "y", lambda n: conv(bias=[1] * n), 3, 2),
    pair("weight-dimension", "w", lambda d: conv(weights=np.eye(2), w=Q([1, 2], 0, d)), 3, 0),
    pair("weight-zero-point", "w", lambda z: conv(w=Q(0.25, z)), 1, 0, (REF, "fails")),
    pair("weight-zero-point", "w", lambda z: depthwise(w=Q(0.25, z)), 1, 0, (REF, "wrong")),
    Pair(
        "weight-zero-point",
        "w",
        layer(w=Q(0.25, 100)),
        layer(w=Q(0.25, 100), weights=np.eye(2), types="uint8 uint8 int32 uint8"),
    ),
    pair(
        "weight-range",
        "w",
        lambda v: dynamic(weights=np.full((2, 16), v)),
        -128,
        -127,
        (REF, "wrong"),
    ),
    pair("bias-scale", "b", lambda k: layer(b=Q(0.125 * k)), 1.0002, 1.00005),
    pair("bias-scale", "b", lambda s: conv(w=Q([1, 2]), b=Q([0.5, s])), 0.5, 1),
    pair("bias-scale", "b", lambda b: layer(b=b, y=Q(1)), None, Q(0.125), (REF, "fails")),
    pair("bias-zero-point", "b", lambda z: conv(b=Q(0.125, z)), 1, 0, (REF, "fails")),
    pair("missing-scale", "w", lambda w: conv(w=w), None, W, (REF, "fails")),
    pair(
        "missing-scale", "x0", lambda t: operator("MUL", [None] * 2, None, dtype=t), "int8", "int16"
    ),
    pair(
        "per-channel-operand",
        "w",
        lambda code: layer(code, w=Q([1, 2], 0, code == "BATCH_MATMUL"), bias=None),
        "BATCH_MATMUL",
        "FULLY_CONNECTED",
    ),
    pair("same-scale", "x1", joined, Q(1.0000001), Q(1), (REF, "fails")),
    pair("same-scale", "x1", lambda t: joined(Q(1, 5), t), "int8", "uint8", (REF, "fails")),
    pair("same-scale", "x0", lambda x: operator("MAXIMUM", [x, Y], Y), X, Y),
    pair("fixed-scale", "y", lambda k: softmax(y=Q(k / 256, -128)), 1.002, 1.0005, (REF, "fails")),
    pair("fixed-scale", "y", lambda k: logistic(Q(k / 256, -128)), 1.0005, 1, (REF, "fails")),
    pair("fixed-scale", "y", lambda z: logistic(Q(1 / 256, z)), -127, -128),
]

ARITHMETIC = [
    # 32768 · 127 · 517 is the first such product past 2^31.
    pair(
        "accumulator-overflow",
        "y",
        lambda depth: deep(depth, types="int16 int8 int32 int16"),
        517,
        516,
        (BUILTIN, "wrong"),
    ),
    pair(
        "accumulator-overflow",
        "y",
        lambda b: conv(weights=[[1]], bias=[2**31 - b], y=Q(2**22)),
        127,
        128,
        (REF, "wrong"),
    ),
    pair("accumulator-overflow", "y", lambda b: deep(1, bias=[0, b], types=WIDE), 2**47, 2**46),
    pair("accumulator-bound", "y", lambda b: layer(weights=[[1]], bias=[2**31 - b]), 128, 127),
    pair("accumulator-float32", "y", lambda b: layer(weights=[[1]], bias=[2**24 - b]), 126, 127),
    pair("dead-channel", "y", lambda v: layer(weights=[[9, 9], [v, 0]]), 0, 1),
    pair("dead-channel", "y", lambda s: conv(w=Q([0.25, s])), 1e-3, 1e-2),
    pair("dead-channel", "y", lambda v: dynamic(weights=[[9, 9], [v, 0]]), 0, 1),
    pair(
        "saturated-channel",
        "y",
        lambda b: layer(weights=[[1], [1]], bias=[0, b], fused_activation_function="RELU"),
        -96,
        -95,
    ),
    # The multiplier is 1/64, so the lowest input leaves the clamp once the sum is under 126.5 · 64.
    pair("saturated-channel", "y", lambda b: layer(weights=[[1]], bias=[b + 128]), 8096, 8095),
    pair("multiplier-underflow", "y", lambda k: conv(w=Q([1, k * 2**-28])), 0.99, 1),
    pair("multiplier-underflow", "y", lambda s: add(Q(s), "MUL"), 2**33, 2**32),
    pair("xnnpack-multiplier", "y", lambda m: conv(y=Q(0.125 / m)), 256, 255, (XNNPACK, "fails")),
    pair(
        "multiplier-wrap",
        "y",
        lambda b: conv(weights=[[1]], bias=[2**30 - b], y=Q(0.125)),
        127,
        128,
        (REF, "wrong"),
    ),
    pair("multiplier-range", "y", lambda k: add(Q(k / 2**19), shape=[2]), 1, 1.01, (REF, "fails")),
    pair("multiplier-range", "y", lambda k: add(Q(k / 2**19), "SUB"), 0.99, 1.01, (REF, "wrong")),
    *(
        pair(
            "multiplier-range",
            "x1",
            lambda s: operator("LESS", [X, Q(s)], None, y_type="bool"),
            scale,
            0.99,
            (REF, outcome),
        )
        for scale, outcome in ((1, "fails"), (1.01, "wrong"))
    ),
    pair(
        "multiplier-wrap",
        "y",
        lambda m: operator("RELU", [Q(m)], Q(1)),
        2**24,
        2**23,
        (REF, "wrong"),
    ),
    pair(
        "multiplier-wrap",
        "y",
        lambda b: conv(weights=[[1]], bias=[2**30 - b], y=Q(1 / 16), types=WIDE),
        32767,
        32768,
        (REF, "wrong"),
    ),
    pair("accumulator-overflow", "y", svdf, 0, -1),
    pair("accumulator-bound", "y", svdf, -1, 0),
    pair(
        "multiplier-range",
        "y",
        lambda k: add(Q(k / 2**12), "SQUARED_DIFFERENCE"),
        1,
        1.01,
        (REF, "fails"),
    ),
    pair("multiplier-range", "y", lambda k: softmax(x=Q(k / 2**26)), 1, 1.01, (REF, "fails")),
]

FAULTS = [
    # −128 − 128 at a ratio of 128 is −32768, the last value that fits.
    pair("add-wrap", "y", lambda ratio: add(Q(1 / ratio)), 128.01, 128, (BUILTIN, "wrong")),
    pair("add-wrap", "y", lambda n: add(Q(1 / 200), shape=[n]), 16, 15, (BUILTIN, "wrong")),
    pair(
        "add-wrap",
        "y",
        lambda n: add(Q(1 / 100), dtype="uint8", shape=[n]),
        8,
        7,
        (BUILTIN, "wrong"),
    ),
    pair("mul-wrap", "y", lambda k: add(Q(k / 2, 10), "MUL"), 1, 1.001, (BUILTIN, "wrong")),
    pair("mul-wrap", "y", lambda z: add(Q(0.1, z), "MUL"), -1, 0, (BUILTIN, "wrong")),
    pair("power-of-two-scales", "y", lambda y: shifted(Q(1), Q(y)), 2, 1, (REF, "fails")),
    pair(
        "power-of-two-scales",
        "y",
        lambda s: shifted((np.int16([5]), Q(s)), Q(1)),
        0.5,
        0.4,
        (REF, "fails"),
    ),
    pair(
        "multiplier-range",
        "y",
        lambda x: operator("HARD_SWISH", [Q(x)], Q(2**-10)),
        0.125,
        0.124,
        (REF, "fails"),
    ),
    pair("quantized-neg", "y", lambda v: negated(v, X), -128, -127, (REF, "wrong")),
    pair("quantized-neg", "y", lambda y: negated(5, y), Y, X),
    pair(
        "prelu-slopes",
        "c1",
        lambda t: operator("PRELU", [X, (np.full(16, 100, t), Q(1 / 256))], X, dtype="int16"),
        "int16",
        "int8",
        (REF, "wrong"),
    ),
    pair("mul-wrap", "y", scaled_bytes, 1, 16, (BUILTIN, "wrong")),
    pair(
        "multiplier-wrap",
        "y",
        lambda m: operator("QUANTIZE", [Q(m)], Q(1), dtype="int16", y_type="int32"),
        2**16,
        2**15,
        (REF, "wrong"),
    ),
    pair("div-shift", "y", lambda m: divide(Q(1 / m)), 31, 32, (REF, "wrong")),
    pair(
        "hard-swish-shift",
        "y",
        lambda k: operator("HARD_SWISH", [Q(2**-7)], Q(k / 2**7), shape=[256]),
        513,
        512,
        (REF, "wrong"),
    ),
    pair("int16-table", "y", lambda x: int16("LOG", x, 0.000244), 0.5, 0.004, (REF, "wrong")),
    pair("int16-table", "y", lambda k: int16("EXP", k / 32767, 1), 89, 88, (REF, "wrong")),
    pair(
        "quantize-overflow",
        "y",
        lambda k: operator("QUANTIZE", [None], Q(k / 2**31), dtype="float32", y_type="int16"),
        1,
        3.01,
        (REF, "wrong"),
    ),
    pair("micro-scales", "y", lambda y: operator("RELU6", [X], y), Q(0.25), X),
    Pair("micro-scales", "x", fault("micro_dequantize_channels"), chain("DEQUANTIZE")),
    pair("pool-window", "y", pool, 7, 5, (XNNPACK, "wrong")),
    pair("resize-overrun", "x0", resize, 513, 512, (REF, "wrong")),
    pair("single-factor-product", "y", product, 1, 2, (BUILTIN, "wrong")),
    pair("local-response-window", "y", response, 3, 4, (REF, "wrong")),
    pair("lstm-peephole", "y", lstm_without, (), (9, 10, 11), (REF, "wrong")),
    pair("lstm-activation", "y", lstm_activated, "NONE", "TANH", (REF, "wrong")),
    pair(
        "clamp-overflow",
        "y",
        lambda scale: operator("RELU6", [Q(scale)], Q(scale), version=2),
        2.7e-9,
        2.9e-9,
        (REF, "wrong"),
    ),
    pair("softmax-depth", "y", softmax, 512, 511, (REF, "fails")),
    pair(
        "softmax-depth",
        "y",
        lambda depth: operator("LOG_SOFTMAX", [X], Q(1 / 16, 127), shape=(1, depth), version=2),
        8192,
        4095,
        (REF, "wrong"),
    ),
    pair(
        "narrow-accumulator",
        "y",
        lambda n: deep(n, bias=None, types=WIDE),
        517,
        516,
        (BUILTIN, "wrong"),
    ),
    pair("dynamic-matmul-stack", "x", stacked_matmul, (2, 2), (1, 4), (REF, "wrong")),
    pair("int4-misread", "w", embedding, 3, 4, (REF, "wrong")),
    pair(
        "int4-misread",
        "w",
        lambda t: depthwise(weights=[[1, -2], [3, 4]], types=t),
        "int16 int4 int64 int16",
        "int8 int4 int32 int8",
        (REF, "wrong"),
    ),
    pair(
        "int2-convolution",
        "w",
        lambda w: conv(weights=[[1, -2], [1, 1]], x=None, y=None, types=DYNAMIC.replace("int8", w)),
        "int2",
        "int4",
        (REF, "wrong"),
    ),
    pair(
        "widening-output",
        "y",
        lambda y: layer(types=f"int8 int8 int32 {y}"),
        "int16",
        "int8",
        (REF, "wrong"),
    ),
    pair("missing-bias", "y", lambda bias: conv(bias=bias), None, [0, 0], (REF, "fails")),
    pair(
        "missing-bias",
        "y",
        lambda bias: depthwise(weights=np.ones((8, 4)), bias=bias),
        None,
        [0] * 8,
        (BUILTIN, "fails"),
    ),
]

GRAPH = [
    pair("concat-range", "scores", detection_head, 1 / 15, 1 / 17),
    pair("concat-range", "x1", lambda s: joined(Q(s), "uint8"), 1 / 17, 1 / 15),
    Pair(
        "concat-range",
        "x1",
        joined(replace(Q(1), min=np.float32([0]), max=np.float32([15]))),
        joined(replace(Q(1), min=np.float32([0]), max=np.float32([16]))),
    ),
    Pair(
        "float-island",
        "t3",
        chain("DEQUANTIZE", "SIN", "NEG", "QUANTIZE"),
        chain("SIN", "QUANTIZE", "DEQUANTIZE", "QUANTIZE", "DEQUANTIZE", "NEG"),
    ),
    Pair("pinned", "y", replace(conv(), metadata=(("workbench.pinned", b"1"),)), conv()),
    pair("op-version", "y", lambda v: layer(version=v), 3, 4),
    pair("op-version", "y", lambda v: dynamic(w=Q([1, 2]), version=v), 11, 12),
    pair("op-version", "y", lambda t: operator("MAXIMUM", [X, X], X, dtype=t), "int8", "uint8"),
]


def rewired(inputs, outputs=(3,)):
    """Two operators on the tensors x (0), c (1), t (2) and y (3); the arguments are the first's."""
    graph = GraphBuilder()
    graph.input("x", "float32", [4])
    graph.constant("c", np.ones(4, np.float32))
    t, y = (graph.tensor(name, "float32", [4]) for name in "ty")
    graph.op("ADD", inputs, outputs)
    graph.op("NEG", [y], [t])
    return graph.model([t])


def floating(first_weight=1.0, **changes):
    types = "float32 float32 float32 float32"
    return layer(weights=[[first_weight, 2]] * 2, x=None, w=None, y=None, types=types, **changes)


def halves(first_weight):
    graph = GraphBuilder()
    x, half = graph.input("x", "float32", [1, 1]), graph.constant("h", np.float16([[first_weight]]))
    w, y = (graph.tensor(name, "float32", [1, 1]) for name in "wy")
    graph.op("DEQUANTIZE", [half], [w], version=3)
    graph.op("FULLY_CONNECTED", [x, w, -1], [y])
    return graph.model([y])


def masked(fill):
    return operator("ADD", [None, np.float32([fill])], None, dtype="float32")


def averaged(code, side):
    shapes = {"dtype": "int16", "shape": (1, side, side, 1), "out": (1, 1, 1, 1)}
    if code == "AVERAGE_POOL_2D":
        window = {"filter_height": side, "filter_width": side, "padding": "VALID"}
        return operator(code, [X], X, **shapes, **window)
    y = Q(X.scale * side * side) if code == "SUM" else X
    return operator(code, [X, np.int32([1, 2])], y, **shapes, keep_dims=True)


def normalized(depth):
    return operator("L2_NORMALIZATION", [Q(1, -128)], Q(1 / 128), shape=(1, depth))


STRUCTURE = [
    pair("missing-input", "y", rewired, [0, -1], [0, 1]),
    pair("missing-input", "y", rewired, [0], [0, 0]),
    pair("operator-order", "y", rewired, [0, 3], [0, 1]),
    pair("operator-order", "t", rewired, [0, 2], [0, 1]),
    pair("overwritten-operand", "x", lambda out: rewired([0, 1], out), [0], [3]),
    pair("overwritten-operand", "t", lambda out: rewired([0, 1], out), [2], [3]),
    Pair("missing-data", "w", edited(layer(), "w", data=None), layer(), (REF, "fails")),
    Pair("data-size", "w", edited(layer(), "w", data=np.int8([1])), layer()),
    pair("non-finite-constant", "w", floating, np.nan, 3e38),
    pair("non-finite-constant", "b", lambda b: floating(bias=[b, 0]), -np.inf, 0),
    pair("non-finite-constant", "h", halves, np.inf, 65504),
    pair("non-finite-constant", "c1", masked, np.nan, -np.inf),
    pair("outside-buffers", None, lambda out: replace(layer(), external_data=out), True, False),
]


def floats(code, *constants, **changes):
    return operator(code, [None, *constants], None, **{"dtype": "float32"} | changes)


def pooled(dtype):
    quant = X if dtype == "int8" else None
    return operator("L2_POOL_2D", [quant], quant, dtype=dtype, shape=(1, 2, 2, 1))


def misfit(make, fires, near_miss):
    return pair("invalid-operands", "y", make, fires, near_miss, (BUILTIN, "fails"))


NO_PADDING = np.zeros((2, 2), np.int32)
MISFITS = [
    misfit(pooled, "int8", "float32"),
    misfit(lambda t: floats("PADV2", NO_PADDING, np.zeros(1, t)), np.int32, np.float32),
    misfit(lambda axis: floats("EXPAND_DIMS", np.int32([axis]), out=(1, 16, 1)), 3, 2),
    misfit(lambda n: floats("RESHAPE", np.int32([n]), out=[n]), 15, 16),
    misfit(lambda n: floats("SLICE", np.zeros(n, np.int32), -np.ones(n, np.int32)), 1, 2),
]

LONG_SUMS = [
    *(
        pair("sum-overflow", "y", partial(averaged, code), 257, 255, (REF, "wrong"))
        for code in ("MEAN", "SUM", "AVERAGE_POOL_2D")
    ),
    pair("sum-overflow", "y", normalized, 66_100, 33_025, (REF, "wrong")),
]

PAIRS = [*STRUCTURE, *MISFITS, *LONG_SUMS, *SPECIFICATION, *ARITHMETIC, *FAULTS, *GRAPH]
