"""A child process behind three pipes, none of which can block us past a deadline."""

import fcntl
import io
import os
import select
import subprocess
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

_LOG_BYTES = 1 << 14
_PIPE_BYTES = 1 << 20


class Pipes(io.RawIOBase):
    """Reads give the child's output, and raise TimeoutError after `deadline`.

    Writes are queued and never wait. The queue and the child's log move whenever we read.
    """

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        pipe = subprocess.PIPE
        self._process = process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, bufsize=0
        )
        self._streams = [s for s in (process.stdin, process.stdout, process.stderr) if s]
        self._in, self._out, self._err = (stream.fileno() for stream in self._streams)
        for descriptor in (self._in, self._out, self._err):
            os.set_blocking(descriptor, False)
        for descriptor in (self._in, self._out):
            with suppress(AttributeError, OSError):  # Linux only; it saves context switches.
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._queue: deque[memoryview] = deque()
        self._log = b""
        self._log_open = True
        self.deadline = 0.0

    def readable(self) -> bool:
        return True

    def post(self, data: Any) -> None:
        """Queue bytes, which must not change until they are answered."""
        self._queue.append(memoryview(data))

    def push(self) -> None:
        """Write as much of the queue as the pipe takes now."""
        try:
            while self._queue:
                written = os.write(self._in, self._queue[0])
                if rest := self._queue.popleft()[written:]:
                    self._queue.appendleft(rest)
        except BlockingIOError:
            pass
        except BrokenPipeError:  # The next read finds out why.
            self._queue.clear()

    def drain(self, patience: float) -> None:
        """Write the whole queue, unless the child takes none of it for `patience` seconds."""
        room = select.poll()
        room.register(self._in, select.POLLOUT)
        while self._queue and room.poll(patience * 1000):
            self.push()

    def readinto(self, buffer: Any) -> int:
        while True:
            self.push()
            with suppress(BlockingIOError):
                return os.readv(self._out, [buffer])
            self._wait()

    def take_log(self) -> str:
        """The end of what the child has printed since the last call."""
        self._read_log()
        log, self._log = self._log, b""
        return log.decode(errors="replace")

    def status(self, patience: float) -> int | None:
        """The exit status, negative for a signal; None if the child is still running."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        return self._process.returncode

    def close(self) -> None:
        if not self.closed and hasattr(self, "_streams"):
            for stream in self._streams:
                stream.close()
            self._process.kill()
            self._process.wait()
        super().close()

    def _wait(self) -> None:
        remaining = self.deadline - time.monotonic()
        if remaining <= 0:
            raise TimeoutError
        events = select.poll()
        events.register(self._out, select.POLLIN)
        if self._log_open:
            events.register(self._err, select.POLLIN)
        if self._queue:
            events.register(self._in, select.POLLOUT)
        if self._err in dict(events.poll(min(remaining, 60) * 1000)):
            self._read_log()

    def _read_log(self) -> None:
        with suppress(BlockingIOError):
            chunk = os.read(self._err, _PIPE_BYTES)
            self._log_open = bool(chunk)
            self._log = (self._log + chunk)[-_LOG_BYTES:]
