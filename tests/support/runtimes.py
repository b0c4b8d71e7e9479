"""Skipping the tests of runtimes that are not set up on this machine."""

from tests.support.needs import need
from workbench.runtimes.environments.boards import board_python
from workbench.runtimes.environments.pythons import ENVIRONMENTS, environment_python
from workbench.support.errors import RuntimeFailure


def need_runtime(name):
    """`name` is a RUNTIME, such as "litert@qemu:pi4", or a set-up, such as "quantizer"."""
    environment = name.removesuffix("-builtin").removesuffix("-ref")
    try:
        if "qemu:" in name:
            board_python(name.rpartition(":")[2])
        elif environment in ENVIRONMENTS:
            environment_python(environment)
    except RuntimeFailure as failure:
        need(False, f"another runtime: {failure}")
    return name
