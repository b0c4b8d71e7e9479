"""Python on another machine, through the user's own ssh and its configuration."""

import re
import shlex
from collections.abc import Sequence

from workbench.runtimes.engines import LITERT, TFLITE_RUNTIME, Package
from workbench.runtimes.environments.cache import Say, ready
from workbench.runtimes.environments.pythons import ENVIRONMENTS, PIP_INSTALL, own_litert
from workbench.runtimes.environments.tools import run_tool, succeeds
from workbench.support.errors import InputError

# ssh expands the name inside ProxyCommand and Match exec, so it must be harmless in a shell too.
_HOST = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@:/-]*")

# Each script is one line, so that any login shell passes it on to sh unchanged.
_FOLDER = 'folder="${XDG_CACHE_HOME:-$HOME/.cache}/tflite-workbench/$1"; shift; '
# The shell outlives Python in order to report a signal, which ssh would call a lost connection.
# A 32-bit board has only tflite-runtime's environment, in which a delegate runs as well.
_RUN = (
    _FOLDER
    + 'for python in "$folder/bin/python" "${folder%/*}/tflite-runtime/bin/python" python3; '
    'do [ -x "$python" ] && break; done; '
    '"$python" "$@"; exit $?'
)
# The system's packages stay visible: on 32-bit Pi OS its NumPy saves compiling one.
_INSTALL = (
    _FOLDER + 'set -e; proof=$1; shift; mkdir -p "${folder%/*}"; '
    'draft=$(mktemp -d "$folder.XXXXXX"); '
    """trap 'rm -rf "$draft"' EXIT; trap 'exit 1' HUP INT TERM PIPE; """
    'python3 -m venv --system-site-packages "$draft"; "$draft/bin/python" "$@"; '
    '"$draft/bin/python" -c "$proof"; rm -rf "$folder"; mv -T "$draft" "$folder"'
)


def checked_host(host: str) -> str:
    if not _HOST.fullmatch(host):
        raise InputError(
            f"{host!r} is not a host name. Write ssh:HOST or ssh:USER@HOST, "
            "and put ports and options under a Host in your ssh configuration."
        )
    return host


def remote_python(host: str, package: Package, arguments: Sequence[str]) -> list[str]:
    """Runs the environment that `set_up_host` built for the package, or else python3."""
    return _ssh(host, _RUN, package.name, *arguments)


def set_up_host(host: str, say: Say) -> str:
    """See that the host has an interpreter: LiteRT, or on 32 bits, tflite-runtime."""
    question = ["-c", "import sys;print(sys.maxsize>>32>0)"]
    remedy = f"Check that `ssh {host} python3 --version` works."
    answer = run_tool(remote_python(host, LITERT, question), f"run Python on {host}", remedy)
    package = LITERT if answer.split()[-1:] == ["True"] else TFLITE_RUNTIME
    proof = f"import {package.module}"
    if not succeeds(remote_python(host, package, ["-c", proof])):
        known = ENVIRONMENTS.get(package.name)
        requirements = known.requirements if known else (own_litert(),)
        say(f"Installing {', '.join(requirements)} on {host}")
        command = _ssh(host, _INSTALL, package.name, proof, *PIP_INSTALL, *requirements)
        remedy = "The host needs python3-venv, free space and access to a package index."
        run_tool(command, f"install {package.distribution} on {host}", remedy)
    return ready(host, None, f"--runtime {package.name}@ssh:{host}")


def _ssh(host: str, script: str, *arguments: str) -> list[str]:
    remote = shlex.join(["sh", "-c", script, "workbench", *arguments])
    return ["ssh", "-T", "-o", "RemoteCommand=none", "--", host, remote]
