"""Models that make LiteRT misbehave for real, and Pythons whose processes a test can follow."""

import os
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from flatbuf.builder import GraphBuilder
from flatbuf.model import Model, Op, Quant
from flatbuf.tflite.writer import write_model
from tests.support.needs import ROOT
from workbench.inputs.job import Job
from workbench.inputs.samples.generated import GeneratedSamples


def job_for(model, **options):
    return Job(model, write_model(model), **options)


def trace_of(runtime, model, samples=2, **options):
    job = job_for(model, **options)
    with runtime.open(job) as session:
        return session.run(GeneratedSamples(job.graph, samples, 0).read(0, samples), samples)


def saved(model, folder):
    path = folder / "model.tflite"
    path.write_bytes(write_model(model))
    return path


def chain(shape=(2, 3), names=("x", "doubled", "y")):
    """Tensors 0, 1 and 2 are x, x + x and (x + x) · x."""
    graph = GraphBuilder()
    x = graph.input(names[0], "float32", shape)
    doubled, y = (graph.tensor(name, "float32", shape) for name in names[1:])
    graph.op("ADD", [x, x], [doubled])
    graph.op("MUL", [doubled, x], [y])
    return graph.model([y])


def assert_is_chain(trace):
    x = trace.values[0]
    assert not trace.missing
    np.testing.assert_array_equal(trace.values[1], x + x, strict=True)
    np.testing.assert_array_equal(trace.values[2], (x + x) * x, strict=True)


def svdf():
    """Tensor 1 remembers the last three inputs."""
    graph = GraphBuilder()
    x, state = graph.input("x", "float32", [1, 1]), graph.variable("state", "float32", [1, 3])
    weights = [graph.constant("w", values) for values in ([[1.0]], [[1.0, 1.0, 1.0]], [0.0])]
    y = graph.tensor("y", "float32", [1, 1])
    graph.op("SVDF", [x, *weights, state], [y], rank=1)
    return graph.model([y])


def refused():
    graph = GraphBuilder()
    x, y = graph.input("x", "float32", [2]), graph.tensor("y", "float32", [2])
    graph.ops.append(Op("CUSTOM", (x,), (y,), custom_code="NoSuchOperator"))
    return graph.model([y])


def aborting():
    """LiteRT's own ADD asserts that its output multiplier is below one."""
    graph = GraphBuilder()
    x = graph.input("x", "int8", [4], Quant.of(1.0))
    y = graph.tensor("y", "int8", [4], Quant.of(1e-9))
    graph.op("ADD", [x, x], [y])
    return graph.model([y])


def endless():
    """WHILE x == x: x = |x|."""
    main, condition, body = GraphBuilder(), GraphBuilder(), GraphBuilder()
    for graph, dtype in ((main, "float32"), (condition, "bool"), (body, "float32")):
        graph.input("x", "float32", [1])
        graph.tensor("y", dtype, [1])
    main.op("WHILE", [0], [1], cond_subgraph_index=1, body_subgraph_index=2)
    condition.op("EQUAL", [0, 0], [1])
    body.op("ABS", [0], [1])
    graphs = (graph.model([1]).graphs[0] for graph in (main, condition, body))
    return Model(tuple(replace(graph, name=f"graph{n}") for n, graph in enumerate(graphs)))


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


class WatchedPython:
    """A `folder/bin/python` that notes its process id, runs `before`, then becomes `command`."""

    def __init__(self, folder, before="", command=(sys.executable,)):
        self.folder, self._log = folder, folder / "pids"
        note = f"echo $$ >>{shlex.quote(str(self._log))}"
        script(folder / "bin/python", f'{note}\n{before}\nexec {shlex.join(command)} "$@"')

    @property
    def pids(self):
        return list(map(int, self._log.read_text().split())) if self._log.exists() else []

    def wait_until_busy(self):
        """Until the worker has used more processor time than starting takes."""
        eventually(lambda: self.pids and sum(map(int, _status(self.pids[-1])[11:13])) > 70)

    def assert_all_gone(self):
        assert self.pids
        eventually(lambda: not any(map(is_running, self.pids)))


def stopped(arguments, python, stop, **environment):
    """Run the program, and send it the signal once the watched Python is at work."""
    with subprocess.Popen(
        [sys.executable, "-m", "workbench", *arguments],
        cwd=ROOT,
        env=os.environ | environment,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            python.wait_until_busy()
        finally:
            # A terminal sends Ctrl-C to the whole group; the others reach our process alone.
            (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        said = process.communicate()[1]
    return subprocess.CompletedProcess(arguments, process.returncode, stderr=said)


def is_running(pid):
    return _status(pid)[:1] not in ([], ["Z"])


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


def _status(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []
