import os

import numpy as np
import pytest

from flatbuf.recipe.compiler import compile_text
from tests.support.recipes import ADD, compiled_bytes, operand, refusal, tensors


def filled(dtype, shape, tag, args, extra="", quant=""):
    quant = quant and f"quant {{ {quant} }}"
    return operand("w", dtype, shape, f'filler {{ tag: "{tag}" arg: {args} {extra} }} {quant}')


@pytest.mark.parametrize(
    ("dtype", "shape", "tag", "args", "expected", "warning"),
    [
        ("INT8", [4], "explicit", ["1", "-2"], [1, -2, 0, 0], None),
        ("INT8", [1], "explicit", ["1", "999"], [1], "surplus is dropped"),
        ("INT8", [0], "explicit", ["1", "2"], [1, 2], None),
        ("INT8", [], "explicit", ["1.0"], 1, None),
        ("INT8", [2], "explicit", ["-1.9", "010"], [-1, 10], '"-1.9" is read as -1'),
        ("INT32", [1], "explicit", ["1_000"], [1], "is read as 1;"),
        ("INT64", [1], "explicit", [str(2**63 - 1)], [2**63 - 1], None),
        ("FLOAT32", [3], "explicit", ["0.5f", "-inf", " 1e1"], [0.5, -np.inf, 10], None),
        ("FLOAT32", [1], "explicit", ["1,5"], [1], '"1,5" is read as 1'),
        ("BOOL", [4], "explicit", ["T", "FALSE", "1"], [True, False, True, False], None),
        ("STRING", [2], "explicit", ["é"], ["é".encode(), b""], None),
        ("UINT8", [2], "constant", [7], [7, 7], None),
        ("UINT8", [2], "constant", [7, 8], [7, 7], "surplus is dropped"),
        ("INT8", [2], "gaussian", [-3.9, 0], [-3, -3], None),
        ("INT4", [2], "gaussian", [99, 1], [7, 7], None),
        ("INT64", [1], "gaussian", [1e30, 1], [2**63 - 1024], None),
        ("INT8", [2], "gaussian", [0, 0.1], [0, 0], "is all zeros"),
    ],
)
def test_values_follow_tflchefs_rules(dtype, shape, tag, args, expected, warning):
    compiled = compile_text(filled(dtype, shape, tag, args))
    assert compiled.model.graphs[0].tensors[0].data.tolist() == expected
    assert [warning in given for given in compiled.warnings] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("dtype", "tag", "args", "cause"),
    [
        ("INT8", "explicit", [1, 128], '"128" is outside INT8'),
        ("UINT8", "constant", [-1], '"-1" is outside UINT8'),
        ("INT4", "explicit", [8], "from -8 to 7"),
        ("FLOAT16", "explicit", [70000], "outside FLOAT16"),
        ("FLOAT32", "explicit", [1e39], "outside FLOAT32"),
        ("BOOL", "explicit", ["yes"], "not a BOOL"),
        ("INT8", "uniform", [-0.5, 0.5], "Add real: true"),
        ("INT8", "uniform", [5, 1], "range is empty"),
        ("FLOAT32", "gaussian", [0, -1], "deviation is negative"),
        ("FLOAT32", "gaussian", ["nan", 1], "not finite"),
        ("STRING", "gaussian", [0, 1], "cannot be drawn"),
        ("BFLOAT16", "explicit", [1], 'Use tag: "npy"'),
    ],
)
def test_values_outside_their_type_are_errors(dtype, tag, args, cause):
    assert cause in refusal(filled(dtype, [4], tag, args))


def test_draws_have_the_distribution_asked_for():
    def drawn(*filler):
        return tensors(filled(filler[0], [20_000], *filler[1:]))[0].data

    normal, flat = drawn("FLOAT32", "gaussian", [3, 2]), drawn("FLOAT32", "uniform", [-1, 3])
    assert (normal.mean(), normal.std()) == pytest.approx((3, 2), abs=0.05)
    assert (flat.min(), flat.mean(), flat.max()) == pytest.approx((-1, 1, 3), abs=0.05)
    assert set(drawn("INT8", "uniform", [-2, 1])) == {-2, -1, 0, 1}
    assert set(drawn("INT4", "uniform", [])) == set(range(-8, 8))


def test_the_seed_alone_decides_the_bytes():
    assert compiled_bytes(ADD, seed=5) == compiled_bytes(ADD, seed=5) != compiled_bytes(ADD, seed=6)


def test_a_new_operand_leaves_the_other_draws_alone():
    new, _, right, _ = tensors(filled("FLOAT32", [1, 4], "gaussian", [0, 1]) + ADD)
    assert right.data.tolist() == tensors(ADD)[1].data.tolist() != new.data.tolist()


@pytest.mark.parametrize(
    ("args", "extra", "fillers", "real"),
    [
        ([0, 0.1], "", "auto", True),
        ([0, 0.1], "", "tflchef", False),
        ([0, 0.1], "real: false", "auto", False),
        ([0, 0.25], "", "auto", False),
        ([0, 0.25], "real: true", "tflchef", True),
    ],
)
def test_when_draws_are_real_values(args, extra, fillers, real):
    text = filled("INT8", [99], "gaussian", args, extra, "scale: 0.01 zero_point: 0")
    compiled = compile_text(text, fillers=fillers)
    (tensor,) = compiled.model.graphs[0].tensors
    assert (tensor.drawn is not None, bool(tensor.data.any())) == (real, real)
    assert len(compiled.notes) == (real and not extra)


@pytest.mark.parametrize(
    ("quant", "expected"),
    [
        ("scale: 0.5 zero_point: 0", [[1, -1], [127, -127]]),
        ("scale: 0.5 zero_point: 10", [[11, 9], [127, -128]]),
        ("scale: [0.25, 10] zero_point: 0", [[1, -1], [10, -10]]),
        ("scale: [0.125, 10] zero_point: [0, 1] quantized_dimension: 1", [[2, 1], [127, -9]]),
    ],
)
def test_real_values_are_quantized_as_worked_by_hand(quant, expected):
    text = filled("INT8", [2, 2], "explicit", [0.25, -0.25, 100, -100], "real: true", quant)
    assert tensors(text)[0].data.tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "fit", "scale", "zero_point", "data"),
    [
        ("INT8", "PER_CHANNEL", [2, 1], [0, 0], [[-1, 127], [0, 0]]),
        ("INT4", "PER_TENSOR", [np.float32(254 / 7)], [0], [[0, 7], [0, 0]]),
        ("UINT8", "PER_TENSOR", [1], [1], [[0, 255], [1, 1]]),
    ],
)
def test_fitted_scales_as_worked_by_hand(dtype, fit, scale, zero_point, data):
    (tensor,) = tensors(filled(dtype, [2, 2], "explicit", [-1, 254], quant=f"fit: {fit}"))
    assert (tensor.quant.scale.tolist(), tensor.quant.zero_point.tolist()) == (scale, zero_point)
    assert tensor.data.tolist() == data


def test_a_bias_takes_its_scales_from_later_operands():
    bias, *_ = tensors(
        operand("b", "INT32", [2], 'quant { scale_from: ["x", "w"] }')
        + operand("x", "INT8", [1], "quant { scale: 0.5 zero_point: 9 }")
        + operand("w", "INT8", [2], "quant { scale: [2, 3] zero_point: 0 }")
    )
    assert (bias.quant.scale.tolist(), bias.quant.zero_point.tolist()) == ([1, 1.5], [0, 0])


@pytest.mark.parametrize(
    ("quant", "cause"),
    [
        ("scale: [1, 2, 3] zero_point: 0", "3 scales, but its dimension 0 has 2 channels"),
        ("scale: [1, 2, 3] zero_point: 0", "Did you mean quantized_dimension: 1?"),
        ("scale: [1, 2] zero_point: 0 quantized_dimension: 2", "its shape is [2, 3]"),
        ("scale: 1 zero_point: [0, 0]", "1 scale, but 2 zero points"),
    ],
)
def test_wrong_counts_are_errors_unless_wanted(quant, cause):
    text = operand("w", "INT8", [2, 3], f"quant {{ {quant} }}")
    assert cause in refusal(text)
    assert tensors(text, check_scale_counts=False)[0].is_quantized
    assert tensors(text.replace("scale:", "verbatim: true scale:"))[0].is_quantized


@pytest.mark.parametrize(
    ("quant", "cause"),
    [
        ("", "cannot be quantized"),
        ("scale: 1 fit: PER_TENSOR", "given twice"),
        ("fit: PER_CHANNEL quantized_dimension: 1", "no dimension 1"),
        ('scale_from: "w"', "no scales to take"),
        ("scale: [1, 2] verbatim: true", "cannot be quantized"),
    ],
)
def test_real_values_need_usable_scales(quant, cause):
    assert cause in refusal(filled("INT8", [4], "constant", [1], "real: true", quant))


@pytest.mark.filterwarnings("error")
def test_a_zero_scale_compiles_for_lint_to_find():
    text = filled("INT8", [2], "explicit", [1, 0], "real: true", "scale: 0 zero_point: 0")
    assert tensors(text)[0].data.tolist() == [127, 0]


VALUES = np.arange(6).reshape(2, 3)


@pytest.mark.parametrize(
    "saved", [VALUES, VALUES.ravel(), np.asfortranarray(VALUES), VALUES.astype(">i2")]
)
def test_npy_files_give_numpys_values(saved, tmp_path):
    np.save(tmp_path / "w é.npy", saved)
    (tensor,) = tensors(filled("INT8", [2, 3], "npy", ["w é.npy"]), folder=tmp_path)
    assert (tensor.data.dtype, tensor.data.tolist()) == (np.int8, VALUES.tolist())


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (VALUES.T, "has shape [3, 2], not [2, 3]"),
        (VALUES[0], "not 6 values"),
        (VALUES * 100, "from 0 to 500"),
        (VALUES / 2, "add real: true"),
        (VALUES.astype(object), "pickled"),
    ],
)
def test_wrong_npy_files_say_what_was_expected(saved, cause, tmp_path):
    np.save(tmp_path / "w.npy", saved)
    assert cause in refusal(filled("INT8", [2, 3], "npy", ["w.npy"]), folder=tmp_path)


def test_a_npy_file_cut_anywhere_is_refused(tmp_path):
    np.save(tmp_path / "w.npy", VALUES)
    whole = (tmp_path / "w.npy").read_bytes()
    for end in range(len(whole)):
        message = refusal(filled("INT8", [2, 3], "npy", ["w"]), folder={"w": whole[:end]})
        assert "cut short" in message or "not a .npy file" in message


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *((name, "outside") for name in ("../w.npy", "{root}/w.npy", "link.npy", "up/w.npy")),
        *((name, "no file") for name in ("missing.npy", ".", "pipe", "loop")),
        ("a\\0b", "cannot read"),
    ],
)
def test_data_files_stay_in_the_folder(name, cause, tmp_path):
    np.save(tmp_path / "w.npy", VALUES)
    (folder := tmp_path / "recipe").mkdir()
    (folder / "link.npy").symlink_to(tmp_path / "w.npy")
    (folder / "up").symlink_to(tmp_path)
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe")
    name = f'"{name.format(root=tmp_path)}"'
    assert cause in refusal(filled("INT8", [2, 3], "npy", name), folder=folder)
    assert cause in refusal(f"{ADD} metadata {{ file: {name} }}", folder=folder)
