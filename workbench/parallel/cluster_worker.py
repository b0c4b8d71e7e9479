"""What runs on a Dask worker. Each thread has a job process, so no task can end the worker."""

import threading

from workbench import __version__
from workbench.parallel.process import JobProcess
from workbench.support.errors import RuntimeFailure

_lock = threading.Lock()
_idle: dict[str, list[JobProcess]] = {}
"""By client."""
_busy: dict[JobProcess, str] = {}
_released: set[str] = set()


def run_batch(client: str, version: str, timeout: float, tasks: list[bytes]) -> list[bytes]:
    if version != __version__:
        raise RuntimeFailure(f"it has tflite-workbench {__version__}, and this is {version}")
    return [_run(client, timeout, task) for task in tasks]


def release(client: str) -> None:
    """End a client's processes, and start no more for it."""
    with _lock:
        _released.add(client)
        idle = _idle.pop(client, [])
        for process in (*idle, *(p for p, owner in _busy.items() if owner == client)):
            process.stop()
    for process in idle:
        process.close()


def _run(client: str, timeout: float, task: bytes) -> bytes:
    process = _borrow(client, timeout)
    process.send(task)
    outcome = process.receive()
    with _lock:
        del _busy[process]
        if not process.closed and client not in _released:
            _idle.setdefault(client, []).append(process)
            return outcome
    process.close()
    return outcome


def _borrow(client: str, timeout: float) -> JobProcess:
    with _lock:
        if client in _released:
            raise RuntimeFailure("the run was over")
        if _idle.get(client):
            process = _idle[client].pop()
        else:
            # A client that was killed released nothing: its processes make room for new ones.
            if spare := next(filter(None, _idle.values()), None):
                spare.pop().close()
            process = JobProcess(timeout)
        _busy[process] = client
    return process
