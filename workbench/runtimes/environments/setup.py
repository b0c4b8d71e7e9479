"""`workbench setup WHAT`: which set-up a name stands for."""

from flatbuf.errors import InputError, did_you_mean
from workbench.runtimes.engines import LITERT
from workbench.runtimes.environments.boards import BOARDS, set_up_board
from workbench.runtimes.environments.cache import Say
from workbench.runtimes.environments.pythons import ENVIRONMENTS, set_up_environment
from workbench.runtimes.environments.remote import checked_host, set_up_host


def set_up(what: str, say: Say) -> str:
    """Prepare an environment unless it is ready, and return a sentence on how to use it."""
    kind, _, where = what.partition(":")
    if what in ENVIRONMENTS:
        folder = set_up_environment(what, say)
        use = "workbench quantize" if what == "quantizer" else f"--runtime {what}"
        return f"{what} is ready in {folder}. Use it with: {use}"
    if kind == "qemu" and where in BOARDS:
        folder = set_up_board(where, say)
        return f"{what} is ready in {folder}. Use it with: --runtime litert@{what}"
    if kind == "ssh":
        package = set_up_host(checked_host(where), say)
        return f"{where} is ready. Use it with: --runtime {package.name}@{what}"
    if what.partition("-")[0] in (LITERT.name, "ref"):
        raise InputError(f"{what} comes with the workbench, and needs no set-up.")
    known = [*ENVIRONMENTS, *(f"qemu:{board}" for board in BOARDS), "ssh:HOST"]
    hint = did_you_mean(what, known) or f"Choose from {', '.join(known)}."
    raise InputError(f'There is no set-up "{what}". {hint}')
