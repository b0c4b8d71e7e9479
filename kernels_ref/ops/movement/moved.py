"""The result of an operator that only copies."""

from dataclasses import dataclass

from kernels_ref.results import Exact


@dataclass(eq=False)
class Moved(Exact):
    """Each element is fed by one stored value, itself, though seldom from the same index."""

    def __post_init__(self) -> None:
        values = self.values
        self.feeds = lambda index: {"copied value": values[(*index, ...)]}
