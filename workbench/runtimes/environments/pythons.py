"""Virtual environments for the packages whose pins must not touch the LiteRT under test."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from workbench.runtimes.engines import LITERT, MICRO, TENSORFLOW, TFLITE_RUNTIME
from workbench.runtimes.environments.cache import Say, cache_folder, contents, ensure
from workbench.runtimes.environments.tools import run_tool, succeeds
from workbench.support.errors import RuntimeFailure


@dataclass(frozen=True)
class Environment:
    requirements: tuple[str, ...]
    module: str
    """Importing it proves that the environment works."""
    use: str
    """What to type once it is ready."""
    newest_python: int | None = None
    """The last minor version of Python 3 that has wheels, where releases have stopped."""

    @property
    def proof(self) -> tuple[str, ...]:
        """Python's arguments that succeed if the pinned versions are there, and work."""
        pins = dict(pin.split("==") for pin in self.requirements if "==" in pin)
        check = f"assert all(m.version(n).startswith(v) for n, v in {pins}.items())"
        return ("-I", "-c", f"import importlib.metadata as m; {check}; import {self.module}")


def _tflite_runtime(release: str, newest_python: int, name: str) -> Environment:
    requirements = (f"tflite-runtime=={release}", "numpy<2")
    return Environment(requirements, TFLITE_RUNTIME.module, f"--runtime {name}", newest_python)


_OLD_RELEASES = {"2.7.0": 9, "2.8.0": 9, "2.9.1": 9, "2.10.0": 9, "2.11.0": 9, "2.12.0": 9}
_OLD_RELEASES |= {"2.13.0": 10}

ENVIRONMENTS = {
    "micro": Environment(("tflite-micro==0.dev20261023182759",), MICRO.module, "--runtime micro"),
    "tensorflow": Environment(("tensorflow==2.22.0",), TENSORFLOW.module, "--runtime tensorflow"),
    "quantizer": Environment(
        ("litert-quantizer==0.11.0",), "litert_quantizer.quantizer", "workbench quantize"
    ),
    "vela": Environment(
        ("ethos-u-vela==5.2.0",), "ethosu.vela.vela", "workbench lint --for ethos-u55-128"
    ),
    "tflite-runtime": _tflite_runtime("2.14.0", 11, "tflite-runtime"),
} | {
    (name := f"tflite-runtime:{release.rpartition('.')[0]}"): _tflite_runtime(release, python, name)
    for release, python in _OLD_RELEASES.items()
}

_ALIASES = {"tflite-runtime:2.14": "tflite-runtime"}
_CONDAS = ("micromamba", "mamba", "conda")

PIP_INSTALL = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-input")


def own_litert() -> str:
    """The requirement that gives another machine the release of LiteRT that this one has."""
    from importlib.metadata import version

    return f"{LITERT.distribution}=={version(LITERT.distribution)}"


def environment_name(name: str) -> str | None:
    """The key in ENVIRONMENTS that a name stands for, if any."""
    name = _ALIASES.get(name, name)
    return name if name in ENVIRONMENTS else None


def environment_python(name: str) -> Path:
    """The Python of a finished environment. Without one, the failure says how to get it."""
    folder = _folder_name(name)
    python = _python_in(cache_folder() / folder)
    if contents(folder) is None or not python.exists():
        raise RuntimeFailure(f"{name} is not set up. Run: workbench setup {name}")
    return python


def set_up_environment(name: str, say: Say) -> Path:
    environment = ENVIRONMENTS[name]

    def build(folder: Path) -> None:
        python = new_environment(folder, _base_python(name, say))
        say(f"Installing {', '.join(environment.requirements)} in {folder}")
        run_tool([python, *PIP_INSTALL, *environment.requirements], f"install {name}")
        run_tool([python, *environment.proof], f"import {environment.module} after installing it")

    def works(folder: Path) -> bool:
        return succeeds([_python_in(folder), *environment.proof])

    return ensure(_folder_name(name), environment.requirements, build=build, works=works, say=say)


def new_environment(folder: Path, base: str | Path = sys.executable) -> Path:
    """The Python of a new virtual environment that has pip."""
    remedy = "On Debian and Ubuntu this needs the package python3-venv."
    run_tool([base, "-m", "venv", folder], "create a virtual environment", remedy)
    return _python_in(folder)


def _folder_name(name: str) -> str:
    return _ALIASES.get(name, name).replace(":", "-")  # venv refuses a path that holds a colon.


def _python_in(folder: Path) -> Path:
    return folder / "bin" / "python"


def _base_python(name: str, say: Say) -> str | Path:
    """Ours if it has wheels; otherwise the user's own older one, or one from conda-forge."""
    newest = ENVIRONMENTS[name].newest_python
    if newest is None or sys.version_info.minor <= newest:
        return sys.executable
    for minor in range(newest, 7, -1):
        # A version manager's shim can be on the path and yet not run.
        if (python := shutil.which(f"python3.{minor}")) and succeeds([python, "-c", ""]):
            return python
    if conda := next(filter(None, map(shutil.which, _CONDAS)), None):
        return _conda_python(conda, f"3.{newest}", say)
    raise RuntimeFailure(
        f"{name} has no wheels after Python 3.{newest}. Put python3.{newest} on the PATH, "
        "or install micromamba or conda, with which the set-up fetches one."
    )


def _conda_python(conda: str, version: str, say: Say) -> Path:
    def build(folder: Path) -> None:
        say(f"Installing Python {version} from conda-forge in {folder}")
        source = ["--override-channels", "--channel=conda-forge", f"python={version}"]
        create = [conda, "create", "--quiet", "--yes", f"--prefix={folder / 'conda'}", *source]
        run_tool(create, f"install Python {version}")

    def works(folder: Path) -> bool:
        return succeeds([_python_in(folder / "conda"), "-c", ""])

    folder = ensure(f"python{version}", [f"python={version}"], build=build, works=works, say=say)
    return _python_in(folder / "conda")
