"""Skipping the tests of runtimes that are not set up on this machine."""

from tests.support.needs import need
from workbench.inputs.runtime_name import RuntimeName
from workbench.runtimes.environments.boards import board_python
from workbench.runtimes.environments.pythons import environment_name, environment_python
from workbench.support.errors import RuntimeFailure


def need_runtime(name):
    """`name` is a RUNTIME, such as "litert@qemu:pi4", or a set-up, such as "quantizer"."""
    parts = RuntimeName.parse(name)
    engine = parts.engine.removesuffix("-builtin").removesuffix("-ref")
    try:
        if "qemu" in (parts.engine, parts.place):
            board_python(parts.where or parts.argument)
        elif environment := environment_name(str(RuntimeName(engine, parts.argument))):
            environment_python(environment)
    except RuntimeFailure as failure:
        need(False, f"another runtime: {failure}")
    return name
