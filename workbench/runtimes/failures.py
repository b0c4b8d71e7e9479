"""The ways in which a working runtime fails on a model.

A plain `RuntimeFailure` means that the runtime itself is missing or out of reach.
"""

import signal
from typing import Self

from workbench.support.errors import RuntimeFailure


class ModelFailure(RuntimeFailure):
    """This model failed, and the runtime can go on with the next."""


class Refusal(ModelFailure):
    """The runtime declined the model or a sample, and said why."""


class Crash(ModelFailure):
    """The runtime's process died."""


class Timeout(ModelFailure):
    """The runtime gave no answer within the time limit."""

    @classmethod
    def after(cls, name: str, seconds: float, log: str = "") -> Self:
        return cls(
            f"{name} did not answer within {seconds:g} s and was stopped.{log}\n"
            "If it only needs longer, raise --timeout."
        )


def refuses_the_model(failure: RuntimeFailure | None) -> bool:
    """A kernel whose allocation fails refuses too, but on a larger machine it would not."""
    return isinstance(failure, Refusal) and "memory" not in str(failure).lower()


def ending(status: int | None) -> str:
    """Completes "It …" for a process that ended too soon."""
    if not status:
        return "stopped before its answer was complete"
    number = -status if status < 0 else status - 128  # A remote shell adds 128.
    if number not in set(signal.Signals):
        return f"exited with status {status}"
    cause = " (is memory short?)" if number == signal.SIGKILL else ""
    return f"was killed by {signal.Signals(number).name}{cause}"
