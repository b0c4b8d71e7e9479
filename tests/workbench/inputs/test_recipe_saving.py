"""The `decompile` command, as a user runs it."""

import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from flatbuf.recipe.compiler import compile_recipe
from flatbuf.tflite.writer import write_model
from tests.support.cli import workbench
from tests.support.needs import ROOT, corpus
from tests.support.recipes import ADD, compiled_bytes
from workbench.inputs.recipe_saving import save_recipe
from workbench.inputs.targets import load_target
from workbench.support.errors import InputError

MAIN = "Quant_DepthwiseConv2D_I8_000"


@pytest.mark.parametrize(
    ("output", "recipe"), [("a b/é.recipe", "a b/é.recipe"), ("out/", "out/test.recipe")]
)
def test_a_saved_recipe_compiles_to_the_same_bytes_after_a_move(output, recipe, tmp_path):
    (first := tmp_path / "first").mkdir()
    assert "1 side file" in workbench("decompile", MAIN, "-o", output, cwd=first).stdout
    moved = first.rename(tmp_path / "moved")
    assert write_model(compile_recipe(moved / recipe).model) == load_target(MAIN).content


def test_a_piped_recipe_is_complete_in_itself(tmp_path):
    text = workbench("decompile", MAIN, cwd=tmp_path).stdout
    assert compiled_bytes(text) == load_target(MAIN).content
    assert not list(tmp_path.iterdir())


def test_a_terminal_is_spared_the_large_constants():
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as stdout:
        command = [sys.executable, "-m", "workbench", "decompile", MAIN]
        with subprocess.Popen(command, cwd=ROOT, stdout=stdout, stderr=subprocess.PIPE) as child:
            stdout.close()
            assert any(b'tag: "npy"' in line for line in shown)
            assert b"1 side file not written" in child.stderr.read()


def test_the_model_is_never_overwritten(tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(compiled_bytes(ADD))
    assert "being read" in workbench("decompile", model, "-o", model, expect=2).stderr
    assert model.read_bytes() == compiled_bytes(ADD)


def test_side_files_are_not_written_through_a_link(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "m.data").symlink_to(tmp_path)
    with pytest.raises(InputError, match="leads outside"):
        save_recipe(load_target(MAIN).model, tmp_path / "out" / "m.recipe")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def litert_output(content):
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    (x,), (y,) = interpreter.get_input_details(), interpreter.get_output_details()
    values = np.random.default_rng(0).integers(-128, 128, x["shape"])
    interpreter.set_tensor(x["index"], values.astype(x["dtype"]))
    interpreter.invoke()
    return interpreter.get_tensor(y["index"])


def test_recompiled_networks_give_the_same_outputs_in_litert(tmp_path):
    paths = sorted(corpus("models/mlperf-tiny").glob("**/*.tflite"))
    assert paths
    for path in paths:
        save_recipe(load_target(path).model, tmp_path / "m.recipe")
        again = load_target(tmp_path / "m.recipe").content
        assert np.array_equal(litert_output(again), litert_output(path.read_bytes()))
