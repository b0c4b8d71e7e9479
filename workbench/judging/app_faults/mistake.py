"""One usual mistake of an app, with its cure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from flatbuf.dtype import Array
from workbench.reports.report import AppFault
from workbench.support.text import printable

BY_NAME = "outputs = interpreter.get_signature_runner()(**inputs)  # both by name"
IN_TURN = "fill(input); interpreter.Invoke(); read(output);  // in this order, each time"


@dataclass(frozen=True)
class Mistake:
    kind: str
    account: str
    """What the app did, to follow "The app"."""
    cure: str
    """The line of C or Python that is right."""
    apply: Callable[[Array], Array] = np.asarray
    """From the right values, sample axis first, to the mistaken ones."""


def made(mistakes: Sequence[Mistake], values: Array) -> Array:
    for mistake in mistakes:
        values = mistake.apply(values)
    return values


def faults(mistakes: Sequence[Mistake], *sentences: str, cost: str) -> list[AppFault]:
    """Of mistakes that were made together."""
    shared = cost if len(mistakes) == 1 else f"Together: {cost}"
    return [fault(mistake, *sentences, shared) for mistake in mistakes]


def fault(mistake: Mistake, *sentences: str) -> AppFault:
    """The cure is the message's second line."""
    said = printable(" ".join((f"The app {mistake.account}.", *sentences)))
    return AppFault(mistake.kind, f"{said} This is right:\n{mistake.cure}")
