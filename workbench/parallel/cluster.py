"""A pool on a Dask cluster, which shares no file with this machine."""

import logging
import pickle
import re
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from workbench import __version__
from workbench.parallel import cluster_worker
from workbench.parallel.task import Outcome, Pool, Queues, T, Task, outcome_of, pickled
from workbench.support.errors import InputError, InternalError, RuntimeFailure

_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>[0-9]{1,5})")
_CONNECT_SECONDS = 10.0
_POLL_SECONDS = 1.0
# Enough that no thread waits for a round trip, and few enough that packed tasks take little room.
_BATCHES_PER_THREAD = 2


class ClusterPool(Pool):
    """Dask runs a lost worker's tasks again elsewhere."""

    is_remote = True

    def __init__(self, address: str, timeout: float) -> None:
        if not (parts := _ADDRESS.fullmatch(address)) or not 0 < int(parts["port"]) < 1 << 16:
            raise InputError(f'--scheduler "{address}": give an address such as tcp://HOST:8786.')
        try:
            self._dask = import_module("distributed")
        except ImportError:
            raise RuntimeFailure(
                "--scheduler needs Dask, which is the workbench's extra [dask]. "
                'Install it with: pip install "dask[distributed]"'
            ) from None
        for name in ("distributed", "distributed.client"):  # They log tracebacks of what we report.
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        self._address, self.timeout = address, timeout
        self._done: SimpleQueue[Any] = SimpleQueue()
        self._threads, self._counted = 0, time.monotonic()
        try:
            self._client = self._dask.Client(
                address, timeout=min(timeout, _CONNECT_SECONDS), set_as_default=False
            )
        except (OSError, TypeError) as error:  # TypeError: tls:// without certificates.
            raise RuntimeFailure(
                f"Cannot reach the Dask scheduler at {address}: {error}.\n"
                "Check the address, and that `dask scheduler` runs there."
            ) from None

    def run(self, queues: Queues[T], *, batch: int = 1) -> Iterator[tuple[int, Outcome[T]]]:
        flying: dict[Any, tuple[str | None, list[int]]] = {}
        self._count_threads()
        while True:
            for device, queue in queues.items():
                room = 1 if device else _BATCHES_PER_THREAD * max(self._threads, 1)
                room -= sum(occupied == device for occupied, _ in flying.values())
                while room > 0 and (taken := list(islice(queue, batch))):
                    packed = {}
                    for number, task in taken:
                        if isinstance(parcel := outcome_of(partial(_packed, task)), bytes):
                            packed[number] = parcel
                        else:
                            yield number, parcel
                    if packed:
                        flying[self._submit(list(packed.values()))] = device, list(packed)
                        room -= 1
            if not flying:
                return
            future = self._next_done()
            _, numbers = flying.pop(future)
            yield from zip(numbers, self._outcomes(future, len(numbers)), strict=True)

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._client.run(cluster_worker.release, self._client.id, on_error="ignore")
        with suppress(OSError):
            self._client.close()

    def _submit(self, tasks: list[bytes]) -> Any:
        arguments = self._client.id, __version__, self.timeout, tasks
        self._check_connection()
        with warnings.catch_warnings():
            # Dask advises scattering large data, but what is scattered is lost with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._client.submit(cluster_worker.run_batch, *arguments, pure=False)
        future.add_done_callback(self._done.put)
        return future

    def _next_done(self) -> Any:
        while True:
            if time.monotonic() - self._counted > _POLL_SECONDS:
                self._count_threads()
            with suppress(Empty):
                return self._done.get(timeout=_POLL_SECONDS)

    def _count_threads(self) -> None:
        """Workers come and go. Dask would wait for ever for the first."""
        self._check_connection()
        try:
            self._threads = sum(self._client.nthreads().values())
        except OSError:
            raise self._disconnected() from None
        if self._threads:
            self._counted = time.monotonic()
        elif time.monotonic() - self._counted > self.timeout:
            raise RuntimeFailure(
                f"The Dask scheduler at {self._address} had no worker for {self.timeout:g} s. "
                f"Start one with: dask worker {self._address}"
            )

    def _outcomes(self, future: Any, count: int) -> list[Any]:
        self._check_connection()
        try:
            return list(map(pickle.loads, future.result()))
        except self._dask.KilledWorker:
            return [InternalError("Each Dask worker that took this job was lost.")] * count
        except (CancelledError, OSError):
            raise self._disconnected() from None
        except Exception as error:
            raise RuntimeFailure(
                f"The Dask cluster at {self._address} cannot run our jobs: {error}\n"
                f"Install tflite-workbench {__version__} for the scheduler and every worker."
            ) from None

    def _check_connection(self) -> None:
        if self._client.status != "running":
            raise self._disconnected()

    def _disconnected(self) -> RuntimeFailure:
        return RuntimeFailure(f"The connection to the Dask scheduler at {self._address} was lost.")


def _packed(task: Task[T]) -> bytes:
    return pickled(task.packed())
