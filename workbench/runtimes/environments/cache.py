"""Folders in the user's cache that count as built only once they hold a receipt."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path
from platformdirs.unix import Unix

from workbench.support.errors import RuntimeFailure

Say = Callable[[str], None]
"""Takes a line of progress."""

_APPLICATION = "tflite-workbench"
_RECEIPT = "receipt.json"
_SCHEMA = 1


def cache_folder() -> Path:
    if override := os.environ.get("WORKBENCH_CACHE"):
        return Path(override).absolute()
    # Early releases used Linux's place on macOS too, and an environment cannot be moved.
    early = Unix(_APPLICATION).user_cache_path
    return early if early.is_dir() else user_cache_path(_APPLICATION)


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
    """Build the folder unless it is finished and `works`, which also checks its versions.

    It is built in place, since a virtual environment cannot be moved. The receipt lists `wanted`.
    """
    folder = cache_folder() / name
    try:
        with _locked(folder, say):
            if contents(name) is None or not works(folder):
                _rebuild(folder, build, {"schema": _SCHEMA, "contents": list(wanted)})
    except OSError as error:
        raise RuntimeFailure(
            f"Cannot build {folder}: {error.strerror or error}.\n"
            "Make room there, or point WORKBENCH_CACHE at another folder."
        ) from error
    return folder


def ready(what: str, folder: Path | None, use: str) -> str:
    """The sentence with which a set-up ends."""
    return f"{what} is ready{f' in {folder}' if folder else ''}. Use it with: {use}"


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
    from filelock import FileLock, Timeout

    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f"{folder.name}.lock"))
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another set-up of {folder.name}")
        held = lock.acquire()
    with held:
        yield
