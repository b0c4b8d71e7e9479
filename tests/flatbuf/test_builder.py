import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType
from flatbuf.errors import InputError
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from tests.support.judging import tensors


def test_a_convolution_with_default_options_runs_in_litert():
    builder = GraphBuilder()
    x = builder.input("x", "float32", (1, 2, 2, 1))
    weights, bias = builder.constant("w", [[[[2.0]]]]), builder.constant("b", [1.0])
    y = builder.tensor("y", "float32", (1, 2, 2, 1))
    builder.op("CONV_2D", [x, weights, bias], [y])
    values = np.arange(4, dtype="f4").reshape(1, 1, 2, 2, 1)
    assert tensors(builder.model([y]), inputs={x: values})["y"].ravel().tolist() == [1, 3, 5, 7]


def test_options_are_held_as_a_file_gives_them_back():
    builder = GraphBuilder()
    builder.op("LEAKY_RELU", [], [], alpha=0.1)
    builder.op("SQUEEZE", [], [], squeeze_dims=np.array([1, 2]))
    builder.op("ARG_MAX", [], [], output_type=DType.INT64)
    model = builder.model([])
    read = read_model(write_model(model), "m")
    assert [op.options for op in read.graphs[0].ops] == [op.options for op in model.graphs[0].ops]


@pytest.mark.parametrize(
    ("data", "dtype"),
    [([1], "int32"), (1.5, "float32"), (np.ones(1, "i8"), "int64"), ([b"a"], "string")],
)
def test_a_constant_has_its_natural_type(data, dtype):
    builder = GraphBuilder()
    assert builder.tensors[builder.constant("c", data)].dtype == dtype


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        ("CONV2D", {}, 'Did you mean "CONV_2D"'),
        ("CONV_2D", {"strides_w": 2}, 'Did you mean "stride_w"'),
        ("CONV_2D", {"padding": "same"}, "one of SAME, VALID"),
    ],
)
def test_misspellings_are_refused(code, options, message):
    with pytest.raises(InputError, match=message):
        GraphBuilder().op(code, [], [], **options)
