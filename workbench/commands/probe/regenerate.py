"""Probes the shipped profiles again: `python -m workbench.commands.probe.regenerate [NAME]...`."""

import platform
import sys

from workbench.commands.probe.probing import probe
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.profiles.profile import SHIPPED_FOLDER, profile_text
from workbench.support.errors import InputError, RuntimeFailure
from workbench.support.files import write_file

_PLACES = {"x86": "", "pi4": "@qemu:pi4", "pi5": "@qemu:pi5"}
SHIPPED = {
    **{
        f"{name}{path}": f"litert{path}{place}"
        for name, place in _PLACES.items()
        for path in ("", "-builtin", "-ref")
    },
    "micro": "micro",
    "armv7": "tflite-runtime@qemu:armv7",
}
"""The runtime that each shipped profile was probed from."""


def regenerate(names: list[str]) -> None:
    if platform.machine() != "x86_64":
        raise InputError("The shipped profiles are probed from an x86_64 machine.")
    for name in names or SHIPPED:
        if name not in SHIPPED:
            raise InputError(f'There is no profile "{name}". Choose from {", ".join(SHIPPED)}.')
        with open_runtime(SHIPPED[name]) as runtime:
            write_file(path := SHIPPED_FOLDER / f"{name}.json", profile_text(probe(runtime)))
        print(path, flush=True)


if __name__ == "__main__":
    try:
        regenerate(sys.argv[1:])
    except (InputError, RuntimeFailure) as error:
        sys.exit(str(error))
