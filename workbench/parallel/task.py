"""What a pool runs, and what comes back."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self, TypeAlias, TypeVar

from workbench.support.errors import InputError, RuntimeFailure

if TYPE_CHECKING:
    from workbench.parallel.runtime_cache import RuntimeCache

R = TypeVar("R", covariant=True)
T = TypeVar("T")


class Lost(RuntimeFailure):
    """A task ended its own process, or met a bug of ours."""


Outcome: TypeAlias = T | InputError | RuntimeFailure
"""What a task returned, or what it raised."""


def outcome_of(work: Callable[[], T]) -> Outcome[T]:
    try:
        return work()
    except (InputError, RuntimeFailure) as error:
        return error
    except MemoryError:
        return InputError("There is not enough memory for this model and these samples.")
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        return Lost(f"The job met a bug in the workbench, at {place}: {error!r}")


class Task(Protocol[R]):
    """It and its result are pickled."""

    def run(self, cache: "RuntimeCache") -> R: ...

    def packed(self) -> Self:
        """The same task, needing no file of this machine. It may raise InputError."""


Queues = Mapping[str | None, Iterator[tuple[int, Task[T]]]]
"""Numbered tasks, by the physical device that they occupy."""


class Pool(ABC):
    timeout: float
    """Seconds that a runtime may take over one answer."""
    is_remote = False

    @abstractmethod
    def run(self, queues: Queues[T], *, batch: int = 1) -> Iterator[tuple[int, Outcome[T]]]:
        """Outcomes as they come, with one task at a time on each device.

        Where a round trip is dear, `batch` tasks share one. `RuntimeFailure` is raised only if
        the pool itself fails.
        """

    @abstractmethod
    def close(self) -> None:
        """End every process that the pool started, busy or not."""
