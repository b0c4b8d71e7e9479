"""Every way in which a worker fails gives a message, and leaves no process behind."""

import json
import signal
import sys

import pytest

from tests.support.cli import workbench
from tests.support.runtimes import need_runtime
from tests.support.troubles import (
    WatchedPython,
    aborting,
    assert_is_chain,
    chain,
    endless,
    job_for,
    refused,
    saved,
    script,
    stopped,
    trace_of,
)
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.environments.pythons import environment_python
from workbench.runtimes.failures import Crash, Refusal, Timeout
from workbench.support.errors import RuntimeFailure

# Passes on the worker's first 400 bytes, which end inside its first answer, and then the tail.
SPOILER = """
import os, subprocess, sys, time
worker = subprocess.Popen([sys.executable, *sys.argv[2:]], stdout=subprocess.PIPE)
left = 400
while left:
    left -= os.write(1, os.read(worker.stdout.fileno(), left))
worker.kill()
if sys.argv[1] == "noise":
    os.write(1, b"x" * 100_000)
    time.sleep(600)
"""


def opened(python, **options):
    return open_runtime(f"litert-builtin@venv:{python.folder}", **options)


def test_one_worker_serves_many_models_and_outlives_a_refusal_but_not_a_crash(tmp_path):
    python = WatchedPython(tmp_path)
    with opened(python) as runtime:
        assert_is_chain(trace_of(runtime, chain()))
        with pytest.raises(Refusal, match="unresolved custom op: NoSuchOperator"):
            trace_of(runtime, refused())
        assert_is_chain(trace_of(runtime, chain()))
        assert len(python.pids) == 1
        with pytest.raises(Crash, match="killed by SIGABRT"):
            trace_of(runtime, aborting())
        assert_is_chain(trace_of(runtime, chain()))
        assert len(python.pids) == 2
    python.assert_all_gone()


def test_a_model_that_was_opened_but_never_run_cannot_fail_the_next(tmp_path):
    with opened(WatchedPython(tmp_path)) as runtime:
        runtime.open(job_for(aborting())).close()
        assert_is_chain(trace_of(runtime, chain()))


def test_a_hang_is_stopped_and_the_runtime_recovers(tmp_path):
    python = WatchedPython(tmp_path)
    with opened(python, timeout=1) as runtime:
        with pytest.raises(Timeout, match="did not answer within 1 s"):
            trace_of(runtime, endless())
        python.assert_all_gone()
        assert_is_chain(trace_of(runtime, chain()))


def test_prints_before_and_during_a_run_stay_out_of_the_stream(tmp_path):
    shout = "frame.f_code.co_name == 'invoke' and os.write(1, b'!' * 99999)"
    noise = f"import os, sys; sys.setprofile(lambda frame, *_: {shout})"
    (tmp_path / "sitecustomize.py").write_text(noise)
    before = f"printf 'Welcome\\nto the board'; export PYTHONPATH={tmp_path}"
    with opened(WatchedPython(tmp_path, before)) as runtime:
        assert_is_chain(trace_of(runtime, chain()))


def test_a_numpy_py_in_the_working_directory_is_not_run(tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit(9)")
    monkeypatch.chdir(tmp_path)
    with open_runtime("litert") as runtime:
        assert_is_chain(trace_of(runtime, chain()))


@pytest.mark.parametrize(
    ("tail", "message"), [("nothing", "before its answer was complete"), ("noise", "garbled")]
)
def test_truncated_or_garbled_output(tmp_path, tail, message):
    python = WatchedPython(tmp_path, command=(sys.executable, "-c", SPOILER, tail))
    with opened(python) as runtime, pytest.raises(RuntimeFailure, match=message):
        trace_of(runtime, chain((20, 20)))
    python.assert_all_gone()


def test_a_missing_interpreter_is_neither_a_refusal_nor_a_crash(tmp_path):
    WatchedPython(tmp_path)
    with open_runtime(f"micro@venv:{tmp_path}") as runtime, pytest.raises(RuntimeFailure) as caught:
        trace_of(runtime, chain())
    assert caught.type is RuntimeFailure
    assert "No module named 'tflite_micro'" in str(caught.value)
    assert "needs tflite-micro" in str(caught.value)
    assert "Traceback" not in str(caught.value)


def test_control_characters_in_a_runtimes_message_are_spelt_out(tmp_path):
    script(tmp_path / "bin/python", r"printf '\033[2Jbroken' >&2; exit 1")
    with (
        open_runtime(f"litert@venv:{tmp_path}") as runtime,
        pytest.raises(RuntimeFailure) as caught,
    ):
        trace_of(runtime, chain())
    assert r"\x1b[2Jbroken" in str(caught.value)


def test_failed_runtimes_exit_3_and_the_finished_one_is_still_reported(tmp_path):
    names = ["micro", "litert@qemu:pi5", f"litert@venv:{tmp_path}", "litert"]
    options = [f"--runtime={name}" for name in names]
    report, cache = tmp_path / "report.json", {"WORKBENCH_CACHE": str(tmp_path)}
    done = workbench(
        "diff", saved(chain(), tmp_path), *options, "--json", report, env=cache, expect=3
    )
    assert [run["status"] for run in json.loads(report.read_text())["runs"]] == [
        *["failed"] * 3,
        "ok",
    ]
    for remedy in ("workbench setup micro", "workbench setup qemu:pi5", "holds bin/python"):
        assert remedy in done.stderr


@pytest.mark.parametrize(
    ("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_signal_in_mid_inference_leaves_no_process(tmp_path, stop, status):
    python, results = WatchedPython(tmp_path), tmp_path / "results"
    arguments = ["run", saved(endless(), tmp_path), "-o", results / "out.npz"]
    done = stopped([*arguments, f"--runtime=litert@venv:{tmp_path}"], python, stop)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
    python.assert_all_gone()
    assert not (results / "out.npz").exists()
    assert stop == signal.SIGKILL or not list(results.glob("*"))


def test_a_full_disk_under_the_output_is_a_message(tmp_path):
    done = workbench("run", saved(chain(), tmp_path), "-o", "/dev/full", expect=2)
    assert "No space left on device" in done.stderr


@pytest.mark.slow
def test_an_orphan_that_hangs_holding_pythons_lock_ends_at_the_time_limit(tmp_path):
    python = WatchedPython(tmp_path, command=[str(environment_python(need_runtime("micro")))])
    arguments = ["diff", saved(endless(), tmp_path), f"--runtime=micro@venv:{tmp_path}"]
    stopped([*arguments, "--timeout=10"], python, signal.SIGKILL)
    python.assert_all_gone()
