"""Moves and picks that the random cases do not reach, and the likely mistakes in a model."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.tflite.reader import read_model
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.executor import Executor
from tests.support import judging
from tests.support.needs import corpus, corpus_files
from tests.support.one_operator import outcome, single, unshaped

GOLDENS = corpus_files("vectors/pad/*.tflite") + corpus_files("vectors/strided_slice/*.tflite")
IMAGE = (1, 4, 6, 2)


@pytest.mark.parametrize("name", GOLDENS)
def test_16x8_moves_match_tflite_micros_goldens(name):
    path = corpus(name)
    model = read_model(path.read_bytes(), name)
    x, golden = (
        np.loadtxt(path.with_name(f"{path.stem}_{role}_int16.csv"), np.int16, delimiter=",")
        for role in ("input0", "golden")
    )
    graph = model.graphs[0]

    found = outcome(model, x.reshape(1, *graph.tensors[graph.inputs[0]].shape))

    assert np.unique(golden).size > 1
    assert found.baseline.ravel().tolist() == golden.tolist()


@pytest.mark.parametrize("name", corpus_files("recipes/*Densify*/tflchef.tflite"))
def test_sparse_constants_are_unpacked_as_litert_does(name):
    assert all(row.passed for row in judging.judge(corpus(name), "litert-builtin"))


def test_an_empty_reshape_resolves_its_free_size_as_litert_does():
    assert judging.judge(single("RESHAPE", "float32", (4, 0), [2, 0, -1]))[0].shape == [2, 0, 2]


@pytest.mark.parametrize(
    ("code", "constants", "options", "message"),
    [
        ("RESHAPE", [[5, -1]], {}, r"48 elements of \[1, 4, 6, 2\] do not fill the new shape"),
        ("TRANSPOSE", [[0, 1, 1, 2]], {}, "must name each axis once"),
        ("TRANSPOSE", [[1, 0]], {}, "has 2 values; it must have 4"),
        ("MEAN", [[4]], {}, r"axis 4 does not exist; it must be in \[-4, 3\]"),
        ("MEAN", [[1.0]], {}, "axes and sizes must be integers"),
        ("SQUEEZE", [], {"squeeze_dims": [1]}, "must have size 1"),
        ("PAD", [[[0, 0], [-1, 0], [0, 0], [0, 0]]], {}, "negative margin"),
        ("MIRROR_PAD", [[[0, 0], [4, 0], [0, 0], [0, 0]]], {}, "REFLECT can mirror at most 3"),
        ("SLICE", [[0, 2, 0, 0], [1, 3, 1, 1]], {}, "does not lie inside"),
        ("STRIDED_SLICE", [[0], [1], [0]], {}, "none may be 0"),
        ("GATHER", [[4]], {"axis": 1}, "holds 4, which is out of range"),
        ("BROADCAST_TO", [[1, 8, 6, 2]], {}, "cannot be broadcast"),
        ("SPACE_TO_DEPTH", [], {"block_size": 4}, "the width, 6, does not divide into blocks of 4"),
        ("SPLIT_V", [[1, 2], 1], {"outputs": 2}, "cannot be cut into 2 outputs"),
        ("CONCATENATION", [np.zeros((1, 4, 5, 2), np.float32)], {}, "may differ only along axis 0"),
        ("RESIZE_BILINEAR", [[0, 3]], {}, "must be at least 1"),
        ("TOPK_V2", [3], {"outputs": 2}, "k is 3, but the last axis has 2"),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", [], {}, "an LSTM has 20 or 24"),
    ],
)
def test_a_mistake_in_the_model_is_named(code, constants, options, message):
    model = unshaped(code, "float32", IMAGE, *constants, **options)

    with pytest.raises(InvalidOperator, match=message):
        outcome(model, np.zeros((1, *IMAGE), np.float32))


def test_an_index_out_of_range_in_a_sample_is_not_wrapped_round():
    graph = GraphBuilder()
    indices, y = graph.input("indices", "int32", (1,)), graph.tensor("y", "float32", (1,))
    graph.op("GATHER", [graph.constant("table", [1.0, 2.0]), indices], [y])

    with pytest.raises(Unsupported, match="holds -1"):
        Executor(graph.model([y])).steps[0].compute({indices: np.int32([-1])})


def test_an_input_that_also_has_stored_values_is_not_taken_for_a_constant():
    graph = GraphBuilder()
    x, axis = graph.input("x", "float32", (2, 2)), graph.constant("axis", [1])
    graph.inputs.append(axis)
    graph.op("SUM", [x, axis], [y := graph.tensor("y", "float32", (2,))])
    samples = {x: np.float32([[[1, 2], [4, 8]]] * 2), axis: np.int32([[0], [1]])}

    assert Executor(graph.model([y])).run(samples, 2).values[y].tolist() == [[5, 10], [3, 12]]


def test_select_with_a_constant_condition_takes_several_samples():
    g = GraphBuilder()
    mask = g.constant("mask", np.array([[True, False]]))
    a, b = (g.input(name, "float32", [1, 2]) for name in "ab")
    y = g.tensor("y", "float32", [1, 2])
    g.op("SELECT", [mask, a, b], [y])
    assert judging.judge(g.model([y]), samples=3)[0].verdict == "exact"
