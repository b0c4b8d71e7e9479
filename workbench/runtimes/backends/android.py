"""The routes through benchmark_model on an Android device."""

import os
import shutil

from workbench.inputs.runtime_name import RuntimeName
from workbench.runtimes.android.benchmark import BINARY_VARIABLE, ROUTES, route_for
from workbench.runtimes.backend import Backend
from workbench.runtimes.base import Runtime
from workbench.support.errors import RuntimeFailure


def _open(name: RuntimeName, timeout: float) -> Runtime:
    from workbench.runtimes.android.adb import checked_serial
    from workbench.runtimes.android.runtime import AndroidRuntime

    return AndroidRuntime(str(name), route_for(name), checked_serial(name.where), timeout)


def _tools() -> str:
    steps = [] if shutil.which("adb") else ["Install adb."]
    if not os.path.isfile(os.environ.get(BINARY_VARIABLE, "")):  # noqa: PTH113
        steps.append(f"Set {BINARY_VARIABLE} to a benchmark_model for Android.")
    if steps:
        raise RuntimeFailure(" ".join(steps))
    return "`adb devices` lists the serials"


BACKENDS = (
    Backend(
        (*ROUTES, "nnapi:ACCELERATOR"),
        _open,
        {"nnapi|gpu|litert[-builtin]@adb:SERIAL": _tools},
        ("adb",),
    ),
)
