"""Writing files so that they appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from workbench.errors import InputError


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


def write_file(path: Path, content: bytes | str) -> None:
    with whole_file(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
