"""Running the installers that set-ups are made of."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from workbench.runtimes.logs import quoted
from workbench.support.errors import RuntimeFailure

Command = Sequence[str | Path]


def run_tool(command: Command, purpose: str, remedy: str = "") -> str:
    """What the command printed. `purpose` completes "Could not …" if it fails."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=foreign_environment(),
        )
    except OSError as error:
        said = f" {command[0]}: {error.strerror}"
    else:
        if done.returncode == 0:
            return done.stdout
        said = quoted(done.stdout, done.stderr) or f" exit status {done.returncode}"
    raise RuntimeFailure(f"Could not {purpose}:{said}\n{remedy}".rstrip())


def succeeds(command: Command) -> bool:
    try:
        run_tool(command, "run it")
    except RuntimeFailure:
        return False
    return True


def foreign_environment() -> dict[str, str]:
    """Our environment, less what would lead another Python to our packages or our CPU's BLAS."""
    ours = ("PYTHONPATH", "PYTHONHOME", "OPENBLAS_CORETYPE")
    return {name: value for name, value in os.environ.items() if name not in ours}
