"""A DEVICE as the user writes it."""

import re
from dataclasses import dataclass
from typing import Literal

from flatbuf.errors import InputError, did_you_mean
from flatbuf.versions import Release
from flatbuf.wording import quoted
from workbench.linting.nnapi.levels import parse_level

OLDEST, NEWEST = Release(2, 7), Release(2, 23)
"""The releases that the tables were measured on. The newest is LiteRT 2.4."""

ETHOS_U = (
    *(f"ethos-u55-{macs}" for macs in (32, 64, 128, 256)),
    *(f"ethos-u65-{macs}" for macs in (256, 512)),
    *(f"ethos-u85-{macs}" for macs in (128, 256, 512, 1024, 2048)),
)
_FORMS = "micro, tflite, tflite:VERSION, compiled-model, nnapi:LEVEL or an NPU like ethos-u55-128"


@dataclass(frozen=True)
class Device:
    name: str
    kind: Literal["micro", "tflite", "compiled-model", "nnapi", "ethos-u"]
    release: Release = NEWEST
    level: int = 0
    """NNAPI's."""

    @property
    def runs_micro(self) -> bool:
        return self.kind in ("micro", "ethos-u")


def parse_device(text: str) -> Device:
    name = text.strip().lower()
    kind, colon, argument = name.partition(":")
    if name == "micro":
        return Device(name, "micro")
    if name == "compiled-model":
        return Device(name, "compiled-model")
    if name in ETHOS_U:
        return Device(name, "ethos-u")
    if kind == "tflite":
        return Device(name, "tflite", _release(argument) if colon else NEWEST)
    if kind == "nnapi":
        if not re.fullmatch("[0-9]{1,9}", argument):
            raise InputError(f"Device {quoted(text)}: give an Android API level, as in nnapi:30.")
        return Device(name, "nnapi", level=parse_level(int(argument)))
    hint = did_you_mean(name, ["micro", "tflite", "compiled-model"]) or f"Give {_FORMS}."
    if name.startswith("ethos"):
        hint = f"Vela's configurations are {', '.join(ETHOS_U)}."
    raise InputError(f"There is no device {quoted(text)}. {hint}")


def release_in(version: str) -> Release | None:
    """Of a package's version, such as "2.9.1". Patches add no kernels."""
    found = re.match(r"([0-9]{1,3})\.([0-9]{1,3})(?![0-9])", version)
    return Release(int(found[1]), int(found[2])) if found else None


def _release(version: str) -> Release:
    release = release_in(version) if re.fullmatch(r"[0-9]+(\.[0-9]+){1,2}", version) else None
    if release is None or not OLDEST <= release <= NEWEST:
        raise InputError(
            f"There are no tables for TFLite {quoted(version)}. Give a release of TensorFlow from "
            f'{OLDEST} to {NEWEST}, as in tflite:2.14. For today\'s LiteRT, give "tflite" alone.'
        )
    return release
