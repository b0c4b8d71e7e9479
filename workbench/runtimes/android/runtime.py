"""Runs each sample as one call of benchmark_model on the device."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Graph
from flatbuf.tflite.buffers import pack
from workbench.inputs.job import Job
from workbench.runtimes.android import benchmark
from workbench.runtimes.android.adb import Device
from workbench.runtimes.android.benchmark import BINARY_VARIABLE, TOOL
from workbench.runtimes.base import RuntimeInfo
from workbench.runtimes.black_box import (
    UNSIZED,
    BlackBox,
    RunBatch,
    inlined,
    left_to_cpu,
    raw_outputs,
    raw_size,
)
from workbench.runtimes.failures import Crash, Refusal, ending
from workbench.runtimes.logs import quoted
from workbench.support.errors import RuntimeFailure

_PROPERTIES = {"device": "ro.product.model", "api_level": "ro.build.version.sdk"}
_CANNOT_EXECUTE = (126, 127)


class AndroidRuntime(BlackBox):
    def __init__(self, name: str, route: benchmark.Route, serial: str, timeout: float) -> None:
        self.name, self._route, self.device = name, route, f"adb:{serial}"
        self._connect = partial(Device, name, serial, timeout)
        self._phone: Device | None = None
        self._machine = ""
        self._details: dict[str, str] = {}

    def limit(self, job: Job) -> str | None:
        graph = job.graph
        inputs = [graph.tensors[index] for index in graph.inputs]
        limits = {
            "tell the shapes that follow from resized inputs": job.resized,
            "carry state from one sample to the next": job.sequence,
            "take strings": any(tensor.dtype in UNSIZED for tensor in inputs),
            "save strings": any(graph.tensors[index].dtype in UNSIZED for index in graph.outputs),
            "be given a scalar as the only input": [tensor.shape for tensor in inputs] == [()],
        }
        return next(
            (f"benchmark_model cannot {x}" for x, reached in limits.items() if reached), None
        )

    def staged(self, job: Job) -> Job:
        """The tool reaches another subgraph itself, by its signature."""
        return inlined(job)

    def load(self, job: Job, info: RuntimeInfo, is_tapped: bool) -> RunBatch:
        if self._phone is None or self._phone.closed:
            self._phone = self._prepare()
        phone, graph, model = self._phone, job.graph, "tapped" if is_tapped else "untouched"
        info.version = f"benchmark_model {self._details['benchmark_model_sha256'][:12]}"
        info.machine, info.details = self._machine, self._details
        self._push(phone, job.content, model)

        def run(inputs: Sequence[Array], samples: int) -> Sequence[Array]:
            stored = []
            for sample in range(samples):
                for position, index in enumerate(graph.inputs):
                    values = pack(inputs[position][sample, ...], graph.tensors[index].dtype)
                    self._push(phone, values.tobytes(), benchmark.input_file(position))
                log = self._invoke(phone, benchmark.flags_for(job, self._route, model, "outputs"))
                info.delegated = benchmark.delegated_nodes(log, job.graph_index)
                stored.append(self._outputs(phone, graph))
            info.warnings = self._cautions(info, graph)
            return raw_outputs(np.stack(stored), graph, samples)

        return run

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
                f"{self.name} {problem}.\nSet {BINARY_VARIABLE} to {TOOL}, as built for the device."
            ) from None
        self._phone = phone = self._connect()
        phone.push(binary, "benchmark_model")
        phone.run(["chmod", "755", "benchmark_model"])
        self._machine = phone.run(["uname", "-m"])[1].strip()
        self._details = {
            label: phone.run(["getprop", key])[1].strip() for label, key in _PROPERTIES.items()
        } | {"benchmark_model_sha256": digest}
        return phone

    def _invoke(self, phone: Device, flags: Sequence[str]) -> str:
        # A file of an earlier run must not pass for this one's.
        launch = ["sh", "-c", ': >outputs && exec ./benchmark_model "$@"', "sh"]
        status, log = phone.run([*launch, *flags])
        name, accelerator, said = self.name, self._route.accelerator, quoted(benchmark.remarks(log))
        if status in _CANNOT_EXECUTE or "CANNOT LINK EXECUTABLE" in log:
            raise RuntimeFailure(
                f"{name} could not start benchmark_model:{quoted(log)}\n"
                f"It must be built for Android on {self._machine}."
            )
        if lack := benchmark.lacking(log):
            raise RuntimeFailure(f"{name}: this benchmark_model {lack}")
        if status > 128:
            raise Crash(f"{name} crashed: it {ending(status)}.{said}")
        if status:
            raise Refusal(f"{name} refused the model:{said or ' no reason given'}")
        if accelerator and not benchmark.was_applied(accelerator, log):
            raise Refusal(f"{name} fell back to the CPU:\n  {accelerator} took no operator{said}")
        return log

    def _outputs(self, phone: Device, graph: Graph) -> Array:
        with self._scratch() as file:
            phone.pull("outputs", file)
            stored = np.fromfile(file, np.uint8)
        if stored.size != (size := raw_size(graph, graph.outputs)):
            raise RuntimeFailure(
                f"{self.name} saved {stored.size:,} bytes of outputs in place of {size:,}.\n"
                "Either the device's storage is full, or a declared shape is wrong."
            )
        return stored

    def _push(self, phone: Device, content: bytes, name: str) -> None:
        with self._scratch() as file:
            file.write_bytes(content)
            phone.push(file, name)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        try:
            with TemporaryDirectory(prefix="workbench.") as folder:
                yield Path(folder, "transfer")
        except OSError as error:
            problem = f"cannot write a temporary file: {error.strerror or error}"
            raise RuntimeFailure(f"{self.name} {problem}") from error

    def _cautions(self, info: RuntimeInfo, graph: Graph) -> list[str]:
        accelerator, level = self._route.accelerator, self._details["api_level"]
        found = left_to_cpu(self.name, accelerator, info, graph) if accelerator else []
        if accelerator == "NNAPI" and level.isdecimal() and int(level) < 29:
            found.append(f"{self.name}: before API 29, NNAPI may use its own CPU code unseen.")
        return found
