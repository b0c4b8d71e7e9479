"""Running a user's program so that neither it nor its children outlast their time."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from tempfile import TemporaryFile

_LOG_BYTES = 1 << 14


def run_supervised(command: Sequence[str], seconds: float) -> tuple[int | None, str]:
    """The exit status, None if it took too long, and the end of what it printed.

    A program that ends by itself may leave a server behind, as adb and OpenOCD do.
    """
    # A file and not a pipe, which such a server would hold open.
    with TemporaryFile() as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(min(seconds, 1e8))
        finally:
            if (status := process.poll()) is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES))
        return status, log.read().decode(errors="replace")
