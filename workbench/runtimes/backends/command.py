"""`exec:COMMAND`: any program that is given three files, the model, its inputs and its outputs.

docs/guides/add-my-accelerator.md states the contract.
"""

import hashlib
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from flatbuf.dtype import Array
from flatbuf.tflite.buffers import pack
from workbench.inputs.job import Job
from workbench.inputs.runtime_name import RuntimeName
from workbench.runtimes.backend import Backend, misnamed
from workbench.runtimes.base import RuntimeInfo
from workbench.runtimes.black_box import (
    UNSIZED,
    BlackBox,
    RunBatch,
    raw_outputs,
    raw_size,
    wrong_answer,
)
from workbench.runtimes.failures import Crash, Refusal, Timeout, ending
from workbench.runtimes.interpreted import how_to_forget
from workbench.runtimes.logs import quoted
from workbench.runtimes.supervised import run_supervised
from workbench.support.errors import Exit, RuntimeFailure

_FILES = {"{model}": "model.tflite", "{inputs}": "inputs.bin", "{outputs}": "outputs.bin"}
_SAMPLES = "{samples}"


class CommandRuntime(BlackBox):
    def __init__(self, name: RuntimeName, timeout: float) -> None:
        self.name, self._timeout = str(name), timeout
        self.device = self.name  # It may flash a board, which cannot take two jobs at once.
        try:
            words = [os.path.expanduser(word) for word in shlex.split(name.argument or "")]  # noqa: PTH111
        except ValueError as error:
            raise misnamed(name, f"cannot split the command: {str(error).lower()}") from None
        if not words or "\0" in self.name:
            raise misnamed(name, 'name the program, as in "exec:./simulate --fast"')
        named = [mark for mark in _FILES if any(mark in word for word in words)]
        if named and "{outputs}" not in named:
            raise misnamed(name, f"it has {named[0]}, so it also needs {{outputs}}")
        self._words = words if named else [*words, *_FILES]

    def limit(self, job: Job) -> str | None:
        graph = job.graph
        if any(graph.tensors[index].dtype in UNSIZED for index in (*graph.inputs, *graph.outputs)):
            return "the files of exec: cannot hold strings"
        return super().limit(job)

    def load(self, job: Job, info: RuntimeInfo, is_tapped: bool) -> RunBatch:
        info.version = info.version or self._version()
        has_state, earlier = how_to_forget(job.model) is not None, list[bytes]()
        tensors = [job.graph.tensors[index] for index in job.graph.inputs]

        def run(inputs: Sequence[Array], samples: int) -> Sequence[Array]:
            pairs = list(zip(inputs, tensors, strict=True))
            rows = [
                b"".join(pack(x[k, ...], t.dtype).data for x, t in pairs) for k in range(samples)
            ]
            if has_state and job.sequence:  # Each call starts afresh, so it is told the past again.
                earlier.extend(rows)
                stored = self._call(job, earlier, is_tapped)[-samples:]
            else:
                calls = [[row] for row in rows] if has_state else [rows]
                stored = np.concatenate([self._call(job, call, is_tapped) for call in calls])
            return raw_outputs(stored, job.graph, samples)

        return run

    def _call(self, job: Job, samples: Sequence[bytes], is_tapped: bool) -> Array:
        """The bytes of the outputs, with a row for each sample."""
        size = raw_size(job.graph, job.graph.outputs)
        try:
            with TemporaryDirectory(prefix="workbench.") as folder:
                model, inputs, outputs = paths = [Path(folder, name) for name in _FILES.values()]
                model.write_bytes(job.content)
                inputs.write_bytes(b"".join(samples))
                values = dict(zip(_FILES, paths, strict=True)) | {_SAMPLES: len(samples)}
                log = self._run([_filled(word, values) for word in self._words], is_tapped)
                written = outputs.stat().st_size if outputs.is_file() else 0
                if written != size * len(samples):
                    problem = (
                        f"it wrote {written:,} bytes of outputs in place of {size * len(samples):,}"
                        f" ({size:,} for each of {len(samples):,} samples){quoted(log)}"
                    )
                    raise wrong_answer(self.name, problem, is_tapped)
                stored = outputs.read_bytes() if written else b""
        except OSError as error:
            raise RuntimeFailure(f"{self.name}: {error.filename}: {error.strerror}") from error
        return np.frombuffer(stored, np.uint8).reshape(len(samples), size)

    def _run(self, command: Sequence[str], is_tapped: bool) -> str:
        status, log = run_supervised(command, self._timeout)
        said = quoted(log)
        if status is None:
            raise Timeout.after(self.name, self._timeout, said)
        if status == Exit.RUNTIME_FAILED:
            raise RuntimeFailure(
                f"{self.name} cannot reach its device:{said or ' no reason given'}"
            )
        # Firmware that has no room for every operand may well die of the tapped copy.
        if status == Exit.BAD_INPUT or (status and is_tapped):
            said = said or f"\n  it {ending(status)}"
            raise Refusal(f"{self.name} refused the model:{said}")
        if status:
            raise Crash(f"{self.name} crashed: it {ending(status)}.{said}")
        return log

    def _version(self) -> str:
        """A digest of the files that the command names, so that a new build shows."""
        if not (program := shutil.which(self._words[0])):
            exists = os.path.isfile(self._words[0])  # noqa: PTH113
            cause = "is not executable here" if exists else "was not found"
            raise RuntimeFailure(f"{self.name}: the program {self._words[0]} {cause}.")
        digest = hashlib.sha256()
        for word in (program, *self._words[1:]):
            if os.path.isfile(word) and os.access(word, os.R_OK):  # noqa: PTH113
                with Path(word).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return f"files {digest.hexdigest()[:12]}"


def _filled(word: str, values: Mapping[str, object]) -> str:
    for mark, value in values.items():
        word = word.replace(mark, str(value))
    return word


BACKENDS = (
    Backend(
        ("exec:COMMAND",),
        CommandRuntime,
        {"exec:COMMAND": lambda: "a simulator, or a script that flashes a board"},
    ),
)
