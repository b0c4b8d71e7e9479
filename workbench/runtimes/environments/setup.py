"""`workbench setup WHAT`: which set-up a name stands for."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from flatbuf.errors import InputError, did_you_mean
from workbench.runtimes.engines import LITERT
from workbench.runtimes.environments.boards import BOARDS, set_up_board
from workbench.runtimes.environments.cache import Say
from workbench.runtimes.environments.pythons import (
    ENVIRONMENTS,
    environment_name,
    set_up_environment,
)
from workbench.runtimes.environments.remote import checked_host, set_up_host


def set_up(names: Sequence[str], say: Say) -> Iterator[str]:
    """Prepare each environment unless it is ready, and give a sentence on how to use it.

    Every name is checked before anything is built.
    """
    for build in [_builder(name) for name in dict.fromkeys(names)]:
        yield build(say)


def _builder(what: str) -> Callable[[Say], str]:
    kind, _, where = what.partition(":")
    if name := environment_name(what):
        return lambda say: _ready(what, set_up_environment(name, say), ENVIRONMENTS[name].use)
    if kind == "qemu" and where in BOARDS:
        return lambda say: _ready(what, set_up_board(where, say), f"--runtime litert@{what}")
    if kind == "ssh":
        host = checked_host(where)
        return lambda say: _ready(host, None, f"--runtime {set_up_host(host, say).name}@{what}")
    if what.partition("-")[0] in (LITERT.name, "ref"):
        raise InputError(f"{what} comes with the workbench, and needs no set-up.")
    known = [*ENVIRONMENTS, *(f"qemu:{board}" for board in BOARDS), "ssh:HOST"]
    hint = did_you_mean(what, known) or f"Choose from {', '.join(known)}."
    raise InputError(f'There is no set-up "{what}". {hint}')


def _ready(what: str, folder: Path | None, use: str) -> str:
    return f"{what} is ready{f' in {folder}' if folder else ''}. Use it with: {use}"
