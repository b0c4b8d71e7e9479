"""One budget for every converted copy of the weights, so that a large model is never held twice."""

from collections.abc import Callable
from threading import Lock
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakKeyDictionary

BUDGET = 96 << 20
"""Bytes. The copies that were used longest ago make room for new ones."""
_TRIFLE = 1 << 16


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Sized)


class Cached(Generic[T]):
    """A value that is made on demand, and kept while there is room."""

    def __init__(self) -> None:
        self._value: T | None = None

    def get(self, make: Callable[[], T]) -> T:
        if (value := self._value) is None:
            self._value = value = make()
        if value.nbytes > _TRIFLE:
            with _lock:
                if _held.pop(self, None) is None:
                    _make_room(value.nbytes)
                _held[self] = value.nbytes
        return value

    def drop(self) -> None:
        self._value = None


_held: WeakKeyDictionary[Cached[Any], int] = WeakKeyDictionary()
_lock = Lock()


def _make_room(size: int) -> None:
    excess = sum(_held.values()) + size - BUDGET
    for cached in list(_held):
        if excess <= 0:
            break
        excess -= _held.pop(cached)
        cached.drop()
