"""Runs the `workbench` program as a user does."""

import os
import subprocess
import sys

from tests.support.needs import ROOT


def workbench(*arguments, cwd=None, env=None, expect=0):
    """Check the exit code, unless `expect` is None, and that there is no traceback."""
    done = subprocess.run(
        [sys.executable, "-m", "workbench", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert "a bug of its own" not in done.stdout + done.stderr, done.stderr
    assert expect in (None, done.returncode), (done.returncode, done.stdout, done.stderr)
    return done
