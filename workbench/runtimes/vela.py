"""Arm's compiler for the Ethos-U, in an environment of its own. It places and estimates only."""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory

from flatbuf.tflite.reader import read_model
from workbench.linting.devices.ethos import VelaOutput, VelaRefusal
from workbench.runtimes.environments.pythons import ENVIRONMENTS, environment_python
from workbench.runtimes.environments.tools import run_tool
from workbench.support.errors import RuntimeFailure


def compile_for(content: bytes, accelerator: str) -> VelaOutput:
    """With Vela's default system and memory mode for the accelerator."""
    vela = (environment_python("vela"), "-I", "-m", "ethosu.vela")
    with TemporaryDirectory(prefix="workbench.") as scratch:
        (source := Path(scratch, "model.tflite")).write_bytes(content)
        options = ("--accelerator-config", accelerator, "--output-dir", scratch)
        try:
            log = run_tool([*vela, source, *options], "compile the model")
        except RuntimeFailure as failure:
            # If Vela itself is broken, this fails too, and the model is not blamed.
            run_tool([*vela, "--version"], "run Vela", "Run `workbench setup vela`.")
            said = str(failure).partition(":")[2]
            raise VelaRefusal(said.splitlines()[-1].strip()) from failure
        compiled = Path(scratch, "model_vela.tflite").read_bytes()
        with next(Path(scratch).glob("model_summary_*.csv")).open(newline="") as file:
            summary = next(csv.DictReader(file))
    version = ENVIRONMENTS["vela"].requirements[0].partition("==")[2]
    return VelaOutput(version, read_model(compiled, "Vela's output"), len(compiled), log, summary)
