"""The exit codes, and the errors that lead to them."""

import traceback
from enum import IntEnum
from pathlib import Path

from flatbuf.errors import InputError

__all__ = ["Exit", "InputError", "InternalError", "RuntimeFailure", "explained"]


class Exit(IntEnum):
    PASSED = 0
    FINDING = 1
    BAD_INPUT = 2
    RUNTIME_FAILED = 3


class RuntimeFailure(Exception):
    """A runtime or device failed or is missing. The text says which, why and what to do."""


class InternalError(RuntimeFailure):
    """A bug of ours, or a job that ended its own process. It is never a verdict."""


def explained(error: Exception) -> InputError | RuntimeFailure:
    """Any exception, as one that a user can be shown."""
    if isinstance(error, InputError | RuntimeFailure):
        return error
    notes = "".join(f" {note}" for note in getattr(error, "__notes__", ()))
    if isinstance(error, MemoryError):
        return InputError(f"There is not enough memory for this model and these samples.{notes}")
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}:{frame.lineno}"
    return InternalError(
        f"The workbench met a bug of its own, at {place}: {error!r}.{notes}\n"
        "Please report it. With WORKBENCH_DEBUG=1 set, the traceback is printed."
    )
