from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from flatbuf.dtype import DType
from flatbuf.errors import InputError
from flatbuf.model import Graph, Model, Op, Quant, Tensor
from flatbuf.recipe.compiler import compile_text
from flatbuf.recipe.decompiler import decompile
from flatbuf.recipe.ops.operators import bounds, operator_for
from flatbuf.recipe.printing.difference import differences
from flatbuf.tflite.options import builtin_codes, option_fields, options_table
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from tests.support.needs import corpus, corpus_files
from tests.support.recipes import ADD, EVERYTHING, compiled_bytes


def plain(value):
    if isinstance(value, np.ndarray):
        return value.tobytes() or None
    if isinstance(value, list):
        return [plain(item) for item in value] or None
    if hasattr(value, "__dict__"):
        return {name: plain(item) for name, item in vars(value).items()}
    return None if value == b"" else value


def meaning(content):
    """What LiteRT's object API reads, without the numbering of buffers and operator codes."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    data = [
        content[buffer.offset :][: buffer.size] if buffer.offset > 1 else plain(buffer.data)
        for buffer in model.buffers
    ]
    for holder in [
        *(t for graph in model.subgraphs for t in graph.tensors),
        *(model.metadata or ()),
    ]:
        holder.buffer = data[holder.buffer]
    for graph in model.subgraphs:
        for tensor in graph.tensors:
            quant = plain(tensor.quantization) or {}
            if not any(value for name, value in quant.items() if name != "quantizedDimension"):
                tensor.quantization = None
        for op in graph.operators or ():
            code = model.operatorCodes[op.opcodeIndex]
            number = max(code.builtinCode, code.deprecatedBuiltinCode)
            op.opcodeIndex = number, code.version, plain(code.customCode)
            op.builtinOptionsType *= op.builtinOptions is not None
    old = [] if model.metadataBuffer is None else [data[index] for index in model.metadataBuffer]
    return plain([model.subgraphs, model.signatureDefs, model.metadata, model.description, old])


def round_trip(content, **options):
    recipe = decompile(read_model(content, "model"), **options)
    return compiled_bytes(recipe.text, folder=recipe.files)


def holding(*tensors, ops=()):
    return Model((Graph(tensors, ops, (), ()),))


@pytest.mark.parametrize(
    "name",
    [
        *corpus_files("models/**/*.tflite"),
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in corpus_files("recipes/*/*.tflite") + corpus_files("vectors/**/*.tflite")
        ),
    ],
)
def test_corpus_round_trips_under_the_generated_object_api(name):
    content = corpus(name).read_bytes()
    assert meaning(round_trip(content)) == meaning(content)


@pytest.mark.parametrize("folder", ["data", None])
def test_every_field_round_trips_to_the_same_bytes(folder):
    content = compiled_bytes(EVERYTHING)
    assert round_trip(content, data_folder=folder) == content


@pytest.mark.parametrize("code", sorted(set(builtin_codes()) - {"CUSTOM"}))
def test_every_option_of_every_operator_round_trips(code):
    def unusual(field):
        if field.is_bytes:
            return b"\0\xff"
        values = {"float": 0.1, "string": 'a"b', "bool": not field.stored_default}
        value = field.members[-1] if field.is_enum else values.get(field.kind, 1)
        return (value, value) if field.is_vector else value

    row, table = operator_for(code), options_table(code)
    options = {name: unusual(field) for name, field in option_fields(table).items()}
    inputs, outputs = (0,) * bounds(row.inputs)[0], tuple(range(1, 1 + bounds(row.outputs)[0]))
    tensors = [Tensor("t", DType.FLOAT32, ())] * 4
    graphs = holding(*tensors, ops=(Op(code, inputs, outputs, options, table),)).graphs
    content = write_model(Model(graphs * 2))
    assert round_trip(content) == content


@st.composite
def constants(draw):
    dtype = draw(st.sampled_from(sorted(set(DType) - {DType.RESOURCE, DType.VARIANT})))
    shape = draw(st.sampled_from([(), (0,), (3,), (2, 40)]))
    elements = st.integers(*dtype.limits) if dtype.is_integer else None
    elements = st.binary(max_size=4) if dtype is DType.STRING else elements
    data = draw(arrays.arrays(dtype.numpy, shape, elements=elements))
    scales = arrays.arrays("f4", st.integers(0, 3), elements={"allow_nan": False})
    quant = st.builds(Quant, scales, arrays.arrays("i8", st.integers(0, 3)), st.integers(-1, 2))
    return Tensor(draw(st.text(max_size=4)), dtype, shape, data, draw(st.none() | quant))


@settings(max_examples=80)
@given(st.lists(constants(), min_size=1, max_size=3))
def test_random_constants_round_trip_under_the_generated_object_api(tensors):
    content = write_model(holding(*tensors))
    assert meaning(round_trip(content)) == meaning(content)


def test_floats_keep_their_last_bit_as_text():
    bits = np.random.default_rng(0).integers(0, 0x7F800000, 20_000, np.uint32)
    # The first is a float32 whose shortest digits, read through a double, give its neighbour.
    bits[:5] = 0x15AE43FD, 0x80000000, 0x7F800000, 0xFFC00000, 0x7F7FFFFF
    tensor = Tensor("w", DType.FLOAT32, bits.shape, bits.view(np.float32))
    text = decompile(holding(tensor), data_folder=None).text
    assert compile_text(text).model.graphs[0].tensors[0].data.tobytes() == bits.tobytes()
    assert max(map(len, text.splitlines())) <= 100


def test_the_text_is_compact():
    text = ADD.replace('"gaussian" arg: "0.0" arg: "1.0"', '"explicit" arg: [0.1, 2]')
    assert decompile(compile_text(text).model, comment="A sum.").text == (
        "# A sum.\n\nversion: 1\n\n"
        'operand { name: "left" type: FLOAT32 shape { dim: [1, 4] } }\n'
        "operand {\n"
        '  name: "right"\n'
        "  type: FLOAT32 shape { dim: [1, 4] }\n"
        '  filler { tag: "explicit" arg: [0.1, 2.0, 0.0, 0.0] }\n'
        "}\n"
        'operand { name: "sum" type: FLOAT32 shape { dim: [1, 4] } }\n\n'
        'operation { type: "Add" input: ["left", "right"] output: "sum"'
        " add_options { activation: RELU } }\n\n"
        'input: "left"\noutput: "sum"\n'
    )


def test_equal_constants_share_a_side_file_and_a_buffer():
    data = np.arange(1000, dtype=np.int32)
    tensors = [Tensor(name, DType.INT32, (1000,), data) for name in ("../../a", "b")]
    (name,) = decompile(holding(*tensors)).files
    assert name.startswith("data/a-")
    assert len(round_trip(write_model(holding(*tensors)))) < 2 * data.nbytes


def test_what_cannot_be_carried_is_named():
    model = compile_text(ADD).model
    (graph,) = model.graphs
    odd_nan = np.array([0x7FC00001], np.uint32).view(np.float32)
    with pytest.raises(InputError, match=r"m.tflite: cannot decompile it: .* a newer field"):
        decompile(replace(model, uncarried=("a newer field",)), source="m.tflite")
    with pytest.raises(InputError, match='"sum" is already produced'):
        decompile(replace(model, graphs=(replace(graph, ops=graph.ops * 2),)))
    with pytest.raises(InputError, match=r"tensors\[0\].quant.scale"):
        decompile(holding(Tensor("w", DType.INT8, (), quant=Quant.of(odd_nan))))
    with pytest.raises(InputError, match='"w" cannot be written as text'):
        decompile(holding(Tensor("w", DType.FLOAT32, (1,), odd_nan)), data_folder=None)


def test_differences_sees_a_sign_bit():
    one, other = (holding(Tensor("w", DType.FLOAT32, (1,), np.float32([x]))) for x in (0.0, -0.0))
    assert list(differences(one, other)) == ["model.graphs[0].tensors[0].data"]
    assert not list(differences(one, one))
