"""What reaches a pipe, a log or a full disk, and what a refused model is told."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import workbench
from tests.support.needs import ROOT, need
from workbench.cli import console
from workbench.support.text import wrap

ON_REF = "diff Quant_Add_I8_000 --samples 1 --runtime ref"


def run(arguments, **streams):
    command = [sys.executable, "-m", "workbench", *arguments.split()]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.run(command, env=environment, text=True, timeout=600, **streams)


@pytest.mark.parametrize(("more", "code"), [("", 0), ("--runtime litert@venv:absent", 3)])
def test_a_reader_that_has_left_does_not_change_the_exit_code(more, code):
    reading, writing = os.pipe()
    os.close(reading)
    done = run(f"{ON_REF} {more}", stdout=writing, stderr=writing)
    os.close(writing)
    assert done.returncode == code


def test_a_full_disk_is_exit_2_with_a_message():
    need(Path("/dev/full").exists(), "/dev/full")
    with Path("/dev/full").open("w") as full:
        done = run(ON_REF, stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2
    assert done.stderr == "Cannot write to standard output: No space left on device.\n"


def test_a_failure_is_told_once_in_one_log():
    arguments = f"{ON_REF} --runtime litert@venv:absent"
    done = run(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.stdout.count("There is no") == 1


REFUSED = """
operand { name: "x" type: FLOAT32 shape { dim: 4 } }
operand { name: "y" type: FLOAT32 shape { dim: 5 } }
operation { type: "Abs" version: 99 input: "x" output: "y" } input: "x" output: "y"
"""


@pytest.mark.parametrize("command", [["diff"], ["run", "-o", "out.npz"]])
def test_the_reference_names_the_operator_when_litert_refuses_the_model(tmp_path, command):
    (tmp_path / "a.recipe").write_text(REFUSED)
    command = [*command, "--runtime", "litert"]
    done = workbench(*command, "a.recipe", cwd=tmp_path, expect=2)
    assert done.stderr.startswith("a.recipe: operator 0 (ABS) produces the shape [4]")
    misfit = "Quant_FullyConnected_I8_000", "--shape", "3,7"
    done = workbench(*command, *misfit, cwd=tmp_path, expect=3)
    assert all(part in done.stderr for part in ("refused", "operator 0 (FULLY_CONNECTED)"))


@pytest.mark.parametrize(
    "name", ["a\n::error::x", 'a"\n::error::x', "a " * 43 + "::error::x ##[x]"]
)
def test_a_name_cannot_give_a_ci_service_orders(name, capsys):
    message = f'The operand "{name}" is odd.'
    for say in (console.warn, console.note, console.error, console.show):
        say(message)
    for padding in range(100):
        console.show(wrap("x" * padding + message))
    printed = "".join(capsys.readouterr())
    assert "error" in printed and not re.search(r"(?m)^\s*::|##\[", printed)


def test_a_line_break_in_a_name_is_spelled_out(capsys):
    console.warn('"a\nb" is odd.')
    console.error('"a\nb" is odd.\nRename it.')
    assert capsys.readouterr().err == 'warning: "a\\nb" is odd.\n"a\\nb" is odd.\nRename it.\n'


@pytest.mark.parametrize("module", ["typer", "numpy", "workbench.judging.comparison"])
def test_ctrl_c_during_start_up_is_quiet(module):
    script = f"""if True:
        import os, signal, sys
        from workbench.__main__ import main
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupt(event, arguments):
            if event == "import" and arguments[0].startswith({module!r}):
                os.kill(os.getpid(), signal.SIGINT)
        sys.addaudithook(interrupt)
        main()
    """
    command = [sys.executable, "-c", script, "diff", "Quant_Add_I8_000"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode in (130, -signal.SIGINT) and "Traceback" not in done.stderr


def test_help_lists_every_command_under_a_job():
    listed = re.findall(r"(?m)^  ([a-z]+)  ", workbench("--help").stdout)
    modules = (ROOT / "workbench/cli/commands").glob("[a-z]*.py")
    assert sorted(listed) == sorted(module.stem for module in modules)


def test_no_command_is_cut_or_wrapped_in_the_help_or_in_advice():
    assert "..." not in workbench("--help").stdout.partition("\n")[2]
    advice = "tflite-runtime is not set up. Run: workbench setup tflite-runtime"
    assert wrap(advice, " " * 51)[-1].strip() == "workbench setup tflite-runtime"
    long = f"workbench compare {'a' * 120}.tflite b.tflite"
    assert wrap(f"See `{long}` for more.\n{long}") == ["See", f"`{long}`", "for more.", long]
