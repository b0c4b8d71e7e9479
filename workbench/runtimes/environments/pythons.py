"""Virtual environments for the packages whose pins must not touch the LiteRT under test."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from workbench.runtimes.engines import MICRO, TENSORFLOW, TFLITE_RUNTIME
from workbench.runtimes.environments.cache import Say, cache_folder, contents, ensure
from workbench.runtimes.environments.tools import run_tool, succeeds
from workbench.support.errors import RuntimeFailure


@dataclass(frozen=True)
class Environment:
    requirements: tuple[str, ...]
    module: str
    """Importing it proves that the environment works."""
    newest_python: int | None = None
    """The last minor version of Python 3 that has wheels, where releases have stopped."""


ENVIRONMENTS = {
    "tflite-runtime": Environment(("tflite-runtime", "numpy<2"), TFLITE_RUNTIME.module, 11),
    # Naming a pre-release admits them for this package alone, which `pip --pre` would not.
    "micro": Environment(("tflite-micro>=0.dev0",), MICRO.module),
    "tensorflow": Environment(("tensorflow",), TENSORFLOW.module),
    "quantizer": Environment(("ai-edge-quantizer",), "ai_edge_quantizer.quantizer"),
}

PIP_INSTALL = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-input")


def environment_python(name: str) -> Path:
    """The Python of a finished environment. Without one, the failure says how to get it."""
    python = _python_in(cache_folder() / name)
    if contents(name) is None or not python.exists():
        raise RuntimeFailure(f"{name} is not set up. Run: workbench setup {name}")
    return python


def set_up_environment(name: str, say: Say) -> Path:
    environment = ENVIRONMENTS[name]
    proof = ("-I", "-c", f"import {environment.module}")

    def build(folder: Path) -> None:
        python = new_environment(folder, _base_python(name))
        say(f"Installing {', '.join(environment.requirements)} in {folder}")
        run_tool([python, *PIP_INSTALL, *environment.requirements], f"install {name}")
        run_tool([python, *proof], f"import {environment.module} after installing it")

    def works(folder: Path) -> bool:
        return succeeds([_python_in(folder), *proof])

    return ensure(name, environment.requirements, build=build, works=works, say=say)


def new_environment(folder: Path, base: str = sys.executable) -> Path:
    """The Python of a new virtual environment that has pip."""
    remedy = "On Debian and Ubuntu this needs the package python3-venv."
    run_tool([base, "-m", "venv", folder], "create a virtual environment", remedy)
    return _python_in(folder)


def _python_in(folder: Path) -> Path:
    return folder / "bin" / "python"


def _base_python(name: str) -> str:
    newest = ENVIRONMENTS[name].newest_python
    if newest is None or sys.version_info.minor <= newest:
        return sys.executable
    for minor in range(newest, 7, -1):
        # A version manager's shim can be on the path and yet not run.
        if (python := shutil.which(f"python3.{minor}")) and succeeds([python, "-c", ""]):
            return python
    raise RuntimeFailure(
        f"{name} has no wheels after Python 3.{newest}. Put python3.{newest} on the PATH, "
        f"or install {name} yourself and use {name}@venv:DIR."
    )
