"""What every runtime offers. Any method may raise `RuntimeFailure`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from kernels_ref.executor import Trace
from kernels_ref.step import Values
from workbench.inputs.job import Job
from workbench.inputs.samples.base import Samples


@dataclass
class RuntimeInfo:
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

    info: RuntimeInfo

    def start(self, inputs: Values, samples: int) -> None:
        """Set about the batch that the next `run` will ask for, if that can go on meanwhile."""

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
    runs_any_model = False
    """Whether it can run models other than the user's, such as a loop's body by itself."""

    def own_samples(self, job: Job, given: Samples | None = None) -> Samples | None:
        """The samples that the runtime is bound to, if it cannot run any others.

        `given` are the user's own, which stand in for the inputs that the runtime lacks.
        """
        return None

    @abstractmethod
    def open(self, job: Job) -> Session: ...
