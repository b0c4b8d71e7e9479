"""What the catalog knows of an engine: its names, its places, and how to open and prepare it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from workbench.inputs.runtime_name import RuntimeName
from workbench.runtimes.base import Runtime
from workbench.runtimes.environments.cache import Say
from workbench.support.errors import InputError

HERE = None
"""The place of a name that has none."""


@dataclass(frozen=True)
class Backend:
    names: tuple[str, ...]
    """Each is ENGINE or ENGINE:ARGUMENT. An argument in capitals stands for any."""
    open: Callable[[RuntimeName, float], Runtime]
    """Takes the time limit too. It checks the name, and starts nothing."""
    checks: Mapping[str, Callable[[], str]]
    """Its lines in `workbench runtimes`. Each gives a remark, or raises RuntimeFailure."""
    places: tuple[str | None, ...] = (HERE,)
    set_ups: Mapping[str, Callable[[Say], str]] = field(default_factory=dict)
    """By their names in `workbench setup`. Each returns a sentence on how to use what it built."""


def misnamed(name: RuntimeName, why: str) -> InputError:
    return InputError(f'Runtime "{name}": {why}.')
