"""Our end of a job process, which runs one task after another and may die of any of them."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Pipe
from tempfile import TemporaryFile

from workbench.runtimes.failures import ending
from workbench.runtimes.logs import quoted
from workbench.support.errors import InternalError, RuntimeFailure

# Not `multiprocessing`: a Dask worker may not start those, and has threads that forbid a fork.
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; from workbench.parallel.serving import serve; "
    "serve(int(sys.argv[1]), float(sys.argv[2]))"
)
_SECONDS_TO_TIDY = 15
_LOG_BYTES = 1 << 12


class JobProcess:
    """Tasks and outcomes pass through it pickled. It is `closed` once it has died."""

    def __init__(self, timeout: float) -> None:
        try:
            self._log = TemporaryFile()  # noqa: SIM115
            self._connection, theirs = Pipe()
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _BOOT, str(theirs.fileno()), str(timeout), *sys.path],
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=[theirs.fileno()],
                    env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
                )
        except OSError as error:
            raise RuntimeFailure(f"Cannot start a process for a job: {error}.") from error

    @property
    def closed(self) -> bool:
        return self._connection.closed

    def fileno(self) -> int:
        return self._connection.fileno()

    def send(self, task: bytes) -> None:
        with suppress(OSError):  # `receive` finds out why.
            self._connection.send_bytes(task)

    def receive(self) -> bytes:
        try:
            return self._connection.recv_bytes()
        except (EOFError, OSError):
            status = self._wait()
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_BYTES))
        said = quoted(self._log.read().decode(errors="replace"))
        self.close()
        return pickle.dumps(InternalError(f"The job's own process {ending(status)}.{said}"))

    def stop(self) -> None:
        """Ask it to close its runtimes and end, without waiting. Any thread may call this."""
        self._process.terminate()

    def close(self) -> None:
        self.stop()
        self._connection.close()
        self._log.close()
        self._wait()

    def _wait(self) -> int:
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(_SECONDS_TO_TIDY)
        self._process.kill()
        return self._process.wait()
