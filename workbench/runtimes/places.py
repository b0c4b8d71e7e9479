"""Where a worker runs: each place knows how to start a Python there."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from workbench.inputs.runtime_name import RuntimeName
from workbench.runtimes.backend import HERE, misnamed
from workbench.runtimes.engines import LITERT, Package
from workbench.runtimes.environments.boards import BOARDS, board_python
from workbench.runtimes.environments.pythons import environment_python
from workbench.runtimes.environments.remote import checked_host, remote_python
from workbench.runtimes.environments.tools import foreign_environment
from workbench.support.errors import RuntimeFailure

_SSH_FAILED = 255
_NOT_FOUND = 127


class Place:
    """This machine: LiteRT in our own environment, and each other package in its own."""

    device: str | None = None
    details: Mapping[str, str] = {}
    """What the report says of the place."""

    def command(self, package: Package, arguments: Sequence[str]) -> list[str]:
        """The command that runs a Python that has the package. It may raise RuntimeFailure."""
        python = sys.executable if _is_ours(package) else environment_python(package.name)
        return [str(python), *arguments]

    def environment(self, package: Package) -> dict[str, str]:
        ours = type(self) is Place and _is_ours(package)
        return dict(os.environ) if ours else foreign_environment()

    def remedy(self, package: Package, status: int | None) -> str:
        """What to do about a worker that ended with this status before it was ready."""
        if _is_ours(package):
            return f"Repair it with: pip install --force-reinstall {package.distribution}"
        return f"Repair it with: workbench setup {package.name}"

    def lost(self, status: int | None) -> bool:
        """Whether the status blames the connection, and not the worker."""
        return False


class Venv(Place):
    def __init__(self, folder: str) -> None:
        self._python = Path(os.path.expanduser(folder)).absolute() / "bin" / "python"  # noqa: PTH111

    def command(self, package: Package, arguments: Sequence[str]) -> list[str]:
        if not os.access(self._python, os.X_OK):
            raise RuntimeFailure(
                f"There is no {self._python}. After venv:, name the folder that holds bin/python."
            )
        return [str(self._python), *arguments]

    def remedy(self, package: Package, status: int | None) -> str:
        return f"That environment needs {package.distribution} and a NumPy that suits it."


class Qemu(Place):
    def __init__(self, board: str) -> None:
        self._board = board
        self.details = {"emulated": f"{BOARDS[board].title} ({BOARDS[board].cpu}) under QEMU"}

    def command(self, package: Package, arguments: Sequence[str]) -> list[str]:
        return [*board_python(self._board), *arguments]

    def remedy(self, package: Package, status: int | None) -> str:
        return f"Repair it with: workbench setup qemu:{self._board}"


class Ssh(Place):
    def __init__(self, host: str) -> None:
        self._host = checked_host(host)
        self.device = f"ssh:{host.rpartition('@')[2]}"

    def command(self, package: Package, arguments: Sequence[str]) -> list[str]:
        return remote_python(self._host, package, arguments)

    def remedy(self, package: Package, status: int | None) -> str:
        if status == _SSH_FAILED:
            return f"Check that `ssh {self._host}` logs in."
        if status == _NOT_FOUND:
            return f"Install Python 3 on {self._host}."
        return (
            f"The host needs {package.distribution}. `workbench setup ssh:{self._host}` installs "
            "LiteRT there, or tflite-runtime on a 32-bit board."
        )

    def lost(self, status: int | None) -> bool:
        return status is not None and (status == _SSH_FAILED or status < 0)


_PLACES: dict[str | None, Callable[[str], Place]] = {
    HERE: lambda where: Place(),
    "venv": Venv,
    "qemu": Qemu,
    "ssh": Ssh,
}


def place_of(name: RuntimeName, package: Package) -> Place:
    if name.place == "qemu":
        if name.where not in BOARDS:
            raise misnamed(name, f"the boards are {', '.join(f'qemu:{each}' for each in BOARDS)}")
        installed = BOARDS[name.where].package
        if package is not installed and not package.source:
            raise misnamed(name, f"qemu:{name.where} runs {installed.name}, -builtin and -ref")
    return _PLACES[name.place](name.where)


def _is_ours(package: Package) -> bool:
    return package.name == LITERT.name
