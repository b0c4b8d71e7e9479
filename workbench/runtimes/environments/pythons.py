"""Virtual environments for the packages whose pins must not touch the LiteRT under test."""

import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from workbench.runtimes.engines import LITERT, MICRO, TENSORFLOW, TFLITE_RUNTIME
from workbench.runtimes.environments.cache import Say, cache_folder, contents, ensure, ready
from workbench.runtimes.environments.conda import find_conda, set_up_conda
from workbench.runtimes.environments.tools import run_tool, succeeds
from workbench.support.errors import RuntimeFailure

PIP_INSTALL = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-input")

_PYTHON = "bin/python"
_PACKAGES = f"lib/python3.{sys.version_info.minor}/site-packages"
_PIN = re.compile(r"([\w.-]+)==([\w.]+)")


@dataclass(frozen=True)
class Environment:
    name: str
    """Its name in `workbench setup`."""
    requirements: tuple[str, ...]
    module: str | None
    """Importing it proves that the environment works. None if our own Python imports from it."""
    use: str
    """What to type once it is ready."""
    newest_python: int | None = None
    """The last minor version of Python 3 that has wheels, where releases have stopped."""
    options: tuple[str, ...] = ()
    """What `workbench setup` needs in order to know the name."""

    @property
    def set_up_command(self) -> str:
        return shlex.join(["workbench", "setup", self.name, *self.options])

    @property
    def folder(self) -> Path:
        return cache_folder() / self.name.replace(":", "-")  # venv refuses a colon.

    def is_built(self) -> bool:
        needed = self.folder / (_PYTHON if self.module else _PACKAGES)
        return contents(self.folder.name) is not None and needed.exists()

    def python(self) -> Path:
        """Without a finished environment, the failure says how to get one."""
        if not self.is_built():
            raise RuntimeFailure(f"{self.name} is not set up. Run: {self.set_up_command}")
        return self.folder / _PYTHON

    def packages(self) -> Path:
        return self.python().parents[1] / _PACKAGES


def _tflite_runtime(release: str, newest_python: int, name: str = "") -> Environment:
    name = name or f"{TFLITE_RUNTIME.name}:{release.rpartition('.')[0]}"
    requirements = (f"tflite-runtime=={release}", "numpy<2")
    use = f"--runtime {name}"
    return Environment(name, requirements, TFLITE_RUNTIME.module, use, newest_python)


ENVIRONMENTS = {
    environment.name: environment
    for environment in (
        Environment(
            "micro", ("tflite-micro==0.dev20261023182759",), MICRO.module, "--runtime micro"
        ),
        Environment(
            "tensorflow", ("tensorflow==2.22.0",), TENSORFLOW.module, "--runtime tensorflow"
        ),
        Environment(
            "quantizer",
            ("litert-quantizer==0.11.0",),
            "litert_quantizer.quantizer",
            "workbench quantize",
        ),
        Environment(
            "vela",
            ("ethos-u-vela==5.2.0",),
            "ethosu.vela.vela",
            "workbench lint --for ethos-u55-128",
        ),
        _tflite_runtime("2.14.0", 11, TFLITE_RUNTIME.name),
        *(_tflite_runtime(f"2.{n}", 9) for n in ("7.0", "8.0", "9.1", "10.0", "11.0", "12.0")),
        _tflite_runtime("2.13.0", 10),
    )
}
ENVIRONMENTS["tflite-runtime:2.14"] = ENVIRONMENTS[TFLITE_RUNTIME.name]


def environment_python(name: str) -> Path:
    return ENVIRONMENTS[name].python()


def own_litert() -> str:
    """The requirement that gives another machine the release of LiteRT that this one has."""
    from importlib.metadata import version

    return f"{LITERT.distribution}=={version(LITERT.distribution)}"


def set_up_environment(environment: Environment, say: Say) -> str:
    name, requirements = environment.name, environment.requirements
    pins = {pin[1]: pin[2] for pin in map(_PIN.fullmatch, requirements) if pin}
    check = f"assert all(m.version(n).startswith(v) for n, v in {pins}.items())"
    script = f"import importlib.metadata as m; {check}; import {environment.module or 'sys'}"

    def build(folder: Path) -> None:
        python = new_environment(folder, _base_python(environment, say))
        say(f"Installing {' '.join(requirements)} in {folder}")
        run_tool([python, *PIP_INSTALL, *requirements], f"install {name}")
        run_tool([python, "-I", "-c", script], f"import {name} after installing it")

    def works(folder: Path) -> bool:
        # Ours were once unpinned, and spelled otherwise. A plugin's need not be pinned at all.
        is_current = bool(environment.module) or contents(folder.name) == list(requirements)
        proof = [str(folder / _PYTHON), "-I", "-c", script]
        return is_current and environment.is_built() and succeeds(proof)

    folder = ensure(environment.folder.name, requirements, build=build, works=works, say=say)
    return ready(name, folder, environment.use)


def new_environment(folder: Path, base: str | Path = sys.executable) -> Path:
    """The Python of a new virtual environment that has pip."""
    remedy = "On Debian and Ubuntu this needs the package python3-venv."
    run_tool([base, "-m", "venv", folder], "create a virtual environment", remedy)
    return folder / _PYTHON


def _base_python(environment: Environment, say: Say) -> str | Path:
    """Ours if it has wheels; otherwise the user's own older one, or one from conda-forge."""
    newest = environment.newest_python
    if newest is None or sys.version_info.minor <= newest:
        return sys.executable
    for minor in range(newest, 7, -1):
        # A version manager's shim can be on the path and yet not run.
        if (python := shutil.which(f"python3.{minor}")) and succeeds([python, "-c", ""]):
            return python
    if find_conda():
        return set_up_conda(f"python3.{newest}", [f"python=3.{newest}"], _PYTHON, say) / _PYTHON
    raise RuntimeFailure(
        f"{environment.name} has no wheels after Python 3.{newest}. Put python3.{newest} on the "
        "PATH, or install micromamba or conda, with which the set-up fetches one."
    )
