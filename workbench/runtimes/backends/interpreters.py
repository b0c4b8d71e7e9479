"""The interpreters of LiteRT, tflite-runtime, TensorFlow and TFLite Micro, in any place."""

import shutil
from contextlib import closing
from dataclasses import replace
from functools import partial

from workbench.inputs.runtime_name import RuntimeName
from workbench.runtimes.backend import HERE, Backend, misnamed
from workbench.runtimes.base import Runtime
from workbench.runtimes.engines import ENGINES, PACKAGES, TFLITE_RUNTIME, Package
from workbench.runtimes.environments.boards import BOARDS, set_up_board
from workbench.runtimes.environments.pythons import ENVIRONMENTS
from workbench.runtimes.places import Place, Qemu, place_of
from workbench.support.errors import RuntimeFailure

_START_SECONDS = 120
_PATHS = "[-builtin|-ref]"
_RELEASES = f"{TFLITE_RUNTIME.name}:2.7 to {TFLITE_RUNTIME.name}:2.14"


def _open(name: RuntimeName, timeout: float) -> Runtime:
    from workbench.runtimes.interpreted import InterpreterRuntime

    engine = ENGINES[name.engine]
    return InterpreterRuntime(str(name), engine, place_of(name, engine.package), timeout)


def _open_release(name: RuntimeName, timeout: float) -> Runtime:
    from workbench.runtimes.interpreted import InterpreterRuntime

    environment = f"{TFLITE_RUNTIME.name}:{name.argument}"
    if environment not in ENVIRONMENTS:
        raise misnamed(name, f"the releases are {_RELEASES}")
    engine = replace(ENGINES[name.engine], package=replace(TFLITE_RUNTIME, name=environment))
    return InterpreterRuntime(str(name), engine, Place(), timeout)


def _started(package: Package, place: Place) -> str:
    from workbench.runtimes.client import Client

    with closing(Client(package.name, package, place, _START_SECONDS)) as client:
        greeting = client.greeting()
    return f"{greeting['version']} on {place.details.get('emulated', greeting['machine'])}"


def _releases() -> str:
    prefix = f"{TFLITE_RUNTIME.name}:"
    built = [n for n, each in ENVIRONMENTS.items() if n.startswith(prefix) and each.is_built()]
    if not built:
        raise RuntimeFailure(f"None of {_RELEASES} is set up. Run: workbench setup {prefix}2.9")
    return ", ".join(name.removeprefix(prefix) for name in built)


def _ssh() -> str:
    if not shutil.which("ssh"):
        raise RuntimeFailure("Install OpenSSH's client.")
    return "prepare a host with: workbench setup ssh:HOST"


_CHECKS = {
    package.name + _PATHS * (f"{package.name}-ref" in ENGINES): partial(_started, package, Place())
    for package in PACKAGES
} | {
    f"{board.package.name}{_PATHS}@qemu:{name}": partial(_started, board.package, Qemu(name))
    for name, board in BOARDS.items()
}

BACKENDS = (
    Backend(
        tuple(ENGINES),
        _open,
        {
            **_CHECKS,
            "ENGINE@venv:DIR": lambda: "an interpreter in an environment of your own",
            "ENGINE@ssh:HOST": _ssh,
        },
        (HERE, "venv", "qemu", "ssh"),
        {f"qemu:{name}": partial(set_up_board, name) for name in BOARDS},
    ),
    Backend(
        tuple(f"{n}:RELEASE" for n, engine in ENGINES.items() if engine.package is TFLITE_RUNTIME),
        _open_release,
        {f"{TFLITE_RUNTIME.name}{_PATHS}:RELEASE": _releases},
    ),
)
