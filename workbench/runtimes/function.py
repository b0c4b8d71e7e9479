"""An engine that is one function, ours or a plugin's, run in a worker by `hosted.py`."""

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Graph
from flatbuf.tflite.writer import write_model
from workbench.inputs.job import Job
from workbench.runtimes.backend import Backend
from workbench.runtimes.base import RuntimeInfo
from workbench.runtimes.black_box import BlackBox, RunBatch, graph_first, wrong_answer
from workbench.runtimes.client import Client
from workbench.runtimes.engines import Package
from workbench.runtimes.environments.pythons import Environment, set_up_environment
from workbench.runtimes.failures import Refusal
from workbench.runtimes.interpreted import how_to_forget
from workbench.runtimes.places import Place
from workbench.support.errors import InputError, RuntimeFailure
from workbench.support.plugin_loading import FILE_MODULE, loaded

Invoke = Callable[[Sequence[Array]], Sequence[Array]]
"""From one sample's inputs to its outputs, both in the model's order."""
Load = Callable[[bytes], Invoke]
"""Takes the bytes of a .tflite file."""

_HOST = Package("hosted", "tflite-workbench", "workbench.runtimes.hosted")
_CHECK_SECONDS = 120


@dataclass(frozen=True)
class Function:
    name: str
    load: Load
    requires: tuple[str, ...] = ()
    distribution: str | None = None
    """The package whose version is the runtime's, where `requires` names none."""
    reads_side_files: bool = False
    """Whether `load` finds a model's side files in the working directory, or gets them inlined."""

    @property
    def environment(self) -> Environment | None:
        if not self.requires:
            return None
        # A --plugin file, unlike an installed one, must be named in every command.
        file = getattr(sys.modules[_module(self.load)], "__file__", "")
        options = (f"--plugin={file}",) * _module(self.load).startswith(FILE_MODULE)
        use = shlex.join(["--runtime", self.name, *options])
        return Environment(self.name, self.requires, None, use, options=options)

    def backend(self, runtime: "type[FunctionRuntime] | None" = None) -> Backend:
        make, environment = partial(runtime or FunctionRuntime, self), self.environment
        set_ups = (
            {environment.name: partial(set_up_environment, environment)} if environment else {}
        )
        checks = {self.name: lambda: make(_CHECK_SECONDS).check()}
        return Backend((self.name,), lambda name, timeout: make(timeout), checks, set_ups=set_ups)


class FunctionRuntime(BlackBox):
    """Keeps one worker for all its sessions, and starts another when that one is lost."""

    runs_any_model = True

    def __init__(self, function: Function, timeout: float) -> None:
        self.name, self.function, self._timeout = function.name, function, timeout
        self._client: Client | None = None
        if _module(function.load) == "__main__":
            raise InputError(
                f'Runtime "{self.name}" is registered by the script that is running, which its '
                "own process cannot import. Register it in a module, or in a --plugin file."
            )

    def staged(self, job: Job) -> Job:
        return graph_first(job) if self.function.reads_side_files else super().staged(job)

    def load(self, job: Job, info: RuntimeInfo, is_tapped: bool) -> RunBatch:
        if self._client is None or self._client.closed:
            place = _Beside(self.variables(), self.function.environment)
            self._client = Client(self.name, _HOST, place, self._timeout)
        client, slot = self._client, "tapped" if is_tapped else "untouched"
        plan = {
            "runtime": self.name,
            "module": _module(self.function.load),
            "plugins": {path: source.hex() for path, source in loaded.files.items()},
            "rebuild": not job.sequence and how_to_forget(job.model) is not None,
            "folder": str(job.model.side_folder or "."),
        }
        request = {"do": "load", "model": slot, "keep": ["untouched"] * is_tapped, "plan": plan}
        client.tell(request, {}, [job.content])

        def run(inputs: Sequence[Array], samples: int) -> Sequence[Array]:
            batch = {str(at): [x[k, ...] for k in range(samples)] for at, x in enumerate(inputs)}
            try:
                answer, arrays = client.ask({"do": "run", "model": slot, "samples": samples}, batch)
            finally:
                self.read_log(client.log, info)
            if "absent" in answer:
                raise RuntimeFailure(f"{self.name} cannot run: {answer['absent']}")
            info.version, info.machine = answer["version"], client.greeting()["machine"]
            outputs = list(arrays.values())
            if problem := answer.get("wrong") or _mismatch(outputs, job.graph):
                raise wrong_answer(self.name, problem, is_tapped)
            return _shaped(outputs, job.graph)

        return run

    def variables(self) -> dict[str, str]:
        """The worker's environment: our modules, behind the engine's own packages."""
        path, programs = [os.path.abspath(entry) for entry in sys.path], []  # noqa: PTH100
        if environment := self.function.environment:
            path.insert(0, str(environment.packages()))
            programs = [str(environment.python().parent)]
        programs.append(os.environ.get("PATH", os.defpath))
        return os.environ | {"PYTHONPATH": os.pathsep.join(path), "PATH": os.pathsep.join(programs)}

    def read_log(self, log: str, info: RuntimeInfo) -> None:
        """Learn from what the engine printed over one answer."""

    def check(self) -> str:
        """A remark for `workbench runtimes`, from adding two numbers."""
        from flatbuf.builder import GraphBuilder

        graph = GraphBuilder()
        x, y = graph.input("x", "float32", [1, 4]), graph.tensor("y", "float32", [1, 4])
        graph.op("ADD", [x, x], [y])
        model = graph.model([y])
        with self, self.open(Job(model, write_model(model))) as session, suppress(Refusal):
            session.run({x: np.ones((1, 1, 4), np.float32)}, 1)
        info = session.info
        where = ", ".join(info.details.values()) or info.machine
        return f"{info.version} on {where}" if info.version else "it refuses a float ADD"

    def close(self) -> None:
        if self._client:
            self._client.close()


class _Beside(Place):
    """Our own Python, with other variables."""

    def __init__(self, variables: dict[str, str], environment: Environment | None) -> None:
        self._variables, self._environment = variables, environment

    def command(self, package: Package, arguments: Sequence[str]) -> list[str]:
        return [sys.executable, *arguments]

    def environment(self, package: Package) -> dict[str, str]:
        return self._variables

    def remedy(self, package: Package, status: int | None) -> str:
        own = self._environment
        return f"Repair it with: {own.set_up_command}" if own else ""


def version_of(function: Function) -> str:
    """That of its package; without one, a digest of its source, so that a change shows."""
    from importlib.metadata import version

    named = (re.match(r"[A-Za-z0-9][\w.-]*(?=$|[\s=<>~!\[@])", each) for each in function.requires)
    if package := function.distribution or next((each[0] for each in named if each), None):
        return version(package)
    file = str(sys.modules[_module(function.load)].__file__)
    source = loaded.files.get(file) or Path(file).read_bytes()
    return f"source {hashlib.sha256(source).hexdigest()[:12]}"


def _module(load: Load) -> str:
    return _module(load.func) if isinstance(load, partial) else load.__module__


def _mismatch(outputs: Sequence[Array], graph: Graph) -> str | None:
    if len(outputs) != len(graph.outputs):
        return f"{len(outputs)} outputs, where the model has {len(graph.outputs)}"
    for position, (values, index) in enumerate(zip(outputs, graph.outputs, strict=True)):
        tensor, shape = graph.tensors[index], values.shape[1:]
        if values.dtype != tensor.dtype.numpy:
            return f"{values.dtype} for output {position}, which is {tensor.dtype}"
        # Only running the model tells a shape that is declared as dynamic, or not at all.
        is_fixed = tensor.shape and -1 not in (tensor.shape_signature or ())[1:]
        if is_fixed and shape not in (tensor.shape, (tensor.size,)):
            return f"the shape {list(shape)} for output {position}, which is {list(tensor.shape)}"
    return None


def _shaped(outputs: Sequence[Array], graph: Graph) -> list[Array]:
    """A flat buffer takes the declared shape."""
    tensors = (graph.tensors[index] for index in graph.outputs)
    return [
        x.reshape(len(x), *tensor.shape) if x.shape[1:] == (tensor.size,) else x
        for x, tensor in zip(outputs, tensors, strict=True)
    ]
