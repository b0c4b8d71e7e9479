"""The exit codes, and the errors that lead to them."""

from enum import IntEnum

from flatbuf.errors import InputError

__all__ = ["Exit", "InputError", "RuntimeFailure"]


class Exit(IntEnum):
    PASSED = 0
    FINDING = 1
    BAD_INPUT = 2
    RUNTIME_FAILED = 3


class RuntimeFailure(Exception):
    """A runtime or device failed or is missing. The text says which, why and what to do."""
