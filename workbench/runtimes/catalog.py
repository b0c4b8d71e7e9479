"""From a RUNTIME as the user writes it, ENGINE or ENGINE@PLACE, to the object that serves it."""

from dataclasses import replace

from flatbuf.errors import InputError, did_you_mean
from workbench.inputs.runtime_name import RuntimeName
from workbench.inputs.scenario import DEFAULT_TIMEOUT
from workbench.runtimes.base import Runtime
from workbench.runtimes.engines import ENGINES, LITERT, Engine
from workbench.runtimes.environments.boards import BOARDS
from workbench.runtimes.environments.pythons import environment_name
from workbench.runtimes.environments.remote import checked_host
from workbench.runtimes.places import Place, Qemu, Ssh, Venv

_PLACES = ("venv:DIR", *(f"qemu:{board}" for board in BOARDS), "ssh:HOST", "adb:SERIAL")
_ANDROID_ONLY = ("nnapi", "gpu")


def open_runtime(name: str, *, timeout: float = DEFAULT_TIMEOUT) -> Runtime:
    """Check the name, and start nothing until the runtime's `open`."""
    if not timeout > 0:
        raise InputError(f"The time limit must be above 0 seconds, not {timeout:g}.")
    kind, _, argument = name.partition(":")
    if kind == "dump":  # A path may hold an @.
        from workbench.runtimes.dump import DumpRuntime

        return DumpRuntime(name, argument)
    if kind == "profile":
        from workbench.runtimes.profiles.runtime import ProfileRuntime

        return ProfileRuntime(name, argument)
    engine, at, place = name.partition("@")
    if engine.partition(":")[0] == "ref":
        if at:
            raise _misnamed(name, "the reference kernels give the same everywhere; drop the place")
        return _reference(name, argument)
    if place.startswith("adb:") or engine.partition(":")[0] in _ANDROID_ONLY:
        return _android(name, engine, place, timeout)
    if (parts := RuntimeName.parse(name)).argument and parts.engine in ENGINES and not at:
        return _release(name, ENGINES[parts.engine], parts.argument, timeout)
    if engine not in ENGINES:
        known = [*ENGINES, "ref", *_ANDROID_ONLY]
        hint = did_you_mean(engine, known) or "`workbench runtimes` lists them."
        if kind in ("venv", "qemu", "ssh", "adb"):
            hint = f'That is a place; put an engine before it, as in "litert@{name}".'
        raise InputError(f'There is no runtime "{name}". {hint}')
    from workbench.runtimes.interpreted import InterpreterRuntime

    where = _place(name, engine, place) if at else Place()
    return InterpreterRuntime(name, ENGINES[engine], where, timeout)


def _release(name: str, engine: Engine, release: str, timeout: float) -> Runtime:
    from workbench.runtimes.interpreted import InterpreterRuntime

    if not (environment := environment_name(f"{engine.package.name}:{release}")):
        raise _misnamed(name, "the releases are tflite-runtime:2.7 to tflite-runtime:2.14")
    package = replace(engine.package, name=environment)
    return InterpreterRuntime(name, replace(engine, package=package), Place(), timeout)


def _android(name: str, engine: str, place: str, timeout: float) -> Runtime:
    from workbench.runtimes.android.adb import checked_serial
    from workbench.runtimes.android.benchmark import ROUTES, find_route
    from workbench.runtimes.android.runtime import AndroidRuntime

    if not place.startswith("adb:"):
        raise _misnamed(name, f'it needs an Android device, as in "{engine}@adb:SERIAL"')
    if not (route := find_route(engine)):
        raise _misnamed(name, f"an Android device runs {', '.join(ROUTES)} or nnapi:ACCELERATOR")
    return AndroidRuntime(name, route, checked_serial(place.removeprefix("adb:")), timeout)


def _place(name: str, engine: str, place: str) -> Place:
    kind, _, where = place.partition(":")
    if kind == "venv" and where:
        return Venv(where)
    if kind == "ssh":
        return Ssh(checked_host(where))
    if kind == "qemu" and where in BOARDS:
        if ENGINES[engine].package is not LITERT:
            raise _misnamed(name, "the emulated boards run litert, litert-builtin and litert-ref")
        return Qemu(where)
    raise _misnamed(name, f'"{place}" is not a place. Choose from {", ".join(_PLACES)}')


def _reference(name: str, rule: str) -> Runtime:
    from kernels_ref.executor import always
    from kernels_ref.registry import rule_names
    from workbench.runtimes.reference import ReferenceRuntime

    if name == "ref":
        return ReferenceRuntime(name, None)
    if rule not in (rules := rule_names()):
        hint = did_you_mean(rule, rules) or f"The rules are {', '.join(rules)}."
        raise InputError(f'Runtime "{name}": there is no rule "{rule}". {hint}')
    return ReferenceRuntime(name, always(rule))


def _misnamed(name: str, why: str) -> InputError:
    return InputError(f'Runtime "{name}": {why}.')
