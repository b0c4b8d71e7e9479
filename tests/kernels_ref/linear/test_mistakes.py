"""What a kernel says about operands that do not fit."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.dtype import DType
from flatbuf.recipe.compiler import compile_recipe
from kernels_ref.errors import InvalidOperator, Unsupported
from tests.support.linear import GEOMETRIES, ports, result
from tests.support.needs import ROOT
from workbench.synthetic.layers import layer_model


def compute(geometry, operands):
    x = np.zeros(geometry.input, operands[0].dtype.numpy)
    return result(layer_model(geometry, *operands), {0: x}).baseline


@pytest.mark.parametrize(
    ("code", "shape", "message"),
    [
        ("CONV_2D", (1, 5, 5, 6), 'the input has 6 channels, but "weights" takes 4'),
        ("CONV_2D", (1, 5, 5, 16), "the groups must share the output channels evenly"),
        ("CONV_2D", (5, 5, 4), r"it must be \[batch, height, width, channels\]"),
        ("DEPTHWISE_CONV_2D", (1, 5, 5, 4), r"\[1, height, width, 4 × depth_multiplier\]"),
        ("TRANSPOSE_CONV", (1, 3, 3, 6), 'the input has 6 channels, but "weights" takes 4'),
        ("FULLY_CONNECTED", (5, 41), "does not divide into rows of 40"),
        ("BATCH_MATMUL", (2, 40, 5), 'rows of 5 in "ifm" meet columns of 40'),
    ],
)
def test_an_input_of_the_wrong_shape_is_explained(code, shape, message):
    geometry = replace(GEOMETRIES[code], input=shape)

    with pytest.raises(InvalidOperator, match=message):
        compute(geometry, ports(geometry))


def test_scales_along_the_wrong_dimension_are_explained():
    geometry = GEOMETRIES["DEPTHWISE_CONV_2D"]

    with pytest.raises(InvalidOperator, match="output channels lie along dimension 3"):
        compute(geometry, ports(replace(geometry, channel_axis=0)))


@pytest.mark.parametrize(
    ("x", "bias", "advice"),
    [(DType.INT8, DType.FLOAT32, "make it INT32"), (DType.FLOAT32, DType.INT32, "make it FLOAT32")],
)
def test_a_bias_of_the_wrong_type_is_explained(x, bias, advice):
    geometry = GEOMETRIES["FULLY_CONNECTED"]
    ifm, weights, right, ofm = ports(geometry, x)

    with pytest.raises(InvalidOperator, match=advice):
        compute(geometry, (ifm, weights, replace(right, dtype=bias), ofm))


@pytest.mark.parametrize("row", [-1, 50])
def test_a_lookup_outside_the_table_has_no_value(row):
    model = compile_recipe(ROOT / "recipes/Quant_EmbeddingLookup_I8_000/test.recipe").model

    with pytest.raises(Unsupported, match=f"row {row} is outside its table of 50 rows"):
        result(model, {0: np.full(12, row, np.int32)})
