"""The far end of a job process."""

import os
import pickle
import signal
import threading
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import NoReturn

from workbench.parallel.runtime_cache import RuntimeCache
from workbench.parallel.task import outcome_of
from workbench.support.plugin_loading import load_same
from workbench.support.tuning import tune_process


def serve(descriptor: int, timeout: float) -> None:
    """Answer tasks until a signal comes, or the parent is gone."""
    tune_process()
    connection = Connection(descriptor)
    tasks: SimpleQueue[bytes] = SimpleQueue()
    signal.signal(signal.SIGTERM, _unwind)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, _unwind)
    threading.Thread(target=_listen, args=(connection, tasks), daemon=True).start()
    try:
        with closing(RuntimeCache(timeout)) as cache:
            while True:
                connection.send_bytes(pickle.dumps(outcome_of(partial(_run, tasks.get(), cache))))
    except _Stopped as stopped:
        os._exit(128 + stopped.args[0])  # The interpreter's own clean-up is slow, and needless.


class _Stopped(BaseException):
    pass


def _unwind(number: int, frame: object) -> NoReturn:
    for later in (signal.SIGINT, signal.SIGTERM):  # They would cut the closing of runtimes short.
        signal.signal(later, lambda number, frame: None)
    raise _Stopped(number)


def _listen(connection: Connection, tasks: SimpleQueue[bytes]) -> None:
    """On a thread of its own, so that even a busy process notices that its parent was killed."""
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    with suppress(EOFError, OSError):
        while True:
            tasks.put(connection.recv_bytes())
    os.kill(os.getpid(), signal.SIGTERM)


def _run(parcel: bytes, cache: RuntimeCache) -> object:
    plugins, task = pickle.loads(parcel)
    load_same(plugins)
    return task.run(cache)
