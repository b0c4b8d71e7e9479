"""Read, then write. The oracles are LiteRT's generated object API and its interpreter."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flatbuf.dtype import DType
from flatbuf.errors import InputError
from flatbuf.model import Graph, Model, Op, Tensor
from flatbuf.tflite.buffers import pack, unpack
from flatbuf.tflite.options import builtin_codes, option_fields, options_table
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from tests.support.generated_schema import everything, make, meaning, packed, small_model, unpacked
from tests.support.judging import tensors
from tests.support.needs import corpus, corpus_files
from workbench.inputs.targets import Target
from workbench.support.errors import RuntimeFailure

UNUSUAL = {"bool": True, "float": 0.375, "string": "é", "long": -(1 << 40), "ubyte": 200}


def rewritten(content):
    return write_model(read_model(content, "m.tflite"))


@pytest.mark.parametrize("outside", [False, True])
def test_every_part_of_the_schema_survives_as_the_object_api_sees_it(outside):
    content = everything()
    copy = write_model(replace(read_model(content, "m"), external_data=outside))
    assert meaning(copy) == meaning(content)
    assert any(buffer.offset for buffer in unpacked(copy).buffers) == outside
    assert rewritten(copy) == copy


def test_values_are_unpacked():
    graph = read_model(everything(), "m").graphs[0]
    data = {t.name: t.data.tolist() for t in graph.tensors if t.data is not None}
    assert data["int4"] == [-1, -8, 7]
    assert data["int2"] == [-1, -2, 1, 0, -2]
    assert data["uint4"] == [15, 8]
    assert data["strings"] == [b"hi", b"\xff\0\0"]
    assert (data["sparse"], data["empty"]) == ([5, 6], [])
    assert [op.label for op in graph.ops] == ["ADD", "CUSTOM:Mine", "BUILTIN_400"]


def test_constants_are_views_into_the_file():
    content = packed(small_model())
    data = read_model(content, "m").graphs[0].tensors[1].data
    assert np.shares_memory(data, np.frombuffer(content, "u1"))


def test_an_absent_options_table_stays_absent_and_reads_as_zeros():
    content = packed(small_model())
    (op,) = read_model(content, "m").graphs[0].ops
    assert op.options == {"fused_activation_function": "NONE", "pot_scale_int16": False}
    assert unpacked(rewritten(content)).subgraphs[0].operators[0].builtinOptions is None


def test_every_option_of_every_operator_reaches_the_object_api():
    def unusual(field):
        number = len(field.members) - 1 if field.is_enum else UNUSUAL.get(field.kind, 3)
        number = not field.default if field.kind == "bool" and not field.is_vector else number
        value = field.members[number] if field.is_enum else number
        if field.is_vector:
            return bytes([value]) if field.is_bytes else (value,), [number]
        return value, number.encode() if isinstance(number, str) else number

    tables = {code: options_table(code) for code in builtin_codes() if options_table(code)}
    ops = [
        Op(code, (), (), {n: unusual(f)[0] for n, f in option_fields(table).items()}, table)
        for code, table in tables.items()
    ]
    empty = Graph((), (), (), ())
    content = write_model(Model((replace(empty, ops=tuple(ops)), empty, empty, empty)))
    theirs = unpacked(content).subgraphs[0].operators
    for op, ours, their in zip(ops, read_model(content, "m").graphs[0].ops, theirs, strict=True):
        assert (ours.code, ours.options) == (op.code, op.options)
        table = their.builtinOptions or their.builtinOptions2
        assert type(table).__name__ == f"{op.options_type}T"
        values = [v.tolist() if isinstance(v, np.ndarray) else v for v in vars(table).values()]
        assert values == [unusual(f)[1] for f in option_fields(op.options_type).values()]


def test_a_newer_enum_value_survives():
    model = small_model()
    op = model.subgraphs[0].operators[0]
    op.builtinOptionsType, op.builtinOptions = 11, make("AddOptions", fusedActivationFunction=42)
    assert meaning(rewritten(packed(model))) == meaning(packed(model))


@pytest.mark.parametrize("outside", [False, True])
def test_buffers_are_aligned_to_16_bytes(outside):
    constants = tuple(Tensor("", DType.INT8, (n,), np.ones(n, "i1")) for n in range(1, 9))
    content = write_model(Model((Graph(constants, (), (), ()),), external_data=outside))
    start = np.frombuffer(content, "u1").ctypes.data
    places = [b.offset or b.data.ctypes.data - start for b in unpacked(content).buffers[1:]]
    assert [place % 16 for place in places] == [0] * 8


@pytest.mark.parametrize("comment", [b"", b"packed by hand", b"x" * 65_535], ids=len)
def test_appended_label_files_survive_as_zipfile_sees_them(comment):
    stream = io.BytesIO(packed(small_model()))
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
        archive.comment = comment
    with zipfile.ZipFile(io.BytesIO(rewritten(stream.getvalue()))) as archive:
        assert archive.read("labels.txt") == b"cat\ndog\n"


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (Op("CONV2D", (), ()), 'Did you mean "CONV_2D"'),
        (Op("GATHER", (), (), {"axes": 1}, "GatherOptions"), 'Did you mean "axis"'),
        (Op("GATHER", (), (), {"axis": 1 << 31}, "GatherOptions"), "GatherOptions.axis"),
        (Op("SQUEEZE", (), (), {"squeeze_dims": (1 << 31,)}, "SqueezeOptions"), "squeeze_dims"),
        (Op("MIRROR_PAD", (), (), {"mode": "REFLEKT"}, "MirrorPadOptions"), '"REFLECT"'),
    ],
)
def test_the_writer_refuses_what_it_cannot_store(op, message):
    with pytest.raises(InputError, match=message):
        write_model(Model((Graph((), (op,), (), ()),)))


@given(st.sampled_from([DType.INT2, DType.INT4, DType.UINT4]), st.data())
def test_packing_matches_a_sum_of_shifted_integers(dtype, data):
    values = data.draw(st.lists(st.integers(*dtype.limits), min_size=1))
    whole = sum(value % (1 << dtype.bits) << at * dtype.bits for at, value in enumerate(values))
    stored = pack(np.array(values), dtype)
    assert int.from_bytes(stored.tobytes(), "little") == whole
    assert unpack(stored, dtype)[: len(values)].tolist() == values


@given(st.binary() | st.text("aé漢\U0010fe80").map(str.encode))
def test_any_name_keeps_its_bytes_and_has_a_key_that_can_be_saved(raw):
    model = small_model()
    model.subgraphs[0].tensors[0].name = raw
    content = packed(model)
    assert unpacked(rewritten(content)).subgraphs[0].tensors[0].name == raw
    assert read_model(content, "m").graphs[0].keys[0].encode()


def test_a_stray_byte_has_the_key_under_which_version_1_stored_it():
    model = small_model()
    model.subgraphs[0].tensors[0].name = "é".encode() + b"a\xff"
    assert read_model(packed(model), "m").graphs[0].keys[0] == "\U0010fec3\U0010fea9a\U0010feff"


@pytest.mark.parametrize("folder", ["models", "recipes", "vectors"])
def test_the_corpus_survives_as_the_object_api_sees_it(folder):
    files = sorted(corpus(folder).rglob("*.tflite"))
    assert len(files) > 80
    for file in files:
        content = file.read_bytes()
        assert meaning(rewritten(content)) == meaning(content), file


@pytest.mark.slow
@pytest.mark.parametrize("name", corpus_files("models/*/*.tflite"))
def test_a_rewritten_model_gives_the_same_operands_in_litert(name):
    def outcome(target):
        try:
            arrays = tensors(target, "litert-builtin", samples=1)
        except RuntimeFailure:
            return "refused"
        return {key: values.tobytes() for key, values in arrays.items()}

    model = read_model(corpus(name).read_bytes(), name)
    expected = outcome(corpus(name))
    refused = ("person_detect", "audio_preprocessor", "single_slice")
    assert (expected == "refused") == any(word in name for word in refused)
    assert outcome(Target.of(model, name)) == expected
    assert outcome(Target.of(replace(model, external_data=True), name)) == expected
