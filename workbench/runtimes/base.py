"""What every runtime offers. Any method may raise `RuntimeFailure`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from flatbuf.model import Graph, Model
from kernels_ref.executor import Trace
from kernels_ref.step import Values
from workbench.inputs.samples.base import Samples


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

    @property
    def wanted(self) -> list[int]:
        """The tensors that the job asks for, inputs and variables aside."""
        graph = self.graph
        inner = [i for i in graph.producers if i not in graph.folded] if self.every_operand else []
        given = {*graph.inputs, *self.variables}
        return [i for i in dict.fromkeys([*graph.outputs, *inner]) if i not in given]

    @property
    def variables(self) -> list[int]:
        """The variables whose values the job asks for."""
        tensors = self.graph.tensors if self.every_operand else ()
        return [index for index, tensor in enumerate(tensors) if tensor.is_variable]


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
    device: str | None = None
    """The physical device that it occupies, such as "ssh:pi"; None if it runs on this machine."""

    def own_samples(self, job: Job, given: Samples | None = None) -> Samples | None:
        """The samples that the runtime is bound to, if it cannot run any others.

        `given` are the user's own, which stand in for the inputs that the runtime lacks.
        """
        return None

    @abstractmethod
    def open(self, job: Job) -> Session: ...
