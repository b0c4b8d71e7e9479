"""Our end of one worker process: its requests, its answers, and the ways in which it ends."""

import io
import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from flatbuf.dtype import Array
from flatbuf.tflite.patch import Pieces
from workbench.runtimes import worker
from workbench.runtimes.engines import Package
from workbench.runtimes.failures import Crash, Refusal, Timeout, ending
from workbench.runtimes.logs import quoted
from workbench.runtimes.pipes import Pipes
from workbench.runtimes.places import Place
from workbench.support.errors import RuntimeFailure

Message = dict[str, Any]

# Reads the worker's source from the pipe, so nothing is installed or left at the far end.
# The working directory leaves the path, since a numpy.py there is not ours to run.
_BOOT = "import os,sys;sys.path[:]=filter(None,sys.path);os.environ['OPENBLAS_NUM_THREADS']='1';"
_MODULE = (
    "m=sys.modules[sys.argv[1]]=type(sys)(sys.argv[1]);exec(sys.stdin.buffer.read({size}),vars(m));"
)
_RUN = "exec(compile(sys.stdin.buffer.read({size}),'workbench-worker','exec'))"
_LEAST_START_SECONDS = 60.0
_DELIVERY_SECONDS = 1.0
_PYTHON_RAISED = 1


class Client:
    """Starts a worker without waiting for it. Any failure but a refusal closes the client."""

    def __init__(self, name: str, package: Package, place: Place, timeout: float) -> None:
        self._name, self._package, self._place, self._timeout = name, package, place, timeout
        module, source = package.source.encode(), Path(worker.__file__).read_bytes()
        boot = _BOOT + _MODULE.format(size=len(module)) * bool(module)
        command = place.command(
            package, ["-c", boot + _RUN.format(size=len(source)), package.module]
        )
        try:
            self._pipes = Pipes(command, place.environment(package))
        except OSError as error:
            raise RuntimeFailure(f"{name}: cannot run {command[0]}: {error.strerror}") from error
        self._answers = io.BufferedReader(self._pipes, 1 << 16)
        self._greeting: Message | None = None
        self.log = ""
        """What the worker printed over its last answer."""
        self._pipes.post(module + source)
        self._pipes.push()

    @property
    def closed(self) -> bool:
        return self._pipes.closed

    def greeting(self) -> Message:
        """The runtime's "version" and "machine". It waits until the worker is ready."""
        if self._greeting is None:
            self._greeting, _ = self._receive(self._timeout + self._start_allowance())
        return self._greeting

    def tell(
        self, request: Message, arrays: Mapping[str, Sequence[Array]], file: Pieces = ()
    ) -> None:
        patience = math.ceil(min(self._timeout, 1e8)) + 5
        request = {**request, "patience": patience, "bytes": sum(map(len, file))}
        worker.send(self._pipes.post, request, arrays)
        for piece in file:
            self._pipes.post(piece)
        self._pipes.push()

    def deliver(self) -> None:
        """Otherwise, what the pipe cannot hold of a `tell` stays here until the next `ask`."""
        self._pipes.drain(_DELIVERY_SECONDS)

    def ask(
        self, request: Message, arrays: Mapping[str, Sequence[Array]]
    ) -> tuple[Message, dict[str, Array]]:
        self.log = ""
        self.tell(request, arrays)
        self.greeting()
        answer, values = self._receive(self._timeout)
        self.log = log = self._pipes.take_log()
        if "refused" in answer:
            raise Refusal(f"{self._name} refused the model:{quoted(log, answer['refused'])}")
        return answer, values

    def close(self) -> None:
        self._pipes.close()

    def _start_allowance(self) -> float:
        """A short limit is meant for models; importing TensorFlow should not count against it."""
        return 0 if self._place.device else max(0, _LEAST_START_SECONDS - self._timeout)

    def _receive(self, seconds: float) -> tuple[Message, dict[str, Array]]:
        self._pipes.deadline = time.monotonic() + seconds
        try:
            try:
                if self._greeting is None:
                    self._skip_to_greeting()
                return worker.receive(self._answers)
            except TimeoutError:
                raise self._overdue(seconds) from None
            except (EOFError, ValueError, LookupError, TypeError, MemoryError) as error:
                raise self._ended(error) from None
        except BaseException:  # Ctrl-C too: the rest of this answer would pass for the next.
            self.close()
            raise

    def _skip_to_greeting(self) -> None:
        while not (line := self._answers.readline(1 << 16)).endswith(worker.GREETING):
            if not line:
                raise EOFError
            if time.monotonic() > self._pipes.deadline:
                raise TimeoutError

    def _overdue(self, seconds: float) -> RuntimeFailure:
        overdue = Timeout.after(self._name, seconds, quoted(self._pipes.take_log()))
        # A worker that never greeted has not seen the model, so the model is not to blame.
        return overdue if self._greeting else RuntimeFailure(str(overdue))

    def _ended(self, error: Exception) -> RuntimeFailure:
        status = self._pipes.status(patience=5 if isinstance(error, EOFError) else 0.5)
        log = self._pipes.take_log()
        if self._greeting is None:
            said = quoted(log) or f" it {ending(status)}."
            remedy = self._place.remedy(self._package, status)
            if status == _PYTHON_RAISED:
                remedy = self._package.remedy or remedy
            return RuntimeFailure(f"{self._name} could not start:{said}\n{remedy}")
        if self._place.lost(status):
            return RuntimeFailure(f"{self._name}: the connection was lost.{quoted(log)}")
        if status is None and not isinstance(error, EOFError):
            return RuntimeFailure(f"{self._name} sent a garbled answer: {error}.{quoted(log)}")
        return Crash(f"{self._name} crashed: it {ending(status)}.{quoted(log)}")
