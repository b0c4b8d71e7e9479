"""Lets `explain` read the intermediate values of the very code that computes a result."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from numpy.typing import ArrayLike

_Value = TypeVar("_Value", bound=ArrayLike)
Notes = list[tuple[str, ArrayLike]]

_open: ContextVar[Notes | None] = ContextVar("notebook", default=None)


def note(label: str, value: _Value) -> _Value:
    """Return `value`, and write it down if a notebook is open.

    Only a value that broadcasts to the output's shape can be shown for one element.
    """
    if (notes := _open.get()) is not None:
        notes.append((label, value))
    return value


def is_open() -> bool:
    """Fast paths stand aside while this holds, so that the plain steps are written down."""
    return _open.get() is not None


@contextmanager
def notebook() -> Iterator[Notes]:
    notes: Notes = []
    token = _open.set(notes)
    try:
        yield notes
    finally:
        _open.reset(token)
