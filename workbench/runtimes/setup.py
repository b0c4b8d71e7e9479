"""`workbench setup WHAT…`: which set-up a name stands for."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from flatbuf.errors import InputError, did_you_mean
from workbench.inputs.runtime_name import RuntimeName
from workbench.runtimes.backend import HERE
from workbench.runtimes.catalog import BACKENDS
from workbench.runtimes.engines import ENGINES, LITERT
from workbench.runtimes.environments.cache import Say
from workbench.runtimes.environments.pythons import ENVIRONMENTS, set_up_environment
from workbench.runtimes.environments.remote import checked_host, set_up_host


def set_up(names: Sequence[str], say: Say) -> Iterator[str]:
    """Prepare each environment unless it is ready, and give a sentence on how to use it.

    Every name is checked before anything is built.
    """
    for build in [_builder(name) for name in dict.fromkeys(names)]:
        yield build(say)


def _builder(what: str) -> Callable[[Say], str]:
    known: dict[str, Callable[[Say], str]] = {
        name: partial(set_up_environment, environment) for name, environment in ENVIRONMENTS.items()
    }
    known |= {name: build for backend in BACKENDS for name, build in backend.set_ups.items()}
    parts = RuntimeName.parse(what)
    if what in known:
        return known[what]
    if parts.engine == "ssh":
        return partial(set_up_host, checked_host(what.removeprefix("ssh").removeprefix(":")))
    for backend in (each for each in BACKENDS if what in each.names and HERE in each.places):
        if parts.engine in backend.set_ups:
            return backend.set_ups[parts.engine]
        if not backend.set_ups or ENGINES[what].package is LITERT:
            return lambda say: f"{what} needs no set-up."
    hint = did_you_mean(what, known) or f"Choose from {', '.join(known)} or ssh:HOST."
    raise InputError(f'There is no set-up "{what}". {hint}')
