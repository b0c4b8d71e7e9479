"""Our output beside tflchef's, both read with LiteRT's generated object API."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from flatbuf.recipe.compiler import compile_recipe
from flatbuf.recipe.parsing.syntax import parse
from flatbuf.recipe.problems import Problems
from flatbuf.tflite.writer import write_model
from tests.support.needs import corpus, corpus_files
from tests.support.recipes import compiled_bytes, operand


def plain(value):
    """An absent vector and an empty one mean the same."""
    if isinstance(value, np.ndarray | list):
        return [plain(item) for item in value] or None
    if hasattr(value, "__dict__"):
        return {name: plain(item) for name, item in vars(value).items()}
    return value


def stored(content, buffer):
    if buffer.offset > 1:
        return content[buffer.offset : buffer.offset + buffer.size]
    return b"" if buffer.data is None else bytes(buffer.data)


def meaning(content, drawn=()):
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graphs = [plain(graph) for graph in model.subgraphs]
    for graph_index, graph in enumerate(graphs):
        for index, tensor in enumerate(graph["tensors"]):
            buffer = model.buffers[tensor["buffer"]]
            data = stored(content, buffer)
            tensor["buffer"] = len(data) if (graph_index, index) in drawn else data
            tensor["outside"] = bool(data) and buffer.offset > 1
        for op in graph["operators"] or ():
            op["code"] = plain(model.operatorCodes[op.pop("opcodeIndex")])
            if op["builtinOptions"] is None:  # tflchef may store a type without a table.
                op["builtinOptionsType"] = 0
    return {"graphs": graphs, "signatures": plain(model.signatureDefs), "version": model.version}


def drawn_operands(text):
    def values(block, name):
        return block.fields[name].values if name in block.fields else []

    root = parse(Problems("", text))
    return {
        (graph_index, index)
        for graph_index, graph in enumerate([root, *values(root, "graph")])
        for index, block in enumerate(values(graph, "operand"))
        for filler in values(block, "filler")
        if values(filler, "tag") == ['"gaussian"']
    }


@pytest.mark.parametrize("name", corpus_files("recipes/*/test.recipe"))
def test_equals_tflchef(name):
    path = corpus(name)
    ours = write_model(compile_recipe(path, fillers="tflchef").model)
    theirs = path.with_name("tflchef.tflite")
    if not theirs.exists():
        assert "BroadcastTo" in name
        assert meaning(ours)["graphs"][0]["operators"]
        return
    drawn = drawn_operands(path.read_text())
    assert meaning(ours, drawn) == meaning(theirs.read_bytes(), drawn)


def only_op(kind, inputs, outputs=1, rest=""):
    names = [f"t{index}" for index in range(inputs + outputs)]
    text = "".join(map(operand, names)) + f"input: {names[:inputs]} output: {names[inputs:]}"
    text += f'operation {{ type: "{kind}" input: {names[:inputs]} output: {names[inputs:]} {rest}}}'
    return schema.ModelT.InitFromPackedBuf(compiled_bytes(text), 0).subgraphs[0].operators[0]


WINDOW = {"padding": schema.Padding.VALID, "strideW": 1, "strideH": 1}
POOL = WINDOW | {"filterWidth": 1, "filterHeight": 1}


@pytest.mark.parametrize(
    ("kind", "inputs", "outputs", "expected"),
    [
        ("ArgMax", 2, 1, {"outputType": schema.TensorType.INT64}),
        ("ArgMin", 2, 1, {"outputType": schema.TensorType.INT64}),
        ("AveragePool2D", 1, 1, POOL),
        ("L2Pool2D", 1, 1, POOL),
        ("MaxPool2D", 1, 1, POOL),
        ("BidirectionalSequenceLSTM", 48, 2, {"timeMajor": True, "mergeOutputs": False}),
        ("Conv2D", 3, 1, WINDOW | {"dilationWFactor": 1, "dilationHFactor": 1}),
        ("DepthwiseConv2D", 3, 1, WINDOW | {"depthMultiplier": 1}),
        ("LeakyRelu", 1, 1, {"alpha": float(np.float32(0.2))}),
        ("LocalResponseNormalization", 1, 1, {"radius": 5, "bias": 1, "alpha": 1, "beta": 0.5}),
        ("OneHot", 4, 1, {"axis": -1}),
        ("Pack", 2, 1, {"valuesCount": 0, "axis": 0}),
        ("ReduceMax", 2, 1, {"keepDims": False}),
        ("ReverseSequence", 2, 1, {"seqDim": 0, "batchDim": 0}),
        ("Shape", 1, 1, {"outType": schema.TensorType.INT32}),
        ("Softmax", 1, 1, {"beta": 0}),
        ("SparseToDense", 4, 1, {"validateIndices": True}),
        ("TransposeConv", 3, 1, WINDOW),
        ("UnidirectionalSequenceLSTM", 24, 1, {"timeMajor": False}),
        ("Unique", 1, 2, {"idxOutType": schema.TensorType.INT32}),
    ],
)
def test_defaults_are_those_of_tflchef_proto(kind, inputs, outputs, expected):
    options = vars(only_op(kind, inputs, outputs).builtinOptions)
    assert {name: options[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ('custom_code: "All" all_options { keep_dims: true }', {"Tidx": 2, "keep_dims": True}),
        ('custom_code: "BroadcastTo"', {"T": 0, "Tidx": 2}),
    ],
)
def test_custom_options_outside_the_corpus_match_tflchef_source(rest, expected):
    assert flexbuffers.Loads(bytes(only_op("Custom", 2, rest=rest).customOptions)) == expected


def test_int4_is_packed_low_nibble_first():
    text = operand("w", "INT4", [3], 'filler { tag: "explicit" arg: ["1", "-2", "7"] }')
    assert meaning(compiled_bytes(text))["graphs"][0]["tensors"][0]["buffer"] == b"\xe1\x07"


def test_versions_are_shared_across_graphs_unless_pinned():
    def graph(rest):
        op = f'operation {{ type: "Abs" input: "x" output: "y" {rest} }}'
        return f'{operand("x")} {operand("y")} {op} input: "x" output: "y"'

    others = (f"graph {{ {graph(rest)} }}" for rest in ("version: 3", "version: 2 pin_version: t"))
    graphs = meaning(compiled_bytes(graph("") + "".join(others)))["graphs"]
    assert [graph["operators"][0]["code"]["version"] for graph in graphs] == [3, 3, 2]
    assert [graph["name"] for graph in graphs] == [b"main", b"sub_1", b"sub_2"]
