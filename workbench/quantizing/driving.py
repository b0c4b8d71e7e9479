"""Runs one of the scripts in `drivers/` with its tool's own Python."""

import io
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from workbench.runtimes.environments.pythons import environment_python
from workbench.runtimes.environments.tools import foreign_environment
from workbench.runtimes.failures import Crash, Timeout, ending
from workbench.runtimes.logs import quoted
from workbench.runtimes.pipes import Pipes
from workbench.support.errors import RuntimeFailure


@dataclass(frozen=True)
class Tool:
    title: str
    environment: str
    script: str

    @contextmanager
    def opened(self, subject: str, timeout: float) -> Iterator["Driver"]:
        """`subject` names the user's model in errors. A missing environment fails at once."""
        python = environment_python(self.environment)
        command = [
            str(python),
            "-I",
            "-Wignore",
            str(Path(__file__).with_name("drivers") / self.script),
        ]
        with self.blamed():
            folder = TemporaryDirectory(prefix="workbench-")
        with folder as name, closing(Driver(self, command, Path(name), subject, timeout)) as driver:
            yield driver

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RuntimeFailure(
                f"Could not run {self.title}: {error}.\n"
                "If the temporary folder is full, set TMPDIR to another."
            ) from error


class Driver:
    """One process for many requests, since the tools take seconds to import.

    Requests and answers are lines of JSON. Models and samples are files in `folder`.
    """

    def __init__(
        self, tool: Tool, command: list[str], folder: Path, subject: str, timeout: float
    ) -> None:
        self.folder = folder
        self._tool, self._command, self._subject, self._timeout = tool, command, subject, timeout
        self._answers: io.BufferedReader[Pipes] | None = None

    def ask(self, request: Mapping[str, object]) -> Any:
        answers = self._started()
        pipes = answers.raw
        pipes.post(json.dumps(request).encode() + b"\n")
        pipes.deadline = time.monotonic() + self._timeout
        try:
            if (line := answers.readline()).endswith(b"\n"):
                return json.loads(line)
            status, said = pipes.status(patience=5), quoted(pipes.take_log())
        except TimeoutError:
            self.close()
            raise Timeout.after(self._tool.title, self._timeout) from None
        self.close()
        raise Crash(
            f"{self._tool.title} failed on {self._subject}. It {ending(status)}."
            + (f" It said:{said}" if said else "")
        )

    def result(self) -> bytes:
        """The model that the last request wrote."""
        return (self.folder / "result.tflite").read_bytes()

    def close(self) -> None:
        if self._answers:
            self._answers.close()
            self._answers = None

    def _started(self) -> "io.BufferedReader[Pipes]":
        if self._answers is None:
            # The tool's own temporary files then go with the folder, even if it is stopped.
            environment = {**foreign_environment(), "TMPDIR": str(self.folder), "TQDM_DISABLE": "1"}
            pipes = Pipes([*self._command, str(self.folder)], environment)
            self._answers = io.BufferedReader(pipes)
        return self._answers


QUANTIZER = Tool("litert-quantizer", "quantizer", "quantizer.py")
CONVERTER = Tool("TensorFlow's converter", "tensorflow", "converter.py")
