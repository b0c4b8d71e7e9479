"""Writing files so that they appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from workbench.support.errors import InputError


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe: nothing to replace
            with path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name[:100]}.{os.getpid()}.part")
        try:
            with draft.open("wb") as stream:
                yield stream
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from error


@contextmanager
def whole_folder(path: Path, *, overwrite: bool, marker: str) -> Iterator[Path]:
    """Gives a draft folder, which takes the place of `path` once it is complete.

    `marker` is a file by which an earlier result is known. No other folder is ever replaced.
    """
    target = path.resolve()
    draft, old = (
        target.with_name(f".{target.name[:100]}.{os.getpid()}.{x}") for x in ("part", "old")
    )
    try:
        _check_replaceable(path, overwrite, marker)
        draft.mkdir(parents=True)
        try:
            yield draft
            _check_replaceable(path, overwrite, marker)
            if target.exists():
                target.rename(old)
            draft.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(draft, ignore_errors=True)
            shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from error


def _check_replaceable(path: Path, overwrite: bool, marker: str) -> None:
    if path.resolve() == Path.cwd():
        raise InputError(f"{path}: this is the current folder. Name a new one.")
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not (path / marker).is_file():
        raise InputError(f"{path} exists and holds something else. Name a new or empty folder.")
    if not overwrite:
        raise InputError(f"{path} holds an earlier result. Pass --force to replace it.")


def write_file(path: Path, content: bytes | str) -> None:
    with whole_file(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
