"""Expected values are read from NNAPIDelegateKernel::Validate and graph_info.cc."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.errors import InputError
from flatbuf.tflite.options import builtin_codes
from tests.support.lint_cases import DYNAMIC, WIDE, add, conv, depthwise, joined, pool, softmax
from tests.support.linting import Q, X, found, layer, linted, operator
from tests.support.needs import corpus
from workbench.linting.nnapi.partitions import partitions
from workbench.linting.nnapi.table import ROWS
from workbench.linting.run import lint
from workbench.linting.terminal import render

LEVELS = (27, 28, 29, 30, 31, 6, 7, 8)
UINT8 = {"types": "uint8 uint8 int32 uint8", "weights": np.eye(2), "version": 1}


def max_pool(y):
    return operator("MAX_POOL_2D", [X], y, shape=(1, 2, 2, 1), version=2)


@pytest.mark.parametrize(
    ("model", "first_level", "reason"),
    [
        (conv(**UINT8), 27, None),
        (conv(**UINT8, y=Q(0.125)), 29, "a uint8 multiplier of 1 or more needs API 29"),
        (conv(**UINT8, dilation_w_factor=2), 29, "dilation needs API 29"),
        (conv(), 29, "int8 input needs API 29"),
        (conv(w=Q([1, 2])), 29, "per-channel quantization needs API 29"),
        (conv(x=None, y=None, types=DYNAMIC), 29, "float input with quantized weights"),
        (depthwise(), 29, "int8 input needs API 29"),
        (layer(), 29, "int8 input needs API 29"),
        (layer(version=5, keep_num_dims=True), 30, "keep_num_dims needs API 30"),
        (layer(version=6), None, "a version over 5 is not supported"),
        (layer("BATCH_MATMUL", bias=None, version=2), 6, "the operator needs feature level 6"),
        (add(X), 27, None),
        (add(X, shape=[1] * 5), None, "a rank over 4 is not supported"),
        (add(X, "SUB"), 29, "int8 input needs API 29"),
        (add(X, dtype="int16"), None, "int16 input is not supported"),
        (softmax(), 27, None),
        (pool(3), 27, None),
        (max_pool(X), 27, None),
        (joined(Q(2, 128), "uint8"), 29, "uint8 of several scales needs API 29"),
        (operator("QUANTIZE", [None], X, dtype="float32", y_type="int8"), 30, "int8 output"),
        (operator("QUANTIZE", [X], Q([1] * 16, 0, 1)), None, "anything but one scale"),
        (operator("DEQUANTIZE", [X], None, y_type="float32"), 29, "int8 input needs API 29"),
        (operator("DEQUANTIZE", [Q(1, 3)], None, y_type="float32"), 30, "with a zero point"),
        (operator("RSQRT", [X], X, version=2), 7, "int8 input needs feature level 7"),
        (operator("RESHAPE", [X, None], X), None, "a computed shape is not supported"),
        (operator("GELU", [X], X), None, "the operator is not supported"),
        # These four pass Validate.
        (layer(w=Q([1, 2])), None, "fails later"),
        (conv(types=WIDE), None, "fails later"),
        (max_pool(Q(1)), None, "fails later"),
        (operator("MUL", [X, X], Q(0.1), version=3), None, "fails later"),
    ],
)
def test_first_eligible_level(model, first_level, reason):
    entries = [linted(model, nnapi=level).nnapi.operators[0] for level in LEVELS]
    refused = LEVELS.index(first_level) if first_level else len(LEVELS)
    assert [entry.eligible for entry in entries] == [k >= refused for k in range(len(LEVELS))]
    if reason:
        assert reason in "; ".join(entries[refused - 1].reasons)


def test_android_13_and_later_have_the_feature_levels_that_came_as_updates():
    model = layer("BATCH_MATMUL", bias=None, version=2)
    assert [len(found(model, "nnapi", nnapi=level)) for level in (31, 33, 34)] == [1, 0, 0]


def test_the_table_names_real_operators():
    assert set(ROWS) <= set(builtin_codes())


def test_the_rule_fires_only_when_asked_and_only_below_the_level():
    assert [len(found(conv(), "nnapi", nnapi=level)) for level in (None, 28, 29)] == [0, 1, 0]
    assert found(conv(), "nnapi", nnapi=28, disable=["nnapi"]) == []


@pytest.mark.parametrize(
    ("given", "name"), [(3, "API 29"), (35, "API 35"), (1000006, "feature level 6")]
)
def test_levels_are_named(given, name):
    assert linted(conv(), nnapi=given).nnapi.level == name


@pytest.mark.parametrize("level", [-1, 0, 9, 26, 100, "30"])
def test_other_levels_are_refused(level):
    with pytest.raises(InputError, match="27 or later"):
        linted(conv(), nnapi=level)


def float_graph(codes, sources):
    """Operator k reads the tensors `sources[k]`, where 0 is the input and k + 1 is its output."""
    graph = GraphBuilder()
    graph.input("x", "float32", [4])
    for at, (code, inputs) in enumerate(zip(codes, sources, strict=True)):
        graph.op(code, inputs, [graph.tensor(f"t{at}", "float32", [4])])
    return graph.model([len(codes)])


def greedy_partitions(sources, eligible):
    """The delegate's own procedure: each turn takes all it can of the first ready one's kind."""
    ready, pieces = {0}, []
    while len(ready) <= len(sources):
        piece = []
        for k, inputs in enumerate(sources):
            is_of_kind = not piece or eligible[k] == eligible[piece[0]]
            if is_of_kind and k + 1 not in ready and ready >= set(inputs):
                piece.append(k)
                ready.add(k + 1)
        pieces.append(piece)
    return [piece for piece in pieces if eligible[piece[0]]]


def test_partitions_match_the_delegates_greedy_procedure():
    rng = np.random.default_rng(0)
    for _ in range(300):
        sources = [rng.integers(max(k - 3, 0), k + 1, 2).tolist() for k in range(12)]
        eligible = (rng.random(12) < 0.6).tolist()
        (graph,) = float_graph(["ADD"] * 12, sources).graphs
        assert partitions(graph, eligible) == greedy_partitions(sources, eligible)


def test_only_the_three_largest_partitions_are_kept():
    codes = [{"+": "RELU", "-": "GELU"}[sign] for sign in "++-+-+++-++"]
    report = linted(float_graph(codes, [[k] for k in range(len(codes))]), nnapi=30)
    assert [(piece.op_indices, piece.kept) for piece in report.nnapi.partitions] == [
        ([0, 1], True),
        ([3], False),
        ([5, 6, 7], True),
        ([9, 10], True),
    ]
    text = "\n".join(render(report))
    assert "8 of 11 operators eligible, in 4 partitions" in text
    assert "GELU #2, #4, #8: not eligible" in text
    assert "1 smaller partition would stay on the CPU" in text
    assert "not run on hardware" in text


@pytest.mark.parametrize(("last", "eligible"), [("RELU", [1, 1, 1]), ("GELU", [0, 1, 0])])
def test_float16_weights_are_delegated_only_with_the_whole_graph(last, eligible):
    graph = GraphBuilder()
    x, half = graph.input("x", "float32", [4]), graph.constant("half", np.ones(4, np.float16))
    w, total, y = (graph.tensor(name, "float32", [4]) for name in ("w", "total", "y"))
    graph.op("DEQUANTIZE", [half], [w], version=3)
    graph.op("ADD", [x, w], [total])
    graph.op(last, [total], [y])
    assert [
        entry.eligible for entry in linted(graph.model([y]), nnapi=29).nnapi.operators
    ] == eligible


def test_resnet_is_one_partition_from_api_29():
    file = corpus("models/mlperf-tiny/pretrainedResnet_quant.tflite")
    (piece,) = lint(file, nnapi=29).nnapi.partitions
    assert piece.op_indices == list(range(16))
    refused = {entry.op for entry in lint(file, nnapi=28).nnapi.operators if not entry.eligible}
    assert refused == {"CONV_2D", "FULLY_CONNECTED"}
