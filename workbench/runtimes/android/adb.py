"""A scratch folder on an Android device, and commands that run in it."""

import re
import shlex
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from workbench.runtimes.environments.tools import foreign_environment
from workbench.runtimes.failures import Timeout
from workbench.runtimes.logs import quoted
from workbench.runtimes.pipes import Pipes
from workbench.support.errors import InputError, RuntimeFailure

# A wireless device that was announced twice is "adb-R58M123-AbCdEf (2)._adb-tls-connect._tcp".
_SERIAL = re.compile(r"[\w\[]([\w.:%\[\]-]| \(\d+\))*", re.ASCII)
_MARK = "workbench:"

# This shell owns the folder and does nothing but wait. However our side ends, even by a pulled
# cable, the shell ends too, and takes the folder and any command that still runs in it along.
_KEEPER = (
    'folder=$(mktemp -d "${TMPDIR:-/data/local/tmp}/workbench.XXXXXX") || exit; '
    """trap 'kill -9 $(cat "$folder/pid") 2>/dev/null; rm -rf "$folder"' EXIT; """
    f"""trap exit HUP INT PIPE TERM; echo "{_MARK}$folder"; read line"""
)


def checked_serial(serial: str) -> str:
    if not _SERIAL.fullmatch(serial):
        raise InputError(f"{serial!r} is not a device's serial. `adb devices` lists them.")
    return serial


class Device:
    """Any failure closes the device, which clears what we put on it."""

    def __init__(self, name: str, serial: str, timeout: float) -> None:
        self._name, self._adb, self._timeout = name, ["adb", "-s", serial], timeout
        try:
            self._keeper = Pipes([*self._adb, "shell", _KEEPER], foreign_environment())
        except OSError as error:
            raise RuntimeFailure(
                f"{name}: cannot run adb: {error.strerror}.\nInstall Android's platform tools."
            ) from error
        try:
            self._folder = self._await_folder()
        except BaseException:
            self.close()
            raise

    @property
    def closed(self) -> bool:
        return self._keeper.closed

    def push(self, path: Path, name: str) -> None:
        self._copy("push", str(path.absolute()), f"{self._folder}/{name}")

    def pull(self, name: str, path: Path) -> None:
        self._copy("pull", f"{self._folder}/{name}", str(path.absolute()))

    def run(self, command: Sequence[str]) -> tuple[int, str]:
        """The command's exit status and all that it printed."""
        # adb's own status cannot tell a failed command from a lost device, so the shell says it.
        script = (
            f"cd {shlex.quote(self._folder)} && {{ {shlex.join(command)} 2>&1 & "
            f'echo $! >pid; wait $!; status=$?; rm pid; echo; echo "{_MARK}$status"; }}'
        )
        printed = self._call("shell", script).stdout
        log, mark, status = printed.rpartition(_MARK)
        if not mark or not status.strip().isdecimal():
            self.close()
            raise RuntimeFailure(f"{self._name}: the connection was lost.{quoted(printed)}")
        return int(status), log

    def close(self) -> None:
        if not self.closed:
            self._keeper.post(b"\n")
            self._keeper.push()
            try:
                self._keeper.status(patience=5)
            finally:
                self._keeper.close()

    def _await_folder(self) -> str:
        self._keeper.deadline = time.monotonic() + self._timeout
        try:
            for line in map(bytes.decode, self._keeper):
                if line.startswith(_MARK):
                    return line.removeprefix(_MARK).strip()
        except (TimeoutError, UnicodeDecodeError):
            pass
        self._keeper.status(patience=1)
        said = quoted(self._keeper.take_log()) or " it gives no answer."
        raise RuntimeFailure(
            f"{self._name} cannot use the device:{said}\n`adb devices` should list it as a device."
        )

    def _copy(self, verb: str, source: str, target: str) -> None:
        done = self._call(verb, source, target)
        if done.returncode:
            self.close()
            raise RuntimeFailure(f"{self._name}: adb {verb} failed:{quoted(done.stdout)}")

    def _call(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                [*self._adb, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                timeout=self._timeout,
            )
        except subprocess.TimeoutExpired:
            self.close()
            raise Timeout.after(self._name, self._timeout) from None
