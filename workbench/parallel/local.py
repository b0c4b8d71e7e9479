"""A pool of job processes on this machine."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import chain
from multiprocessing.connection import wait
from typing import Any

from workbench.parallel.process import JobProcess
from workbench.parallel.task import Outcome, Pool, Queues, T, pickled
from workbench.support.machine import usable_cores


class LocalPool(Pool):
    """Each device belongs to one process, so it gets one connection and one task at a time."""

    def __init__(self, jobs: int | None, timeout: float, *, expected: int = 0) -> None:
        """Processes for the `expected` number of tasks start now, while the caller plans."""
        self._size, self.timeout = jobs or usable_cores(), timeout
        self._processes = {slot: JobProcess(timeout) for slot in range(min(self._size, expected))}

    def run(self, queues: Queues[T], *, batch: int = 1) -> Iterator[tuple[int, Outcome[T]]]:
        devices = [queue for device, queue in queues.items() if device]
        shared = queues.get(None, iter(()))
        sources = [chain(*devices[slot :: self._size], shared) for slot in range(self._size)]
        busy: dict[JobProcess, tuple[int, int]] = {}

        def feed(slot: int) -> None:
            if numbered := next(sources[slot], None):
                process = self._process(slot)
                process.send(pickled(numbered[1]))
                busy[process] = slot, numbered[0]

        for slot in range(self._size):
            feed(slot)
        while busy:
            for process in _ready(busy):
                slot, number = busy.pop(process)
                outcome = process.receive()
                feed(slot)  # First, so that it works while we read.
                yield number, pickle.loads(outcome)

    def close(self) -> None:
        for process in self._processes.values():
            process.stop()
        for process in self._processes.values():
            process.close()

    def _process(self, slot: int) -> JobProcess:
        if slot not in self._processes or self._processes[slot].closed:
            self._processes[slot] = JobProcess(self.timeout)
        return self._processes[slot]


def _ready(processes: Iterable[Any]) -> list[Any]:
    """Wait for those that have answered or died. `wait` takes whatever has a `fileno`."""
    return wait(processes)
