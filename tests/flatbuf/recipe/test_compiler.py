import numpy as np
import pytest

from flatbuf.recipe.compiler import compile_recipe, compile_text
from tests.support.needs import ROOT, corpus
from tests.support.recipes import ADD, compiled_bytes, operand, tensors

MAIN = "recipes/Quant_DepthwiseConv2D_I8_000/test.recipe"


def test_the_main_recipe_is_the_model_of_ones_recipe():
    ours, theirs = (compile_recipe(path).model.graphs[0] for path in (ROOT / MAIN, corpus(MAIN)))
    assert vars(ours.ops[0]) == vars(theirs.ops[0])
    for one, other in zip(ours.tensors, theirs.tensors, strict=True):
        assert (one.name, one.dtype, one.shape) == (other.name, other.dtype, other.shape)
        assert np.array_equal(one.data, other.data)
        for name in ("scale", "zero_point", "dimension"):
            assert np.array_equal(getattr(one.quant, name), getattr(other.quant, name))


def test_the_main_recipe_is_all_zeros_only_as_tflchef_reads_it():
    for fillers, distinct in (("auto", range(100, 256)), ("tflchef", [1])):
        weights = compile_recipe(ROOT / MAIN, fillers=fillers).model.graphs[0].tensors[1]
        assert len(np.unique(weights.data)) in distinct


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"Add"', '"ADD"'),
        ("add_options", "options"),
        ("add_options", "AddOptions"),
        ("activation", "fused_activation_function"),
        ("RELU", "1"),
        ('arg: "0.0" arg: "1.0"', "arg: [0, 1]"),
    ],
)
def test_other_spellings_give_the_same_bytes(old, new):
    assert compiled_bytes(ADD.replace(old, new)) == compiled_bytes(ADD)


def test_ones_block_takes_the_schemas_newer_options():
    (op,) = compile_text(ADD.replace("RELU", "RELU pot_scale_int16: false")).model.graphs[0].ops
    assert op.options == {"fused_activation_function": "RELU", "pot_scale_int16": False}


def test_make_sparse_as_worked_by_hand():
    filler = 'filler { tag: "explicit" arg: [0, 5, 0,  0, 0, 0,  6, 0, 7] } make_sparse: true'
    (tensor,) = tensors(operand(shape=[3, 3], rest=filler))
    rows, columns = tensor.sparsity.dimensions
    assert (tensor.data.tolist(), rows.dense_size) == ([5, 6, 7], 3)
    assert (columns.segments.tolist(), columns.indices.tolist()) == ([0, 1, 1, 3], [1, 0, 2])


@pytest.mark.parametrize(
    ("spelling", "code"),
    [("Sign", "SIGN"), ("Conv3D", "CONV_3D"), ("RFFT2D", "RFFT2D"), ("RightShift", "RIGHT_SHIFT")],
)
def test_every_builtin_operator_is_known_in_ones_spelling(spelling, code):
    operation = f'operation {{ type: "{spelling}" input: "x" output: "y" }} input: "x" output: "y"'
    compiled = compile_text(operand("x") + operand("y") + operation)
    assert compiled.model.graphs[0].ops[0].code == code
