"""Whatever the bytes, the reader gives a model or a message."""

import gzip
import struct
import tracemalloc

import flatbuffers
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flatbuf.edit import sliced
from flatbuf.errors import InputError
from flatbuf.tflite.patch import tapped_pieces
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from tests.support.generated_schema import everything, make, packed, schema, small_model, unpacked
from workbench.commands.inspect import inspect
from workbench.inputs.targets import Target

EVERYTHING = everything()


def refusal(content):
    with pytest.raises(InputError, match=r"^m\.tflite: ") as caught:
        read_model(content, "m.tflite")
    return str(caught.value)


class Shared:
    """Stands in for a table of the object API, and packs it only once."""

    def __init__(self, table):
        self.table, self.offset = table, None

    def Pack(self, builder):
        self.offset = self.offset or self.table.Pack(builder)
        return self.offset


class WithNewerField:
    def Pack(self, builder):
        builder.StartObject(9)
        builder.PrependInt32Slot(8, 1, 0)
        return builder.EndObject()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html><html>", "HTML"),
        (b"\x1c\0\0\0CIR0" + bytes(40), ".circle"),
        (b"PK\x03\x04" + bytes(40), "zip"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (b"\x08\x07\x12\x07pytorch", "ONNX"),
        (b"unsigned char g[] = {\n 0x1c, 0x00, 0x00, 0x00, 0x54, 0x46, 0x4c, 0x33", "C array"),
        (b"hello, world", "TFL3"),
    ],
)
def test_other_kinds_of_file_are_named(content, cause):
    assert cause in refusal(content)


def test_every_truncation_is_refused():
    content = packed(small_model())
    # The last bytes are padding and a string's terminator, which nothing reads.
    for length in range(8, len(content.rstrip(b"\0"))):
        assert "truncated" in refusal(content[:length])


@pytest.mark.parametrize(
    ("part", "field", "value", "cause"),
    [
        ("tensor", "buffer", 9, 'tensor "c" refers to buffer 9, but there are only 2'),
        ("tensor", "shape", [-4], "negative size"),
        ("tensor", "shape", [1] * 65, "the limit is 64"),
        ("tensor", "shape", [1 << 30, 1 << 30], "the limit is 4,294,967,296 elements"),
        ("tensor", "shape", [0, 1 << 30, 1 << 30, 1 << 30], "the limit is"),
        ("tensor", "type", 99, "type 99"),
        ("tensor", "type", 5, "strings"),
        ("op", "inputs", [0, 3], "operator 0 refers to tensor 3"),
        ("op", "inputs", [0, -2], "operator 0 refers to tensor -2"),
        ("op", "outputs", [-1], "operator 0 refers to tensor -1"),
        ("op", "opcodeIndex", 1, "code 1"),
        ("op", "largeCustomOptionsOffset", 1 << 60, "truncated"),
        ("graph", "outputs", [7], "output refers to tensor 7"),
        ("buffer", "data", [1, 2, 3], "not a whole number of float32"),
        ("model", "subgraphs", [], "no subgraph"),
        ("model", "version", 4, "schema version 4"),
        ("model", "metadata", [make("Metadata", buffer=5)], "metadata refers to buffer 5"),
        ("model", "signatureDefs", [make("SignatureDef", subgraphIndex=1)], "subgraph 1"),
    ],
)
def test_indices_and_sizes_are_checked(part, field, value, cause):
    model = small_model()
    graph = model.subgraphs[0]
    parts = {"tensor": graph.tensors[1], "op": graph.operators[0], "buffer": model.buffers[1]}
    setattr({**parts, "graph": graph, "model": model}[part], field, value)
    assert cause in refusal(packed(model))


def test_a_call_to_a_missing_subgraph_is_refused():
    model = small_model()
    op = model.subgraphs[0].operators[0]
    op.builtinOptionsType = schema.BuiltinOptions.WhileOptions
    op.builtinOptions = make("WhileOptions", bodySubgraphIndex=3)
    assert "refers to subgraph 3" in refusal(packed(model))


@pytest.mark.parametrize(
    ("tensor", "op", "graphs"),
    [
        ({}, {}, 2000),
        ({"name": "n" * 100_000}, {}, 1),
        ({"shapeSignature": np.full(50_000, 1000, "i4")}, {}, 1),
        ({"quantization": make("QuantizationParameters", scale=np.ones(50_000, "f4"))}, {}, 1),
        ({}, {"customOptions": np.ones(100_000, "u1")}, 1),
        ({}, {"inputs": np.full(50_000, 1000, "i4")}, 1),
    ],
)
def test_a_small_file_cannot_unfold_through_shared_offsets(tensor, op, graphs):
    model = small_model()
    graph = model.subgraphs[0]
    graph.tensors = [Shared(make("Tensor", **tensor))] * 2000
    graph.operators = [Shared(make("Operator", **op))] * 2000
    model.subgraphs = [Shared(graph)] * graphs
    content = packed(model)
    tracemalloc.start()
    try:
        assert "limit" in (message := refusal(content)) or "overlap" in message
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_too_many_parts_are_refused_before_any_is_read():
    builder = flatbuffers.Builder(0)
    buffers = builder.CreateNumpyVector(np.full(1_000_001, 1 << 31, "u4"))
    schema.ModelStart(builder)
    schema.ModelAddBuffers(builder, buffers)
    builder.Finish(schema.ModelEnd(builder), b"TFL3")
    assert "limit of 1,000,000" in refusal(bytes(builder.Output()))


@pytest.mark.parametrize(
    ("kind", "named"), [(11, "a field of AddOptions"), (250, "builtin_options of type 250")]
)
def test_what_is_newer_can_be_read_and_tapped_but_not_rewritten(kind, named):
    objects = small_model()
    graph = objects.subgraphs[0]
    graph.operators[0].builtinOptionsType, graph.operators[0].builtinOptions = (
        kind,
        WithNewerField(),
    )
    graph.outputs = [0]
    content = packed(objects)
    model = read_model(content, "m")
    assert unpacked(b"".join(tapped_pieces(content, model, 0))).subgraphs[0].outputs.tolist() == [
        0,
        2,
    ]
    with pytest.raises(InputError, match=named):
        write_model(model)


def test_constants_in_other_files_block_a_rewrite():
    objects = small_model()
    objects.subgraphs[0].tensors[1].externalBuffer = 1
    with pytest.raises(InputError, match="in other files"):
        write_model(read_model(packed(objects), "m"))


WORDS = st.sampled_from([0, 1, 4, -1, -4, 127, 1 << 16, (1 << 31) - 1, -(1 << 31)])
PATCHES = st.binary(min_size=1, max_size=2) | WORDS.map(lambda word: struct.pack("<i", word))


@settings(max_examples=300)
@given(st.randoms(use_true_random=True), st.lists(PATCHES, min_size=1, max_size=3))
def test_a_mutated_model_gives_a_message_or_works_throughout(random, patches):
    mutated = bytearray(EVERYTHING)
    for patch in patches:
        at = random.randrange(0, len(mutated) - 4, len(patch))
        mutated[at : at + len(patch)] = patch
    content = bytes(mutated)
    try:
        model = read_model(content, "m")
        inspect(Target("m", "m", model, content), verbose=len(patches) == 1)
        tapped_pieces(content, model, 0)
        sliced(model, 0, range(len(model.graphs[0].ops)))
        copy = write_model(model)
    except InputError:
        return
    assert write_model(read_model(copy, "copy")) == copy
