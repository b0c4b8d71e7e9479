"""Folders in the user's cache that count as built only once they hold a receipt."""

import fcntl
import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from workbench.support.errors import RuntimeFailure

Say = Callable[[str], None]
"""Takes a line of progress."""

_RECEIPT = "receipt.json"
_SCHEMA = 1


def cache_folder() -> Path:
    if override := os.environ.get("WORKBENCH_CACHE"):
        return Path(override).absolute()
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "tflite-workbench"


def contents(name: str) -> list[str] | None:
    """What the environment was built from; None if it is absent or unfinished."""
    path = cache_folder() / name / _RECEIPT
    try:
        receipt = json.loads(path.read_bytes())
        if receipt["schema"] > _SCHEMA:
            raise RuntimeFailure(
                f"{path.parent} was built by a newer workbench. Upgrade, or delete that folder."
            )
        return list(receipt["contents"])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def ensure(
    name: str,
    wanted: Sequence[str],
    *,
    build: Callable[[Path], None],
    works: Callable[[Path], bool],
    say: Say,
) -> Path:
    """Build the folder unless it already holds what is wanted, and works.

    It is built in place, since a virtual environment cannot be moved.
    """
    folder = cache_folder() / name
    try:
        with _locked(folder, say):
            if contents(name) != list(wanted) or not works(folder):
                _rebuild(folder, build, {"schema": _SCHEMA, "contents": list(wanted)})
    except OSError as error:
        raise RuntimeFailure(
            f"Cannot build {folder}: {error.strerror or error}.\n"
            "Make room there, or point WORKBENCH_CACHE at another folder."
        ) from error
    return folder


def _rebuild(folder: Path, build: Callable[[Path], None], receipt: object) -> None:
    # An earlier build waits aside, and comes back if this one fails.
    earlier = folder.with_name(f"{folder.name}.earlier")
    shutil.rmtree(earlier, ignore_errors=True)
    if folder.exists():
        folder.rename(earlier)
    try:
        folder.mkdir()
        build(folder)
        (folder / _RECEIPT).write_text(json.dumps(receipt))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        if (earlier / _RECEIPT).exists():
            earlier.rename(folder)
        raise
    finally:
        shutil.rmtree(earlier, ignore_errors=True)


@contextmanager
def _locked(folder: Path, say: Say) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for another set-up of {folder.name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
