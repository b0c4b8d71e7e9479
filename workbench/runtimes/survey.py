"""`workbench runtimes`: what works here, found by starting it, and how to get the rest."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

from workbench import __version__
from workbench.runtimes.android.runtime import BINARY_VARIABLE
from workbench.runtimes.client import Client
from workbench.runtimes.engines import LITERT, PACKAGES, Package
from workbench.runtimes.environments.boards import BOARDS
from workbench.runtimes.places import Place, Qemu
from workbench.runtimes.profiles.profile import shipped_names
from workbench.support.errors import RuntimeFailure

_START_SECONDS = 120


@dataclass(frozen=True)
class Availability:
    runtime: str
    ready: bool
    remark: str


def survey() -> list[Availability]:
    """No host or device is contacted: for those, ready means that the tools are here."""
    return [
        Availability("ref, ref:RULE", True, f"the reference kernels {__version__}"),
        *_interpreters(),
        Availability("ENGINE@venv:DIR", True, "an interpreter in an environment of your own"),
        _ssh(),
        _adb(),
        Availability("dump:PATH", True, "tensors saved elsewhere"),
        Availability(
            "profile:FILE", True, f"a probed runtime, or one of {', '.join(shipped_names())}"
        ),
    ]


def _interpreters() -> Iterator[Availability]:
    candidates: dict[str, tuple[Package, Place]] = {
        package.name + ("" if package.name == "micro" else "[-builtin|-ref]"): (package, Place())
        for package in PACKAGES
    }
    candidates |= {f"litert[-builtin|-ref]@qemu:{name}": (LITERT, Qemu(name)) for name in BOARDS}
    with ExitStack() as stack:
        started = {label: _start(stack, *candidate) for label, candidate in candidates.items()}
        for label, client in started.items():
            yield _availability(label, candidates[label][1], client)


def _start(stack: ExitStack, package: Package, place: Place) -> Client | RuntimeFailure:
    try:
        return stack.enter_context(closing(Client(package.name, package, place, _START_SECONDS)))
    except RuntimeFailure as failure:
        return failure


def _availability(label: str, place: Place, client: Client | RuntimeFailure) -> Availability:
    try:
        if isinstance(client, RuntimeFailure):
            raise client
        greeting = client.greeting()
    except RuntimeFailure as failure:
        return Availability(label, False, " ".join(str(failure).split()))
    where = place.details.get("emulated", greeting["machine"])
    return Availability(label, True, f"{greeting['version']} on {where}")


def _ssh() -> Availability:
    if not shutil.which("ssh"):
        return Availability("ENGINE@ssh:HOST", False, "Install OpenSSH's client.")
    return Availability("ENGINE@ssh:HOST", True, "prepare a host with: workbench setup ssh:HOST")


def _adb() -> Availability:
    label = "nnapi|gpu|litert[-builtin]@adb:SERIAL"
    steps = [] if shutil.which("adb") else ["Install adb."]
    if not os.path.isfile(os.environ.get(BINARY_VARIABLE, "")):  # noqa: PTH113
        steps.append(f"Set {BINARY_VARIABLE} to a benchmark_model for Android.")
    return Availability(label, not steps, " ".join(steps) or "`adb devices` lists the serials")
