"""What every runtime offers. Any method may raise `RuntimeFailure`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from flatbuf.model import Graph, Model
from kernels_ref.executor import Trace
from kernels_ref.step import Values

DEFAULT_TIMEOUT = 300.0
"""Seconds that a runtime may take over one answer."""


@dataclass(frozen=True, eq=False)
class Job:
    model: Model
    content: bytes
    """The model's file, byte for byte: the untouched run uses it."""
    graph_index: int = 0
    every_operand: bool = True
    """Whether traces hold every operand that is not a constant, or only the outputs."""
    sequence: bool = False
    resized: bool = False
    """Whether the inputs' shapes in `model` were changed from those in `content`."""

    @property
    def graph(self) -> Graph:
        return self.model.graphs[self.graph_index]


@dataclass
class About:
    """What a session knows of its runtime. It is complete once a batch has run."""

    version: str = ""
    machine: str = ""
    delegated: frozenset[int] | None = None
    """The indices of the operators that a delegate ran; None if that is unknown."""
    details: Mapping[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class _Closing:
    def close(self) -> None:
        """Release processes, connections and files. It never raises, and can be repeated."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Session(_Closing, ABC):
    """One job on one runtime. Batches arrive in order."""

    about: About

    @abstractmethod
    def run(self, inputs: Values, samples: int) -> Trace:
        """Run a batch. Whatever the job asks for is in the trace's `values` or its `missing`.

        An output that tapping changed is in both: `values` has what the tapped run gave.
        """


class Runtime(_Closing, ABC):
    """Serves one session after another, and recovers from a session that crashed."""

    name: str
    """The RUNTIME as the user wrote it."""

    @abstractmethod
    def open(self, job: Job) -> Session: ...
