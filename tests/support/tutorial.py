"""Follows docs/tutorial.md in the current folder, with the `workbench` that is on PATH.

It needs nothing but Python, so that `.ci/check-install` can run it on any installation.
"""

import platform
import re
import subprocess
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"


def follow(folder, env=None):
    """Gives the number of commands. The figures are x86-64's, so only there are they compared."""
    commands = 0
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if kind == "toml":
            Path(folder, "workbench.toml").write_text(block)
        for entry in re.split(r"(?m)^\$ ", block)[1:]:
            command, *shown = entry.splitlines()
            done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True)
            printed = done.stdout.decode().splitlines()
            assert done.returncode == shown[0].startswith("FAIL"), (command, done.stderr)
            absent = [line for line in shown if line not in (*printed, "...")]
            assert not absent or platform.machine() != "x86_64", (command, absent, printed)
            commands += 1
    return commands


if __name__ == "__main__":
    print(f"The tutorial's {follow('.')} commands give what it shows.")
