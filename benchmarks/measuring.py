"""Times and weighs whole processes, their children included."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# The first two would pin OpenBLAS to another CPU's kernels. The third would time the compiler.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Command:
    words: Sequence[str | Path | int]
    folder: Path
    cores: int = 1

    def start(self, **variables: str) -> subprocess.Popen[bytes]:
        environment = {k: v for k, v in os.environ.items() if k not in _UNSET} | variables
        cores = sorted(os.sched_getaffinity(0))[: self.cores]
        with (self.folder / "stdout").open("wb") as out, (self.folder / "stderr").open("wb") as err:
            return subprocess.Popen(
                list(map(str, self.words)),
                cwd=self.folder,
                env=environment,
                stdout=out,
                stderr=err,
                preexec_fn=lambda: os.sched_setaffinity(0, cores),
            )

    def finish(self, process: subprocess.Popen[bytes]) -> str:
        """Its standard output."""
        if process.wait():
            said = (self.folder / "stderr").read_text()
            raise SystemExit(
                f"{' '.join(map(str, self.words))} exited {process.returncode}\n{said}"
            )
        return (self.folder / "stdout").read_text()

    def run(self) -> str:
        return self.finish(self.start())


@dataclass(frozen=True)
class Timing:
    seconds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        return f"{self.median:.2f} s ({min(self.seconds):.2f}–{max(self.seconds):.2f})"


def timed(commands: Sequence[Command], repeats: int) -> list[Timing]:
    """The commands take turns, so that a drift in the machine's speed falls on all alike."""
    timings = [Timing([]) for _ in commands]
    for _ in range(repeats):
        for command, timing in zip(commands, timings, strict=True):
            start = time.perf_counter()
            command.run()
            timing.seconds.append(time.perf_counter() - start)
    return timings


@dataclass(frozen=True)
class Footprint:
    memory: int
    """The most bytes that were seen resident in all the processes at once."""
    largest: int
    """The highest peak of any one process."""
    temporary: int
    """The most bytes that were seen in temporary files at once."""


def footprint(command: Command) -> Footprint:
    memory = largest = temporary = 0
    with tempfile.TemporaryDirectory() as scratch:
        process = command.start(TMPDIR=scratch)
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error, OSError):
                family = [root, *root.children(recursive=True)]
                memory = max(memory, sum(p.memory_info().rss for p in family))
                largest = max(largest, *(_peak(p.pid) for p in family))
                temporary = max(temporary, sum(_temporary_bytes(p.pid, scratch) for p in family))
                temporary = max(temporary, sum(f.stat().st_size for f in Path(scratch).rglob("*")))
            time.sleep(_POLL_SECONDS)
        command.finish(process)
    return Footprint(max(memory, largest), largest, temporary)


def _peak(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) << 10 for line in lines if line.startswith("VmHWM")), 0)


def _temporary_bytes(pid: int, scratch: str) -> int:
    """In open files, since a temporary one may have no name."""
    opened = Path(f"/proc/{pid}/fd").iterdir()
    return sum(fd.stat().st_size for fd in opened if str(fd.readlink()).startswith(scratch))
