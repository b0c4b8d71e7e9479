"""Skipping the tests of runtimes that are not set up on this machine."""

from tests.support.needs import need
from workbench.inputs.runtime_name import RuntimeName
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.environments.boards import board_python
from workbench.runtimes.environments.conda import conda_prefix
from workbench.runtimes.environments.pythons import ENVIRONMENTS, environment_python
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
        elif engine == "tosa":
            open_runtime(engine).variables()
        elif engine == "litert-gpu":
            need(conda_prefix(engine), f"a software GPU: workbench setup {engine}")
    except RuntimeFailure as failure:
        need(False, f"another runtime: {failure}")
    return name
