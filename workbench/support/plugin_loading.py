"""Finds and imports plugins, and names the one that is to blame when it raises."""

import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from workbench.support.errors import InputError

ENTRY_POINTS = "tflite_workbench.plugins"
FILE_MODULE = "workbench_plugin_"
"""Starts the name of a module that was loaded from a file."""
_MAX_BYTES = 1 << 20


@dataclass(frozen=True)
class Plugins:
    """What a process has loaded. Another process can load the same from it."""

    installed: dict[str, str] = field(default_factory=dict)
    """Each entry point's version, by its name."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Each file's source, by its path."""

    def as_arguments(self) -> list[str]:
        """The options without which a suggested command would lack them."""
        return [f"--plugin={path}" for path in self.files]


loaded = Plugins()
_searched = False


def load_installed() -> None:
    global _searched
    if _searched:
        return
    _searched = True  # First, since a plugin may itself ask for the API.
    from importlib.metadata import entry_points

    for point in sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name):
        with blamed(f'"{point.name}" ({point.value})', "cannot be loaded"):
            point.load()
        loaded.installed[point.name] = point.dist.version if point.dist else ""


def load_file(path: Path) -> None:
    try:
        with path.open("rb") as file:
            source = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the plugin: {error.strerror or error}") from error
    if len(source) > _MAX_BYTES:
        raise InputError(f"{path}: a plugin's file may take 1 MiB. Install a larger one.")
    _load_source(str(path.resolve()), source)


def load_same(plugins: Plugins) -> None:
    """In a job's process, which may be on another machine."""
    if plugins.installed:
        load_installed()
    for name, version in plugins.installed.items():
        if loaded.installed.get(name) != version:
            raise InputError(f'A job\'s machine lacks the plugin "{name}" {version}. Install it.')
    for path, source in plugins.files.items():
        _load_source(path, source)


@contextmanager
def blamed(plugin: str, what: str, passing: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, (MemoryError, *passing)):
            raise
        if isinstance(error, SystemExit) and isinstance(error.code, int) and error.code > 128:
            raise  # A signal is unwinding the program.
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if frame.filename == plugin]
        line = f" at line {theirs[-1].lineno}" if theirs else ""
        problem = f"{type(error).__name__}: {error}"
        raise InputError(f"The plugin {plugin} {what}{line}: {problem}") from error


def _load_source(path: str, source: bytes) -> None:
    if source in loaded.files.values():
        return
    module = ModuleType(FILE_MODULE + hashlib.sha256(source).hexdigest()[:12])
    module.__file__, sys.modules[module.__name__] = path, module
    with blamed(path, "cannot be loaded"):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    loaded.files[path] = source
