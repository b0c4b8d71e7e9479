"""Runs each sample as one call of benchmark_model on the device."""

import hashlib
import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Graph
from flatbuf.tflite.buffers import pack, stored_size, unpack
from kernels_ref.executor import Trace, initial_state
from kernels_ref.step import Values
from workbench.inputs.job import Job
from workbench.runtimes.android import benchmark
from workbench.runtimes.android.adb import Device
from workbench.runtimes.android.benchmark import BINARY_VARIABLE
from workbench.runtimes.base import Runtime, RuntimeInfo, Session
from workbench.runtimes.failures import Crash, Refusal, ending
from workbench.runtimes.logs import quoted
from workbench.runtimes.tapping import looked_into, tapped_copy
from workbench.support.errors import RuntimeFailure

_PROPERTIES = {"device": "ro.product.model", "api_level": "ro.build.version.sdk"}
_UNSIZED = (DType.STRING, DType.RESOURCE, DType.VARIANT)
_CANNOT_EXECUTE = (126, 127)


class AndroidRuntime(Runtime):
    def __init__(self, name: str, route: benchmark.Route, serial: str, timeout: float) -> None:
        self.name, self.route, self.device = name, route, f"adb:{serial}"
        self._connect = partial(Device, name, serial, timeout)
        self._phone: Device | None = None
        self._machine = ""
        self._details: dict[str, str] = {}

    def open(self, job: Job) -> Session:
        if limit := _beyond_the_tool(job):
            raise Refusal(f"{self.name} refused the model:\n  benchmark_model cannot {limit}")
        if self._phone is None or self._phone.closed:
            self._phone = self._prepare()
        version = f"benchmark_model {self._details['benchmark_model_sha256'][:12]}"
        info = RuntimeInfo(version, self._machine, details=self._details)
        try:
            return _AndroidSession(self, self._phone, job, info)
        except OSError as error:
            raise _no_scratch(self.name, error) from error

    def close(self) -> None:
        if self._phone:
            self._phone.close()

    def _prepare(self) -> Device:
        binary = Path(os.environ.get(BINARY_VARIABLE, ""))
        try:
            digest = hashlib.sha256(binary.read_bytes()).hexdigest()
        except OSError:
            problem = f"cannot read {binary}" if binary.name else "needs benchmark_model"
            raise RuntimeFailure(
                f"{self.name} {problem}.\n"
                f"Set {BINARY_VARIABLE} to TFLite's benchmark_model, as built for the device."
            ) from None
        self._phone = phone = self._connect()
        phone.push(binary, "benchmark_model")
        phone.run(["chmod", "755", "benchmark_model"])
        self._machine = phone.run(["uname", "-m"])[1].strip()
        self._details = {
            label: phone.run(["getprop", key])[1].strip() for label, key in _PROPERTIES.items()
        } | {"benchmark_model_sha256": digest}
        return phone


class _AndroidSession(Session):
    def __init__(self, runtime: AndroidRuntime, phone: Device, job: Job, info: RuntimeInfo) -> None:
        self.info, self._phone, self._job = info, phone, job
        self._name, self._route = runtime.name, runtime.route
        self._scratch = TemporaryDirectory(prefix="workbench.")
        self._file = Path(self._scratch.name, "transfer")
        self._tapped = tapped_copy(job)
        try:
            self._push(job.content, "untouched")
            if self._tapped:
                self._push(self._tapped.content, "tapped")
        except BaseException:
            self.close()
            raise

    def run(self, inputs: Values, samples: int) -> Trace:
        run_tapped = None
        if self._tapped:
            run_tapped = partial(self._run, "tapped", self._tapped.graph, inputs, samples)
        try:
            untouched = self._run("untouched", self._job.graph, inputs, samples)
            trace = looked_into(self._job, untouched, run_tapped)
        except OSError as error:
            raise _no_scratch(self._name, error) from error
        trace.values.update(inputs)
        self.info.warnings = self._cautions()
        return trace

    def close(self) -> None:
        self._scratch.cleanup()

    def _push(self, content: bytes, name: str) -> None:
        self._file.write_bytes(content)
        self._phone.push(self._file, name)

    def _run(self, model: str, graph: Graph, inputs: Values, samples: int) -> Trace:
        if any(graph.tensors[index].dtype in _UNSIZED for index in graph.outputs):
            raise Refusal(f"{self._name} refused the model:\n  benchmark_model cannot save strings")
        parts: defaultdict[int, list[Array]] = defaultdict(list)
        for sample in range(samples):
            for position, index in enumerate(graph.inputs):
                stored = pack(inputs[index][sample, ...], graph.tensors[index].dtype)
                self._push(stored.tobytes(), benchmark.input_file(position))
            self._invoke(model)
            for index, values in self._outputs(graph).items():
                parts[index].append(values)
        trace = Trace({index: np.stack(part) for index, part in parts.items()})
        for index in trace.values.keys() & self._job.variables:
            # The tool shows a variable after its one invocation, which starts from a reset.
            trace.updated[index] = after = trace.values[index]
            trace.values[index] = np.broadcast_to(initial_state(graph.tensors[index]), after.shape)
        return trace

    def _invoke(self, model: str) -> None:
        # A file of an earlier run must not pass for this one's.
        launch = ["sh", "-c", ': >outputs && exec ./benchmark_model "$@"', "sh"]
        flags = benchmark.flags_for(self._job, self._route, model, "outputs")
        status, log = self._phone.run([*launch, *flags])
        name, accelerator = self._name, self._route.accelerator
        if status in _CANNOT_EXECUTE or "CANNOT LINK EXECUTABLE" in log:
            raise RuntimeFailure(
                f"{name} could not start benchmark_model:{quoted(log)}\n"
                f"It must be built for Android on {self.info.machine}."
            )
        if unknown := benchmark.unknown_flags(log):
            raise RuntimeFailure(
                f"{name}: this benchmark_model lacks {unknown}. Use a newer build."
            )
        if status > 128:
            raise Crash(f"{name} crashed: it {ending(status)}.{quoted(_remarks(log))}")
        if status:
            raise Refusal(f"{name} refused the model:{quoted(_remarks(log)) or ' no reason given'}")
        if accelerator and not benchmark.was_applied(accelerator, log):
            raise Refusal(
                f"{name} fell back to the CPU:\n  {accelerator} took no operator"
                f"{quoted(_remarks(log))}"
            )
        self.info.delegated = benchmark.delegated_nodes(log, self._job.graph_index)

    def _outputs(self, graph: Graph) -> dict[int, Array]:
        self._phone.pull("outputs", self._file)
        stored = np.fromfile(self._file, np.uint8)
        tensors = [graph.tensors[index] for index in graph.outputs]
        ends = np.cumsum([0, *(stored_size(tensor.size, tensor.dtype) for tensor in tensors)])
        if stored.size != ends[-1]:
            raise RuntimeFailure(
                f"{self._name} saved {stored.size:,} bytes of outputs in place of {ends[-1]:,}.\n"
                "Either the device's storage is full, or a declared shape is wrong."
            )
        return {
            index: unpack(stored[start:end].copy(), t.dtype)[: t.size].reshape(t.shape)
            for index, t, start, end in zip(graph.outputs, tensors, ends, ends[1:], strict=False)
        }

    def _cautions(self) -> list[str]:
        accelerator, delegated, ops = (
            self._route.accelerator,
            self.info.delegated,
            self._job.graph.ops,
        )
        found = []
        if accelerator and delegated is None:
            found.append(f"{self._name}: the log does not say which operators {accelerator} ran.")
        elif accelerator and delegated is not None and len(delegated) < len(ops):
            left = dict.fromkeys(op.label for at, op in enumerate(ops) if at not in delegated)
            found.append(
                f"{self._name}: {accelerator} ran {len(delegated)} of {len(ops)} operators; "
                f"the CPU ran the rest ({', '.join(left)})."
            )
        level = self.info.details["api_level"]
        if accelerator == "NNAPI" and level.isdecimal() and int(level) < 29:
            found.append(f"{self._name}: before API 29, NNAPI may use its own CPU code unseen.")
        return found


def _beyond_the_tool(job: Job) -> str | None:
    graph = job.graph
    inputs = [graph.tensors[index] for index in graph.inputs]
    limits = {
        "tell the shapes that follow from resized inputs": job.resized,
        "carry state from one sample to the next": job.sequence,
        "take strings": any(tensor.dtype in _UNSIZED for tensor in inputs),
        "be given a scalar as the only input": [tensor.shape for tensor in inputs] == [()],
    }
    return next((limit for limit, reached in limits.items() if reached), None)


def _remarks(log: str) -> str:
    """The log without the listing of the interpreter's state."""
    marked = [line for line in log.splitlines() if line.startswith(("ERROR", "WARN", "FATAL"))]
    return "\n".join(marked) if marked or "Subgraph-" in log else log


def _no_scratch(name: str, error: OSError) -> RuntimeFailure:
    return RuntimeFailure(f"{name} cannot write a temporary file: {error.strerror or error}")
