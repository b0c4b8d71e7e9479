"""The registered engines, and the way from a RUNTIME as the user writes it to the one it names."""

import re
from collections.abc import Sequence

from flatbuf.errors import InputError, did_you_mean
from workbench.inputs.runtime_name import PLACES, RuntimeName
from workbench.inputs.scenario import DEFAULT_TIMEOUT
from workbench.runtimes.backend import HERE, Backend, misnamed
from workbench.runtimes.backends import (
    android,
    command,
    compiled,
    delegate,
    gpu,
    interpreters,
    own,
    tosa,
)
from workbench.runtimes.base import Runtime
from workbench.runtimes.function import Function, Load

BACKENDS: list[Backend] = []

_PLUGIN_NAME = re.compile(r"[a-z][a-z0-9_.-]*(:[a-z0-9][a-z0-9_.-]*)?")


def register_runtime(name: str, load: Load, *, requires: Sequence[str] = ()) -> None:
    """Make `name` a RUNTIME. It runs in a process of its own, so it may crash or hang.

    `load` takes a model's bytes, and returns a function from one sample's input arrays to its
    output arrays, both in the model's order. Either may raise to refuse the model, or raise
    `RuntimeFailure` if the device is out of reach. `requires` are pip's arguments for an
    environment that `workbench setup NAME` builds, whose packages `load` can then import.
    """
    if not _PLUGIN_NAME.fullmatch(name) or name.partition(":")[0] in PLACES:
        raise InputError(f'"{name}" cannot name a runtime. Write it like "my-npu" or "my-npu:v2".')
    if isinstance(requires, str):
        raise InputError(f'Runtime "{name}": `requires` is a list, such as [{requires!r}].')
    register(Function(name, load, tuple(requires)).backend())


def register(backend: Backend) -> None:
    for name in map(RuntimeName.parse, backend.names):
        if any(set(backend.places) & set(other.places) for other in _serving(name)):
            raise InputError(f'There is already a runtime "{name}".')
    BACKENDS.append(backend)


def open_runtime(name: str, *, timeout: float = DEFAULT_TIMEOUT) -> Runtime:
    """Check the name, and start nothing until the runtime's `open`."""
    if not timeout > 0:
        raise InputError(f"The time limit must be above 0 seconds, not {timeout:g}.")
    parts = RuntimeName.parse(name)
    if not (backends := _serving(parts)):
        raise InputError(f'There is no runtime "{name}". {_hint(parts)}')
    for backend in backends:
        if parts.place in backend.places and (parts.where or parts.place is HERE):
            return backend.open(parts, timeout)
    raise misnamed(parts, _elsewhere(parts, {p for backend in backends for p in backend.places}))


def _serving(name: RuntimeName) -> list[Backend]:
    def covers(known: RuntimeName) -> bool:
        any_argument = name.argument is not None and (known.argument or "").isupper()
        return known.engine == name.engine and (any_argument or known.argument == name.argument)

    return [each for each in BACKENDS if any(covers(RuntimeName.parse(n)) for n in each.names)]


def _hint(name: RuntimeName) -> str:
    if name.engine in PLACES:
        return f'That is a place; put an engine before it, as in "litert@{name}".'
    known = dict.fromkeys(known for backend in BACKENDS for known in backend.names)
    if forms := [form for form in known if RuntimeName.parse(form).engine == name.engine]:
        return f"Write {' or '.join(forms)}."
    return did_you_mean(name.engine, known) or "`workbench runtimes` lists them."


def _elsewhere(name: RuntimeName, places: set[str | None]) -> str:
    engine = RuntimeName(name.engine, name.argument)
    if places == {HERE}:
        return f"{engine} runs only on this machine; drop the place"
    forms = [str(engine)] * (HERE in places)
    forms += (f"{engine}@{kind}:{where}" for kind, where in PLACES.items() if kind in places)
    return f"write {' or '.join(forms)}"


for _module in (own, interpreters, compiled, gpu, tosa, delegate, command, android):
    for _backend in _module.BACKENDS:
        register(_backend)
