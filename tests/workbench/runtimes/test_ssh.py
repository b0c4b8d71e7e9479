"""`ssh:HOST` against a real sshd on loopback."""

import os
import shlex
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest

from tests.support.cli import workbench
from tests.support.runtimes import built_delegate, need_runtime
from tests.support.sshd import serving
from tests.support.troubles import (
    WatchedPython,
    aborting,
    assert_is_chain,
    chain,
    endless,
    saved,
    script,
    trace_of,
)
from tests.support.wheels import write_wheel
from workbench.commands.diff import diff
from workbench.inputs.scenario import Scenario
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.environments.boards import board_python
from workbench.runtimes.environments.pythons import environment_python
from workbench.runtimes.failures import Crash, Timeout
from workbench.support.errors import RuntimeFailure

pytestmark = pytest.mark.slow
RECIPE = "Quant_DepthwiseConv2D_I8_000"
BARE_PYTHON = os.path.realpath(sys.executable)


@pytest.fixture
def board(tmp_path, monkeypatch):
    with serving(tmp_path) as board:
        monkeypatch.setenv("PATH", board.path)
        yield board


@pytest.fixture
def python(board):
    return WatchedPython(board.cache / "litert")


def failure_of(name, model, **options):
    with open_runtime(name, **options) as runtime, pytest.raises(RuntimeFailure) as caught:
        trace_of(runtime, model)
    return caught.type, str(caught.value)


def test_many_models_go_over_one_connection_and_leave_nothing(board, python):
    (board.home / ".bashrc").write_text("echo Welcome to the board")
    before = sorted(board.home.rglob("*"))
    names = ("$(touch made)", "'; touch made; '", "-o made")
    with open_runtime("litert@ssh:board") as runtime:
        for model in (chain(), chain((300, 300)), chain(names=names)):
            assert_is_chain(trace_of(runtime, model, samples=5))
    python.assert_all_gone()
    assert board.log.read_text().count("Accepted publickey") == 1
    assert sorted(board.home.rglob("*")) == sorted([*before, python.folder / "pids"])


def test_the_emulated_pi_behind_ssh_gives_what_it_gives_here(board):
    here = need_runtime("litert-builtin@qemu:pi4")
    WatchedPython(board.cache / "litert", command=board_python("pi4"))
    report = diff(RECIPE, "litert-builtin@ssh:board", Scenario(samples=2), against=here)
    (run,) = report.runs
    assert (run.machine, run.produced[0].verdict) == ("aarch64", "exact")
    assert run.produced[0].introduced.mismatches == 0


@pytest.mark.parametrize("package", ["litert", "tflite-runtime"])
def test_a_delegate_is_loaded_on_the_host_by_the_interpreter_that_is_there(board, package):
    python = sys.executable if package == "litert" else environment_python(need_runtime(package))
    WatchedPython(board.cache / package, command=[str(python)])
    built_delegate(board.home)
    with open_runtime("delegate:~/libadder.so,offset=1@ssh:board") as runtime:
        trace = trace_of(runtime, chain())
    assert (trace.values[1] == trace.values[0] * 2 + 1).all()


def test_a_board_with_only_python3_numpy_1_and_tflite_runtime(board):
    python = environment_python(need_runtime("tflite-runtime"))
    script(board.home / "bin/python3", f'exec {shlex.quote(str(python))} "$@"')
    assert diff(RECIPE, "tflite-runtime@ssh:board", Scenario(samples=2)).passed


@pytest.mark.parametrize(
    ("host", "message"),
    [("unplugged", "Connection refused"), ("stranger", "Host key verification failed")],
)
def test_an_unreachable_host_and_an_unknown_host_key(board, tmp_path, host, message):
    done = workbench("diff", saved(chain(), tmp_path), f"--runtime=litert@ssh:{host}", expect=3)
    assert message in done.stderr
    assert f"`ssh {host}`" in done.stderr
    assert message in workbench("setup", f"ssh:{host}", expect=3).stderr


@pytest.mark.parametrize(
    ("python3", "advice"),
    [
        (f'exec {BARE_PYTHON} -S "$@"', "workbench setup ssh:board"),
        ("exit 127", "Install Python 3"),
    ],
)
def test_a_missing_interpreter(board, python3, advice):
    script(board.home / "bin/python3", python3)
    kind, message = failure_of("litert@ssh:board", chain())
    assert (kind, advice in message) == (RuntimeFailure, True), message


def test_a_crash_is_not_taken_for_a_lost_connection(python):
    kind, message = failure_of("litert-builtin@ssh:board", aborting())
    assert (kind, "SIGABRT" in message) == (Crash, True), message


def test_a_hang_leaves_no_process_on_the_board(python):
    assert failure_of("litert@ssh:board", endless(), timeout=5)[0] is Timeout
    python.assert_all_gone()


def test_a_dropped_connection_leaves_no_process_on_the_board(board, python):
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(failure_of, "litert@ssh:board", endless())
        python.wait_until_busy()
        os.kill(board.clients[-1], signal.SIGKILL)
    assert outcome.result() == (RuntimeFailure, "litert@ssh:board: the connection was lost.")
    python.assert_all_gone()


def test_setup_installs_whole_or_not_at_all_and_only_once(board):
    script(board.home / "bin/python3", f'exec {BARE_PYTHON} "$@"')
    assert "No matching distribution" in workbench("setup", "ssh:board", expect=3).stderr
    assert not list(board.cache.iterdir())
    ours = version("ai-edge-litert")
    write_wheel(board.home / "wheels", "ai-edge-litert", "ai_edge_litert.interpreter", version=ours)
    first, second = workbench("setup", "ssh:board"), workbench("setup", "ssh:board")
    assert "Installing ai-edge-litert" in first.stderr
    assert (second.stderr, second.stdout) == ("", first.stdout)
    assert "--runtime litert@ssh:board" in first.stdout
    assert [folder.name for folder in board.cache.iterdir()] == ["litert"]
