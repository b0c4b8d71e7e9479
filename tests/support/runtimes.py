"""The other runtimes that tests use. A test is skipped if one is not set up here."""

import shutil
import subprocess
from pathlib import Path

from tests.support.needs import need
from workbench.inputs.runtime_name import RuntimeName
from workbench.runtimes.environments.boards import board_python
from workbench.runtimes.environments.conda import conda_prefix
from workbench.runtimes.environments.pythons import ENVIRONMENTS, Environment, environment_python
from workbench.support.errors import RuntimeFailure


def need_runtime(name):
    """`name` is a RUNTIME, such as "litert@qemu:pi4", or a set-up, such as "quantizer"."""
    parts = RuntimeName.parse(name)
    engine = parts.engine.removesuffix("-builtin").removesuffix("-ref")
    try:
        if "qemu" in (parts.engine, parts.place):
            board_python(parts.where or parts.argument)
        elif (environment := str(RuntimeName(engine, parts.argument))) in ENVIRONMENTS:
            environment_python(environment)
        elif engine in ("tosa", "openvino", "tvm"):
            Environment(engine, (), None, "").python()
        elif engine == "litert-gpu":
            need(conda_prefix(engine), f"a software GPU: workbench setup {engine}")
    except RuntimeFailure as failure:
        need(False, f"another runtime: {failure}")
    return name


def built_delegate(folder):
    need(shutil.which("cc"), "a C compiler")
    source, library = Path(__file__).with_name("delegate.c"), folder / "libadder.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return library
