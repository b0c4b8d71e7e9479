"""Writing files so that they appear whole or not at all, and so that nothing else is lost."""

import shutil
import signal
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from workbench.support.errors import InputError

Listing = Callable[[Path], Collection[str]]
"""The files that an earlier result wrote in a folder, first the one that names the others.

It raises `InputError` if the folder holds no such result.
"""

_DRAFT_INSIDE = ".workbench.part"
_LOCK_SECONDS = 5


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    with _writing(path):
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe: nothing to replace
            with path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        with _draft(_beside(target), path) as draft:
            with draft.open("wb") as stream:
                yield stream
            draft.replace(target)


def write_file(path: Path, content: bytes | memoryview | str) -> None:
    with whole_file(path) as stream:
        stream.write(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


@contextmanager
def whole_folder(path: Path, *, overwrite: bool, listing: Listing) -> Iterator[Path]:
    """Gives a draft folder, whose files move to `path` once it is complete.

    They replace the files of an earlier result, and no others. A folder that exists stays where
    it is, since it may be a mount point.
    """
    with _writing(path):
        target = path.resolve()
        _earlier_files(path, overwrite, listing)
        with _draft(target / _DRAFT_INSIDE if target.exists() else _beside(target), path) as draft:
            draft.mkdir()
            yield draft
            if target.exists():
                _move_in(draft, path, _earlier_files(path, overwrite, listing), [*listing(draft)])
            else:
                draft.rename(target)


def check_writable(path: Path, *, is_folder: bool = False) -> None:
    """Fails now as writing would fail later, and leaves nothing behind."""
    with _writing(path):
        if path.exists() and path.is_dir() != is_folder:
            raise InputError(f"{path}: cannot write it: it is {'not ' * is_folder}a folder.")
        if path.is_dir() or path.is_file() or not path.exists():
            target = path.resolve()
            places = [target] * is_folder + [*target.parents]
            TemporaryFile(dir=next(place for place in places if place.exists())).close()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from error


def _beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:60]}.part")


@contextmanager
def _draft(room: Path, path: Path) -> Iterator[Path]:
    """A path that is ours alone. A killed run holds no lock, so what it left is cleared."""
    from filelock import FileLock, Timeout

    draft = room / "draft"
    try:
        lock = FileLock(room / "lock").acquire(_LOCK_SECONDS)
    except Timeout:
        raise InputError(f"{path}: another command is writing it.") from None
    with lock:
        try:
            _remove(draft)
            yield draft
        finally:
            _remove(draft)
            (room / "lock").unlink(missing_ok=True)
            with suppress(OSError):  # The next writer may have moved in.
                room.rmdir()


def _remove(draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    draft.unlink(missing_ok=True)


def _earlier_files(path: Path, overwrite: bool, listing: Listing) -> list[Path]:
    if path.resolve() == Path.cwd():
        raise InputError(f"{path}: this is the current folder. Name a new one.")
    check_writable(path, is_folder=True)
    if not path.exists() or {x.name for x in path.iterdir()} <= {_DRAFT_INSIDE, "lost+found"}:
        return []
    try:
        files = [path / name for name in listing(path)]
    except InputError:
        problem = f"{path} exists and holds something else. Name a new or empty folder."
        raise InputError(problem) from None
    if not overwrite:
        raise InputError(f"{path} holds an earlier result. Pass --force to replace it.")
    return [file for file in files if file.parent.resolve().is_relative_to(path.resolve())]


def _move_in(draft: Path, path: Path, earlier: list[Path], names: list[str]) -> None:
    """The file that names the others goes last and comes first, so a killed run can be redone."""
    for file in (path / name for name in names):
        is_taken = file not in earlier and (file.exists() or file.is_symlink())
        if is_taken or not file.parent.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{file} is in the way, and no earlier result wrote it. Move it.")
    with _undisturbed():
        for file in earlier[1:]:
            file.unlink(missing_ok=True)
            with suppress(OSError):
                for folder in file.relative_to(path).parents[:-1]:
                    (path / folder).rmdir()
        for name in names:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(path / name)
        for file in set(earlier[:1]) - {path / name for name in names}:
            file.unlink()


@contextmanager
def _undisturbed() -> Iterator[None]:
    before = signal.pthread_sigmask(
        signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    )
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
