"""The public API, and the examples of docs/reference/python.md."""

import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import workbench
from tests.support import cli
from tests.support.needs import ROOT
from tests.support.suites import ABS, write
from workbench import Gate, InputError, Scenario

PAGE = (ROOT / "docs/reference/python.md").read_text()
EXAMPLES = "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
RECIPE = "Quant_FullyConnected_I8_000"


def test_the_documented_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert EXAMPLES.count("assert ") > 5
    exec(compile(EXAMPLES, "docs/reference/python.md", "exec"), {})


@pytest.mark.slow
def test_mypy_sees_the_lazy_names_and_accepts_the_examples(tmp_path):
    mistakes = "workbench.dif\nworkbench.diff(1)\nnumber: int = workbench.compile('a')\n"
    file = write(tmp_path / "examples.py", EXAMPLES + mistakes)
    command = ["mypy", "--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}", file]

    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=ROOT, capture_output=True, text=True
    )

    first = EXAMPLES.count("\n") + 1
    wrong = re.findall(r"examples.py:(\d+): error", done.stdout)
    assert list(map(int, wrong)) == [first, first + 1, first + 2], done.stdout


def test_every_public_name_exists_is_documented_and_is_no_submodule():
    submodules = {module.name for module in pkgutil.iter_modules(workbench.__path__)}

    assert submodules.isdisjoint(workbench.__all__)
    assert set(dir(workbench)) == set(workbench.__all__)
    for name in set(workbench.__all__) - {"__version__"}:
        assert getattr(workbench, name).__name__ == name
        assert f"`{name}" in PAGE
    assert not hasattr(workbench, "dif")


def test_importing_the_package_loads_nothing_else():
    code = "import sys, workbench; print(*(m for m in sys.modules if 'numpy' in m or 'bench' in m))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT) == b"workbench\n"


def test_compile_gives_the_commands_file(tmp_path):
    cli.workbench("compile", RECIPE, "--seed", 3, "-o", tmp_path / "model.tflite")

    assert workbench.compile(RECIPE, seed=3) == (tmp_path / "model.tflite").read_bytes()
    assert workbench.compile(RECIPE, seed=3) != workbench.compile(RECIPE)


def test_run_takes_a_lone_array_and_gives_what_litert_does(tmp_path):
    model = workbench.compile(write(tmp_path / "abs.recipe", ABS))
    x = np.arange(-100, 100, 10, dtype=np.int8).reshape(4, 5)
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()

    outputs = workbench.run(model, "ref", Scenario(inputs=x))

    assert outputs["y"].tolist() == [interpreter.get_tensor(1).tolist()]


def test_run_warns_of_what_the_command_would(tmp_path):
    filled = ABS.replace("quant {", 'filler { tag: "constant" arg: 1 } quant {', 1)
    with pytest.warns(UserWarning, match='"x" also has stored values'):
        workbench.run(write(tmp_path / "filled.recipe", filled), "ref")


def test_a_lone_tolerance_is_not_read_digit_by_digit():
    assert Gate(tolerances="25").tolerance("ADD", "y").steps == 25


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: workbench.compile(RECIPE, seed=-1), "at least 0"),
        (lambda: workbench.compile(Path("gone.recipe")), "no such file"),
        (lambda: workbench.lint(b"not a model"), "the model's bytes"),
        (lambda: workbench.diff(RECIPE, []), "at least one runtime"),
        (lambda: Scenario(inputs=[np.zeros(2), np.zeros(2)]), "arrays by name"),
        (lambda: workbench.run("Quant_Add_I8_000", "ref", Scenario(inputs=np.zeros(2))), "several"),
    ],
)
def test_a_mistake_is_an_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
