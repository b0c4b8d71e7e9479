"""The oracle is the same command without `--scheduler`."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from flatbuf.tflite.writer import write_model
from tests.support.cli import workbench
from tests.support.cluster import loopback_only, running_cluster
from tests.support.needs import ROOT
from tests.support.suites import make_project, statuses, suite, write
from tests.support.troubles import WatchedPython, endless, eventually, is_running, script, stopped
from workbench.parallel.pools import open_pool
from workbench.support.errors import InputError


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "project")


@pytest.fixture
def cluster(tmp_path):
    with running_cluster(tmp_path / "cluster") as cluster:
        yield cluster


class HeldPython(WatchedPython):
    """A runtime whose jobs are under way, and stay so, until `release`."""

    def __init__(self, folder):
        super().__init__(folder, f"until [ -e {folder}/go ]; do sleep 0.05; done")
        self.runtime = f"litert@venv:{folder}"

    def release(self):
        (self.folder / "go").touch()


def interfered(command, python, jobs, interfere):
    """Run `command`, and `interfere` once that many jobs are under way."""
    with ThreadPoolExecutor() as threads:
        running = threads.submit(command)
        try:
            eventually(lambda: len(python.pids) >= jobs or running.done())
            interfere()
        finally:
            python.release()
        return running.result()


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.slow
def test_a_suite_that_loses_a_worker_equals_the_local_run(cluster, project, tmp_path):
    doomed, _ = cluster.start_workers(2)
    python = HeldPython(tmp_path / "venv")
    workbench("compile", "good/dense", "-o", "good/model.tflite", cwd=project)
    workbench("run", "good/abs.recipe", "--all", "-o", "dump.npz", cwd=project)
    write(project / "dumped.recipe", (project / "good/abs.recipe").read_text())
    write(
        project / "workbench.toml",
        f"""
        targets = ["good", "bad", "broken", "dumped.recipe", "Quant_Add_*", "Net_Speech*"]
        runtimes = ["{python.runtime}", "litert-ref"]
        overrides = [
            {{ targets = ["good"], inputs = ["x.npy"] }},
            {{ targets = ["dumped.recipe"], runtimes = ["dump:dump.npz"] }},
        ]
        """,
    )

    def on_dask(*more):
        return suite(project, "--scheduler", cluster.address, *more, env=cluster.env, expect=2)

    remote = interfered(on_dask, python, 2, doomed.kill)

    python.assert_all_gone()
    resumed = on_dask("--resume")
    local = suite(project, expect=2)
    assert remote.report == local.report
    assert remote.stdout == local.stdout
    assert set(statuses(remote.report).values()) == {"ok"}
    failed = [report["model"]["name"] for report in local.report["reports"] if not report["passed"]]
    assert failed == ["wraps"]
    assert resumed.report["reports"] == local.report["reports"]
    assert len(resumed.report["reused"]) == len(local.report["reports"]) - 2  # wraps and dumped


@pytest.mark.slow
def test_a_campaign_that_loses_a_worker_equals_the_local_one(cluster, tmp_path):
    doomed, _ = cluster.start_workers(2)
    python = HeldPython(tmp_path / "venv")

    def fuzz(name, *more):
        (tmp_path / name).mkdir()
        options = ("--only", "extreme_scales", "--cases", 45, "--json", "build/fuzz.json")
        command = ("fuzz", "--runtime", python.runtime, *options, *more)
        done = workbench(*command, cwd=tmp_path / name, env=cluster.env, expect=1)
        return done.stdout, files_in(tmp_path / name / "build")

    remote = interfered(lambda: fuzz("far", "--scheduler", cluster.address), python, 2, doomed.kill)

    assert remote == fuzz("near", "--jobs", 2)
    assert any(path.name == "test.recipe" for path in remote[1])
    python.assert_all_gone()


@pytest.mark.slow
def test_a_job_that_ends_its_process_spares_the_worker(cluster, project, tmp_path):
    (worker,) = cluster.start_workers(1)
    once = f"mkdir {tmp_path}/once 2>/dev/null && kill -KILL $PPID"
    runtime = f"litert@venv:{WatchedPython(tmp_path / 'venv', once).folder}"
    options = ("--runtime", runtime, "--scheduler", cluster.address)

    done = suite(project, "good", *options, env=cluster.env, expect=3)

    assert sorted(statuses(done.report).values()) == ["failed", "ok"]
    assert is_running(worker.pid)


@pytest.mark.slow
def test_a_device_takes_one_job_at_a_time_though_two_workers_are_free(cluster, project, tmp_path):
    log = tmp_path / "log"
    ssh = f"echo in >>{log}; sleep 0.5; echo out >>{log}; exit 255"
    cluster.env["PATH"] = f"{script(tmp_path / 'bin/ssh', ssh).parent}:/usr/bin:/bin"
    cluster.start_workers(2)
    options = ("--runtime", "litert@ssh:board", "--scheduler", cluster.address)

    suite(project, "good", "bad", *options, env=cluster.env, expect=3)

    assert log.read_text().split() == ["in", "out"] * 3


@pytest.mark.slow
def test_a_scheduler_without_workers_or_lost_mid_run_is_exit_3(cluster, project, tmp_path):
    python = HeldPython(tmp_path / "venv")
    options = ("good", "--runtime", python.runtime, "--scheduler", cluster.address)

    def on_dask(seconds):
        return suite(project, *options, "--timeout", seconds, env=cluster.env, expect=3)

    assert "had no worker for 2 s" in on_dask(2).stderr
    cluster.start_workers(1)
    lost = interfered(lambda: on_dask(3), python, 1, cluster.scheduler.kill)
    assert f"scheduler at {cluster.address} was lost" in lost.stderr
    assert set(statuses(lost.report).values()) == {"failed"}


@pytest.mark.slow
def test_ctrl_c_ends_the_jobs_on_the_workers_too(cluster, tmp_path):
    (worker,) = cluster.start_workers(1)
    python, model = WatchedPython(tmp_path / "venv"), tmp_path / "endless.tflite"
    model.write_bytes(write_model(endless()))
    options = [f"--runtime=litert@venv:{python.folder}", f"--scheduler={cluster.address}"]

    done = stopped(["suite", str(model), *options], python, signal.SIGINT, **cluster.env)

    assert (done.returncode, done.stderr.strip()) == (130, "Interrupted.")
    python.assert_all_gone()
    assert is_running(worker.pid)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["suite", "fuzz"])
def test_an_unreachable_scheduler_is_exit_3(command, tmp_path):
    with loopback_only(tmp_path) as env, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        options = ("--scheduler", address, "--timeout", 0.2)
        done = workbench(command, *options, cwd=tmp_path, env=env, expect=3)
    assert f"Cannot reach the Dask scheduler at {address}" in done.stderr


def test_without_dask_the_message_says_what_to_install(tmp_path):
    write(tmp_path / "hidden/distributed.py", "raise ModuleNotFoundError('distributed')")
    env = {"PYTHONPATH": f"{tmp_path / 'hidden'}:{ROOT}"}

    done = workbench("suite", "--scheduler", "127.0.0.1:1", cwd=tmp_path, env=env, expect=3)

    assert 'pip install "dask[distributed]"' in done.stderr


@pytest.mark.parametrize("address", ["", "somewhere", "127.0.0.1:99999"])
def test_what_is_no_address_is_refused_before_dask_sees_it(address):
    with pytest.raises(InputError, match="give an address such as"):
        open_pool(None, address, 1, expected=1)


@pytest.mark.slow
def test_a_plugins_file_reaches_the_workers(cluster, tmp_path):
    cluster.start_workers(1)
    example = ROOT / "examples/plugin"
    options = "--runtime=toy-npu", f"--plugin={example / 'toy_npu.py'}"
    done = suite(tmp_path, example, *options, "--scheduler", cluster.address, env=cluster.env)
    assert "toy_quarter" in str(done.report)
