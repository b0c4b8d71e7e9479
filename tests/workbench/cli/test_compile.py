"""Where compile, decompile and lint read and write."""

import pytest

from tests.support.cli import workbench
from tests.support.recipes import ADD, compiled_bytes
from workbench.inputs.targets import load_target
from workbench.support.errors import InputError

MAIN = "Quant_DepthwiseConv2D_I8_000"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "add.recipe").write_text(ADD)
    (tmp_path / "add.tflite").write_bytes(compiled_bytes(ADD))


def test_compile_writes_into_a_folder(tmp_path):
    workbench("compile", "add.recipe", "-o", "new/")
    assert (tmp_path / "new/add.tflite").read_bytes() == compiled_bytes(ADD)


def test_compile_to_a_stream_prints_nothing_after_the_model():
    assert workbench("compile", "add.recipe", "-o", "/dev/null").stdout == ""


@pytest.mark.parametrize(
    "command",
    [
        "lint add.tflite --json add.tflite",
        "decompile add.recipe -o add.tflite",
        "compile add.tflite -o add.recipe",
    ],
)
def test_a_slip_in_the_output_destroys_no_model_or_recipe(tmp_path, command):
    assert "Choose another" in workbench(*command.split(), expect=2).stderr
    assert (tmp_path / "add.recipe").read_text() == ADD
    assert (tmp_path / "add.tflite").read_bytes() == compiled_bytes(ADD)


def test_a_folder_that_a_shipped_name_hides_is_pointed_out(tmp_path):
    assert not load_target(MAIN).warnings
    (tmp_path / MAIN).mkdir()
    (tmp_path / MAIN / "test.recipe").write_text(ADD)
    (warning,) = load_target(MAIN).warnings
    own = load_target(warning.split()[-1])
    assert (own.content, own.warnings) == (compiled_bytes(ADD), ())


def test_a_recipe_name_with_an_ending_gets_a_hint():
    with pytest.raises(InputError, match=f'Did you mean the recipe "{MAIN}"'):
        load_target(f"{MAIN}.tflite")
