"""What PyPI does not have, from conda-forge, with the user's own micromamba or conda."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from workbench.runtimes.environments.cache import Say, cache_folder, contents, ensure
from workbench.runtimes.environments.tools import run_tool
from workbench.support.errors import RuntimeFailure

_PREFIX = "conda"


def find_conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def conda_prefix(name: str) -> Path | None:
    """Where a finished set-up put its packages."""
    return None if contents(name) is None else cache_folder() / name / _PREFIX


def set_up_conda(
    name: str,
    packages: Sequence[str],
    proof: str,
    say: Say,
    finish: Callable[[Path], None] = lambda prefix: None,
) -> Path:
    """The prefix. `proof` is a file that it must hold."""

    def build(folder: Path) -> None:
        if not (conda := find_conda()):
            raise RuntimeFailure(f"{name} comes from conda-forge. Install micromamba or conda.")
        say(f"Installing {', '.join(packages)} from conda-forge in {folder}")
        create = [conda, "create", "--quiet", "--yes", f"--prefix={folder / _PREFIX}"]
        source = ["--override-channels", "--channel=conda-forge"]
        run_tool([*create, *source, *packages], f"install {', '.join(packages)}")
        finish(folder / _PREFIX)

    def works(folder: Path) -> bool:
        return contents(name) == list(packages) and (folder / _PREFIX / proof).exists()

    return ensure(name, packages, build=build, works=works, say=say) / _PREFIX
