"""A real Dask scheduler and workers on 127.0.0.1, each in a folder of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec

from tests.support.needs import ROOT, need
from tests.support.troubles import eventually

_ON_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
# Left to itself, Dask finds its own address by connecting a socket to a public one.
_GUARD = """
import sys

def guard(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        address = arguments[1]
        if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "::1"):
            with open({log!r}, "a") as log:
                print(event, address, file=log)
            raise RuntimeError("only loopback is allowed here")

sys.addaudithook(guard)
"""


@contextmanager
def loopback_only(folder):
    """Gives environment variables under which a Python may use no other address."""
    need(find_spec("distributed"), "the dask extra")
    guard, log = folder / "guard", folder / "guard/refused"
    guard.mkdir()
    (guard / "sitecustomize.py").write_text(_GUARD.format(log=str(log)))
    yield {"PYTHONPATH": f"{guard}:{ROOT}"}
    assert not log.exists(), log.read_text()


class Cluster:
    def __init__(self, folder, env):
        self.folder, self.env, self.processes = folder, env, []

    def start_scheduler(self):
        file = self.folder / "scheduler.json"
        self.scheduler, _ = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        eventually(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def start_workers(self, number):
        options = (self.address, "--nthreads", "1", "--no-nanny", "--local-directory", ".")
        started = [self._start("worker", *options) for _ in range(number)]
        eventually(lambda: all("Registered to" in log.read_text() for _, log in started))
        return [process for process, _ in started]

    def _start(self, role, *options):
        home = self.folder / f"{role}{len(self.processes)}"
        home.mkdir()
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", role, *_ON_LOOPBACK, *options],
                cwd=home,
                env=os.environ | self.env | {"DASK_TEMPORARY_DIRECTORY": str(home)},
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process, home / "log"


@contextmanager
def running_cluster(folder):
    """The scheduler runs; workers are the test's to start."""
    folder.mkdir()
    with loopback_only(folder) as env:
        cluster = Cluster(folder, env)
        try:
            cluster.start_scheduler()
            yield cluster
        finally:
            for process in cluster.processes:
                process.kill()
                process.wait()
