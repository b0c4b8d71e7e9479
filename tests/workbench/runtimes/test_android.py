"""`adb:SERIAL` against a stand-in adb that hands commands to a real shell and the real LiteRT."""

import hashlib
import os
import shutil
import signal
import subprocess
from contextlib import closing
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from tests.support.needs import ROOT, need
from tests.support.troubles import (
    WatchedPython,
    aborting,
    assert_is_chain,
    chain,
    endless,
    eventually,
    refused,
    saved,
    script,
    stopped,
    svdf,
    trace_of,
)
from workbench.commands.diff import diff
from workbench.inputs.scenario import Scenario
from workbench.judging.gate import Gate
from workbench.runtimes.android.adb import Device
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.failures import Crash, Refusal, Timeout
from workbench.support.errors import RuntimeFailure

RECIPE = "Quant_DepthwiseConv2D_I8_000"

# Like the real one, `shell` joins its arguments and leaves them to the device's shell.
ADB = """
[ "$1 ${2%%" (2)."*}" = "-s phone" ] || { echo "adb: device '$2' not found" >&2; exit 1; }
verb=$3; shift 3
case "$STAND_IN_FAULT $verb $*" in
  "full push "*/untouched) echo "adb: error: failed to copy: No space left on device"; exit 1;;
  "unplugged shell "*--graph*) echo "INFO: STARTING!"; exit 1;;
esac
case $verb in
  shell) TMPDIR=$STAND_IN_STORAGE; PATH=$STAND_IN_PATH; export TMPDIR; exec sh -c "$*";;
  *) exec cp -- "$1" "$2";;
esac
"""


@cache
def toys():
    is_there = shutil.which("toybox") and shutil.which("mksh")
    return subprocess.check_output(["toybox"], text=True).split() if is_there else []


def system_bin(folder):
    """The device's PATH: Android's own shell and tools alone, where this machine has them."""
    folder.mkdir()
    if not toys():
        return f"{folder}:{os.environ['PATH']}"
    for name, program in {**dict.fromkeys(toys(), "toybox"), "sh": "mksh"}.items():
        (folder / name).symlink_to(shutil.which(program))
    return str(folder)


@pytest.fixture
def phone(tmp_path, monkeypatch):
    storage, python = tmp_path / "data local", WatchedPython(tmp_path / "python")
    storage.mkdir()
    script(tmp_path / "bin/adb", ADB)
    monkeypatch.setenv("STAND_IN_PATH", system_bin(tmp_path / "system"))
    script(
        tmp_path / "system/getprop", "case $1 in *.sdk) echo 34;; *.model) echo Stand-in 8;; esac"
    )
    tool = f'exec {python.folder}/bin/python {ROOT}/tests/support/benchmark_model.py "$@"'
    binary = script(tmp_path / "my tools; x/benchmark_model", tool)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("STAND_IN_STORAGE", str(storage))
    monkeypatch.setenv("WORKBENCH_BENCHMARK_MODEL", str(binary))
    yield SimpleNamespace(binary=binary, python=python)
    eventually(lambda: not list(storage.iterdir()))
    if python.pids:
        python.assert_all_gone()


def with_cumsum(after_add):
    """XNNPACK, and so the stand-in's accelerators, take ADD but not CUMSUM."""
    graph = GraphBuilder()
    x = graph.input("x", "float32", [4])
    if after_add:
        graph.op("ADD", [x, x], [x := graph.tensor("doubled", "float32", [4])])
    graph.op("CUMSUM", [x, graph.constant("axis", 0)], [y := graph.tensor("y", "float32", [4])])
    return graph.model([y])


@pytest.mark.parametrize(
    ("engine", "local", "delegated"),
    [
        ("litert-builtin", "litert-builtin", False),
        ("nnapi:some-npu", "litert", True),
        *(pytest.param(e, "litert", True, marks=pytest.mark.slow) for e in ("litert", "gpu")),
    ],
)
def test_each_path_gives_what_local_litert_gives_and_is_described(phone, engine, local, delegated):
    (run,) = diff(RECIPE, f"{engine}@adb:phone", Scenario(samples=2), against=local).runs
    (row,) = run.produced
    assert (row.introduced.mismatches, row.delegated) == (0, delegated)
    digest = hashlib.sha256(phone.binary.read_bytes()).hexdigest()
    assert run.details == {
        "device": "Stand-in 8",
        "api_level": "34",
        "benchmark_model_sha256": digest,
    }


def test_the_device_scripts_meet_androids_own_shell_and_tools(phone):
    need(toys(), "mksh and toybox")
    with closing(Device("phone", "phone", 60)) as device:
        assert "MIRBSD" in device.run(["sh", "-c", "echo $KSH_VERSION"])[1]
        assert "toybox" in device.run(["mktemp", "--version"])[1]


def test_every_operand_matches_numpy_whatever_it_is_called(phone):
    with open_runtime("gpu@adb:phone (2)._adb-tls-connect._tcp") as runtime:
        assert_is_chain(trace_of(runtime, chain(names=("a,b:c $(exit)", "'", "--help")), samples=1))


@pytest.mark.slow
def test_a_variable_is_invoked_once_from_its_reset(phone):
    with open_runtime("litert-builtin@adb:phone") as runtime:
        trace = trace_of(runtime, svdf())
        with pytest.raises(Refusal, match="cannot carry state"):
            trace_of(runtime, svdf(), sequence=True)
    assert not trace.values[1].any()
    np.testing.assert_array_equal(trace.updated[1], trace.values[0] * [0, 0, 1])


def test_partial_delegation_is_reported(phone, tmp_path):
    report = diff(saved(with_cumsum(True), tmp_path), "nnapi@adb:phone", Scenario(samples=1))
    assert [row.delegated for row in report.runs[0].produced] == [True, False]
    assert any("ran 1 of 2 operators; the CPU ran the rest (CUMSUM)" in w for w in report.warnings)


@pytest.mark.parametrize(
    ("name", "fault", "model", "kind", "message"),
    [
        ("nnapi@adb:phone", "absent", chain(), Refusal, "fell back to the CPU"),
        ("gpu@adb:phone", "", with_cumsum(False), Refusal, "GPU took no operator"),
        ("gpu@adb:phone", "old", chain(), RuntimeFailure, "lacks --use_gpu"),
        ("litert@adb:phone", "other", chain(), RuntimeFailure, "litert/tools.* is another tool"),
        ("litert@adb:phone", "", refused(), Refusal, "unresolved custom op"),
        ("litert-builtin@adb:phone", "", aborting(), Crash, "SIGABRT"),
        ("litert@adb:phone", "truncated", chain(), RuntimeFailure, "23 bytes of outputs in place"),
        ("litert@adb:phone", "full", chain(), RuntimeFailure, "No space left on device"),
        ("litert@adb:phone", "unplugged", chain(), RuntimeFailure, "connection was lost"),
        ("litert@adb:other", "", chain(), RuntimeFailure, "device 'other' not found"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults(phone, monkeypatch, name, fault, model, kind, message):
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    with open_runtime(name) as runtime, pytest.raises(RuntimeFailure, match=message) as caught:
        trace_of(runtime, model, samples=1)
    assert caught.type is kind
    assert "flags call it" not in str(caught.value)


@pytest.mark.slow
def test_a_hang_is_stopped_on_the_device_and_the_runtime_recovers(phone):
    with open_runtime("litert@adb:phone", timeout=5) as runtime:
        with pytest.raises(Timeout):
            trace_of(runtime, endless())
        phone.python.assert_all_gone()
        assert_is_chain(trace_of(runtime, chain(), samples=1))


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_clears_the_device(phone, tmp_path, stop):
    arguments = ["diff", saved(endless(), tmp_path), "--runtime=litert@adb:phone"]
    assert "Traceback" not in stopped(arguments, phone.python, stop, TMPDIR=str(tmp_path)).stderr


def test_what_is_missing_here_is_named(phone, monkeypatch, tmp_path):
    def message():
        return diff(saved(chain(), tmp_path), "nnapi@adb:phone").runs[0].message

    phone.binary.write_text("#!/system/bin/linker64\n")
    assert "must be built for Android" in message()
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    assert "cannot run adb" in message()
    monkeypatch.delenv("WORKBENCH_BENCHMARK_MODEL")
    assert "Set WORKBENCH_BENCHMARK_MODEL" in message()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["litert", "litert-builtin", "nnapi", "gpu"])
def test_on_a_real_device(engine):
    serial = os.environ.get("WORKBENCH_TEST_SERIAL")
    need(serial, "a phone: set WORKBENCH_TEST_SERIAL and WORKBENCH_BENCHMARK_MODEL", "phone")
    gate = Gate(tolerances=[] if engine.startswith("litert") else ["android"])
    report = diff(RECIPE, f"{engine}@adb:{serial}", Scenario(samples=2), gate)
    assert report.passed, report.runs[0].message
