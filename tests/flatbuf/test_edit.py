from dataclasses import replace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.edit import called_graphs, sliced, tapped, with_input_shapes
from flatbuf.errors import InputError
from flatbuf.model import Blocks, Model, Quant
from flatbuf.tflite.patch import tapped_pieces
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from tests.support.generated_schema import meaning
from tests.support.judging import tensors
from tests.support.needs import corpus


def chain():
    """y = -(x + dequantize(half)) × state"""
    builder = GraphBuilder()
    x = builder.input("x", "float32", (2,))
    half, state = (
        builder.constant("half", np.ones(2, "f2")),
        builder.variable("state", "float32", (2,)),
    )
    full, total, negated, y = (
        builder.tensor(n, "float32", (2,)) for n in ("full", "sum", "neg", "y")
    )
    builder.op("DEQUANTIZE", [half], [full])
    builder.op("ADD", [x, full], [total])
    builder.op("NEG", [total], [negated])
    builder.op("MUL", [negated, state], [y])
    return replace(builder.model([y]), metadata=(("OfflineMemoryAllocation", b"1"), ("kept", b"2")))


def names(graph, indices):
    return [graph.tensors[index].name for index in indices]


def test_tapping_adds_computed_operands_and_variables_but_not_unpacked_constants():
    copy = tapped(chain(), 0)
    assert names(copy.graphs[0], copy.graphs[0].outputs) == ["y", "sum", "neg", "state"]
    assert copy.metadata == (("kept", b"2"),)


def test_a_patched_file_equals_a_rewritten_one_as_the_object_api_sees_it():
    model = chain()
    patched = meaning(b"".join(tapped_pieces(write_model(model), model, 0)))
    assert patched["metadata"].pop(0)["name"] == b"_fflineMemoryAllocation"
    assert patched == meaning(write_model(tapped(model, 0)))


@pytest.mark.parametrize(
    ("chosen", "codes", "inputs", "outputs"),
    [
        ([1], ["DEQUANTIZE", "ADD"], ["x"], ["sum"]),
        ([3, 2], ["NEG", "MUL"], ["sum"], ["y"]),
        ([1, 3], ["DEQUANTIZE", "ADD", "MUL"], ["x", "neg"], ["sum", "y"]),
        ([0], ["DEQUANTIZE"], [], ["full"]),
    ],
)
def test_a_slice_has_its_boundary_as_inputs_and_outputs(chosen, codes, inputs, outputs):
    model = chain()
    piece = sliced(model, 0, chosen)
    (graph,) = piece.model.graphs
    assert [op.code for op in graph.ops] == codes
    assert (names(graph, graph.inputs), names(graph, graph.outputs)) == (inputs, outputs)
    assert names(model.graphs[0], piece.indices) == names(graph, piece.indices.values())


def test_a_slice_keeps_blockwise_scales():
    builder = GraphBuilder()
    builder.input("unused", "float32", (1,))
    scales = builder.constant("scales", np.ones((1, 1), "f2"))
    quant = Quant(blocks=Blocks(scales, -1, 32))
    weights = builder.constant("w", np.ones((1, 32)), quant, "int4")
    x, y = builder.input("x", "float32", (1, 32)), builder.tensor("y", "float32", (1, 1))
    builder.op("FULLY_CONNECTED", [x, weights, -1], [y])
    (graph,) = sliced(builder.model([y]), 0, [0]).model.graphs
    blocks = graph.tensors[graph.ops[0].inputs[1]].quant.blocks
    assert (graph.tensors[blocks.scales].name, blocks.zero_points) == ("scales", -1)


def test_a_slice_keeps_only_the_graphs_that_it_calls():
    def graph(name, **branches):
        builder = GraphBuilder()
        builder.op("IF" if branches else "NEG", [], [], **branches)
        return replace(builder.model([]).graphs[0], name=name)

    main = graph("main", then_subgraph_index=4, else_subgraph_index=2)
    inner = graph("inner", then_subgraph_index=3, else_subgraph_index=2)
    model = Model((graph("other"), main, graph("a"), graph("b"), inner))
    graphs = sliced(model, 1, [0]).model.graphs
    calls = {g.name: [graphs[i].name for i in called_graphs(g.ops[0])] for g in graphs}
    assert calls == {"main": ["inner", "a"], "inner": ["b", "a"], "a": [], "b": []}


@pytest.mark.parametrize(
    "name",
    [
        "tflite-micro/trained_lstm_int8",
        "tflite-micro/micro_speech_quantized",
        "ai-edge-quantizer/simple_composite",
        "ai-edge-quantizer/blockwise_i4rangedvalues_fc",
    ],
)
def test_each_operator_alone_gives_in_litert_what_it_gave_in_the_whole(name):
    model = read_model(corpus(f"models/{name}.tflite").read_bytes(), name)
    whole, graph = tensors(model, "litert-builtin", samples=2), model.graphs[0]
    for at, op in enumerate(graph.ops):
        piece = sliced(model, 0, [at])
        part = piece.model.graphs[0]
        inputs = {
            new: whole[graph.keys[old]] for old, new in piece.indices.items() if new in part.inputs
        }
        alone = tensors(piece.model, "litert-builtin", inputs)
        output = op.outputs[0]
        assert (alone[part.keys[piece.indices[output]]] == whole[graph.keys[output]]).all()


def test_only_inputs_can_be_resized():
    assert with_input_shapes(chain(), 0, {0: [5]}).graphs[0].tensors[0].shape == (5,)
    with pytest.raises(InputError, match='"half" is not an input'):
        with_input_shapes(chain(), 0, {1: [5]})
