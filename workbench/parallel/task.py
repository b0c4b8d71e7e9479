"""What a pool runs, and what comes back."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Protocol, Self, TypeAlias, TypeVar

from workbench.support import plugin_loading
from workbench.support.errors import InputError, RuntimeFailure, explained

if TYPE_CHECKING:
    from workbench.parallel.runtime_cache import RuntimeCache

R = TypeVar("R", covariant=True)
T = TypeVar("T")


Outcome: TypeAlias = T | InputError | RuntimeFailure
"""What a task returned, or what it raised."""


def outcome_of(work: Callable[[], T]) -> Outcome[T]:
    try:
        return work()
    except Exception as error:
        return explained(error)


def pickled(task: "Task[object]") -> bytes:
    """With this process's plugins, which the far end loads before it runs the task."""
    return pickle.dumps((plugin_loading.loaded, task))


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
