import pickle

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.errors import InputError
from flatbuf.model import Quant
from tests.support import judging
from tests.support.judging import tensors
from tests.support.needs import corpus
from workbench.inputs.samples.arrays import ArraySamples
from workbench.inputs.samples.generated import GeneratedSamples


def graph_of(dtype, shape, quant=None, inputs=1):
    builder = GraphBuilder()
    return builder.model([builder.input("x", dtype, shape, quant) for _ in range(inputs)]).graphs[0]


def drawn(dtype, shape, quant=None, count=4, seed=0):
    return GeneratedSamples(graph_of(dtype, shape, quant), count, seed).read(0, count)[0]


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 7)])
@pytest.mark.parametrize(
    "dtype",
    ["int8", "int4", "int64", "uint64", "float16", "bfloat16", "bool", "string", "complex64"],
)
def test_sample_k_is_the_same_for_every_count_and_batch(dtype, shape):
    graph = graph_of(dtype, shape)
    many = GeneratedSamples(graph, 9, 5).read(0, 9)[0]
    assert (many.shape, many.dtype) == ((9, *shape), graph.tensors[0].dtype.numpy)
    assert GeneratedSamples(graph, 4, 5).read(2, 4)[0].tolist() == many[2:4].tolist()


def test_seeds_samples_and_inputs_differ():
    graph = graph_of("int8", (64,), inputs=2)
    batches = [GeneratedSamples(graph, 3, seed).read(0, 3) for seed in (0, 1)]
    assert len({row.tobytes() for batch in batches for x in batch.values() for row in x}) == 12


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("int8", -128, 127), ("uint8", 0, 255), ("int4", -8, 7), ("int16", -32768, 32767)],
)
def test_quantized_inputs_are_uniform_over_their_type(dtype, low, high):
    values = drawn(dtype, (250_000,), Quant.of(0.1))
    assert (values.min(), values.max()) == (low, high)
    counts, _ = np.histogram(values, 16, (low, high + 1))
    assert np.abs(counts - 62_500).max() < 1250  # five standard deviations


def test_floats_are_standard_normal():
    values = drawn("float32", (25_000,))
    assert abs(values.mean()) < 0.02
    assert abs(values.std() - 1) < 0.02
    assert values.max() > 3


X, INT = "float32", "int32"


@pytest.mark.parametrize(
    ("code", "inputs", "output", "options"),
    [
        ("GATHER", [(X, 9, 3), (INT, 5)], (9, 5), {"axis": 1}),
        ("GATHER_ND", [(X, 9, 2, 3), (INT, 5, 2)], (5, 3), {}),
        ("EMBEDDING_LOOKUP", [(INT, 5), (X, 3, 2)], (5, 2), {}),
        ("SCATTER_ND", [(INT, 4, 1), (X, 4), (INT, 1)], (7,), {}),
        ("SLICE", [(X, 9, 3), (INT, 2), (INT, 2)], (4, 2), {}),
        ("RESHAPE", [(X, 6, 2), (INT, 3)], (2, 2, 3), {}),
        ("TRANSPOSE", [(X, 2, 3, 4), (INT, 3)], (3, 4, 2), {}),
        ("PAD", [(X, 2, 3), (INT, 2, 2)], (5, 4), {}),
        ("TILE", [(X, 2, 3), (INT, 2)], (4, 9), {}),
        ("MEAN", [(X, 2, 3, 4), (INT, 2)], (3,), {}),
        ("SUM", [(X, 2, 3, 4), (INT, 1)], (2, 1, 4), {"keep_dims": True}),
        ("EXPAND_DIMS", [(X, 2, 3), (INT,)], (2, 3, 1), {}),
        ("FILL", [(INT, 2), (X,)], (2, 3), {}),
        ("BROADCAST_TO", [(X, 1, 3), (INT, 2)], (4, 3), {"version": 2}),
        ("RESIZE_BILINEAR", [(X, 1, 2, 2, 1), (INT, 2)], (1, 3, 5, 1), {}),
        ("UNSORTED_SEGMENT_SUM", [(X, 6), (INT, 6), (INT,)], (3,), {}),
        ("SEGMENT_SUM", [(X, 6), (INT, 6)], (3,), {}),
        ("FLOOR_DIV", [(INT, 500), (INT, 500)], (500,), {}),
        ("POW", [(INT, 50), (INT, 50)], (50,), {}),
        ("RANGE", [(INT,), (INT,), (INT,)], (6,), {}),
    ],
)
def test_litert_accepts_the_integers_and_gives_the_declared_shape(code, inputs, output, options):
    builder = GraphBuilder()
    operands = [builder.input(f"in{at}", kind, shape) for at, (kind, *shape) in enumerate(inputs)]
    y = builder.tensor("y", X if any(kind == X for kind, *_ in inputs) else INT, output)
    builder.op(code, operands, [y], **options)
    assert tensors(builder.model([y]), "litert-builtin")["y"].shape == (8, *output)


def test_indices_are_followed_through_casts_and_reshapes_to_the_smallest_table():
    builder = GraphBuilder()
    ids = builder.input("ids", "int64", (1, 200))
    cast, flat = builder.tensor("cast", INT, (1, 200)), builder.tensor("flat", INT, (200,))
    builder.op("CAST", [ids], [cast])
    builder.op("RESHAPE", [cast], [flat], new_shape=[200])
    for rows in (11, 7):
        table = builder.constant("table", np.zeros((rows, 2), "f4"))
        builder.op("EMBEDDING_LOOKUP", [flat, table], [builder.tensor("y", X, (200, 2))])
    values = GeneratedSamples(builder.model([]).graphs[0], 2, 0).read(0, 2)[ids]
    assert set(values.flat) == set(range(7))


def test_indices_are_followed_into_a_called_graph_and_held_at_zero_through_a_sum():
    inner, outer = GraphBuilder(), GraphBuilder()
    table = inner.constant("table", np.zeros(5, "f4"))
    direct, shifted = inner.input("direct", INT, (99,)), inner.input("shifted", INT, (99,))
    total = inner.tensor("total", INT, (99,))
    inner.op("ADD", [inner.constant("one", 1), shifted], [total])
    for indices in (direct, total):
        inner.op("GATHER", [table, indices], [inner.tensor("y", X, (99,))])
    passed = [outer.input("if", "bool", ()), *(outer.input(name, INT, (99,)) for name in "ab")]
    outer.op("IF", passed, [], then_subgraph_index=1, else_subgraph_index=0)
    graphs = [builder.model([]).graphs[0] for builder in (outer, inner)]
    values = GeneratedSamples(graphs[0], 1, 0, graphs).read(0, 1)
    assert (set(values[1].flat), set(values[2].flat)) == (set(range(5)), {0})


def test_an_update_starts_anywhere_that_it_fits():
    builder = GraphBuilder()
    cache, update = builder.input("cache", X, (2, 6)), builder.input("update", X, (2, 2))
    start = builder.input("start", INT, (2,))
    builder.op("DYNAMIC_UPDATE_SLICE", [cache, update, start], [builder.tensor("y", X, (2, 6))])
    values = GeneratedSamples(builder.model([]).graphs[0], 60, 0).read(0, 60)[start]
    assert set(map(tuple, values.tolist())) == {(0, column) for column in range(5)}


def test_what_cannot_be_generated_is_refused():
    with pytest.raises(InputError, match="the limit for generated samples"):
        drawn("float32", (1 << 15, 1 << 15))
    with pytest.raises(InputError, match="type resource"):
        drawn("resource", ())


def test_arrays_are_served_in_batches():
    batches = ArraySamples({0: np.arange(5)}).batches(2)
    assert [(b[0].tolist(), n) for b, n in batches] == [([0, 1], 2), ([2, 3], 2), ([4], 1)]


@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (1, 32, 32, 3)])
def test_varied_samples_are_seeded_and_survive_a_pickle(shape):
    samples = GeneratedSamples(graph_of("int8", shape, Quant.of(0.1)), 4, 3, varied=True)
    assert (
        pickle.loads(pickle.dumps(samples)).read(2, 4)[0].tolist()
        == samples.read(0, 4)[0][2:].tolist()
    )


def test_varied_samples_move_far_more_of_a_real_models_channels():
    model = corpus("models/tflite-micro/person_detect.tflite")
    uniform, varied = (
        judging.report(model, ["ref"], draw=x).coverage for x in ("uniform", "varied")
    )
    assert varied.constant < uniform.constant / 4
