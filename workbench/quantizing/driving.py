"""Runs one of the scripts in `drivers/` with its tool's own Python."""

import json
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from workbench.runtimes.environments.pythons import environment_python
from workbench.runtimes.environments.tools import foreign_environment
from workbench.runtimes.failures import Timeout, ending
from workbench.runtimes.logs import quoted
from workbench.support.errors import InputError, RuntimeFailure


@dataclass(frozen=True)
class Tool:
    title: str
    environment: str
    script: str

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A place for one job's files. A missing environment fails before any is written."""
        environment_python(self.environment)
        try:
            with TemporaryDirectory(prefix="workbench-") as name:
                yield Path(name)
        except OSError as error:
            raise RuntimeFailure(
                f"Could not run {self.title}: {error}.\n"
                "If the temporary folder is full, set TMPDIR to another."
            ) from error

    def run(self, folder: Path, job: Mapping[str, object], subject: str, timeout: float) -> bytes:
        """The model that the script writes. `subject` names the user's model in errors."""
        (folder / "job.json").write_text(json.dumps(job))
        script = Path(__file__).with_name("drivers") / self.script
        try:
            done = subprocess.run(
                [environment_python(self.environment), "-I", script, folder],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                # The tool's own temporary files then go with the folder, even if it is stopped.
                env={**foreign_environment(), "TMPDIR": str(folder)},
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise Timeout.after(self.title, timeout) from None
        result, refusal = folder / "result.tflite", folder / "refusal.txt"
        if refusal.exists():
            said = quoted(refusal.read_text(errors="replace"))
            raise InputError(
                f"{subject}: {self.title} cannot load it:{said}\n"
                "If it loads in your own Python, give a SavedModel from model.export(FOLDER)."
            )
        if done.returncode or not result.exists():
            said = quoted(done.stderr)
            raise RuntimeFailure(
                f"{self.title} failed on {subject}. It {ending(done.returncode)}."
                + (f" It said:{said}" if said else "")
            )
        return result.read_bytes()


QUANTIZER = Tool("ai-edge-quantizer", "quantizer", "quantizer.py")
CONVERTER = Tool("TensorFlow's converter", "tensorflow", "converter.py")
