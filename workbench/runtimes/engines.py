"""The interpreter packages that the worker can drive, and the paths through each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Package:
    name: str
    """The stem of its engines' names, and its name in `workbench setup`."""
    distribution: str
    module: str
    source: str = ""
    """The module's code, if it is sent with the worker and not installed."""
    remedy: str = ""
    """What to do if that code fails to start."""


@dataclass(frozen=True)
class Engine:
    package: Package
    resolver: str | None
    """A member of `OpResolverType`; None for TFLite Micro, which has one path."""


LITERT = Package("litert", "ai-edge-litert", "ai_edge_litert.interpreter")
TFLITE_RUNTIME = Package("tflite-runtime", "tflite-runtime", "tflite_runtime.interpreter")
TENSORFLOW = Package("tensorflow", "tensorflow", "tensorflow.lite.python.interpreter")
MICRO = Package("micro", "tflite-micro", "tflite_micro.python.tflite_micro.runtime")
PACKAGES = (LITERT, TFLITE_RUNTIME, TENSORFLOW, MICRO)

_PATHS = {"": "AUTO", "-builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "-ref": "BUILTIN_REF"}

ENGINES = {
    package.name + suffix: Engine(package, resolver)
    for package in (LITERT, TFLITE_RUNTIME, TENSORFLOW)
    for suffix, resolver in _PATHS.items()
} | {"micro": Engine(MICRO, None)}
