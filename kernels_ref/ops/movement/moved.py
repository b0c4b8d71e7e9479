"""The result of an operator that only copies."""

from dataclasses import dataclass

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.results import Exact, Feeds


@dataclass(eq=False)
class Moved(Exact):
    """Each element is fed by one stored value, itself, though seldom from the same index."""

    def __post_init__(self) -> None:
        self.values = np.asarray(self.values)  # A full subscript gives a scalar.
        self.feeds = itself(self.values)


def itself(values: Array) -> Feeds:
    return lambda index: {"input": np.asarray(values[index])}
