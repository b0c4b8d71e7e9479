"""A filler's arguments, read as values of the operand's type."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal, InvalidOperation
from typing import TypeVar

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.recipe.parsing.fields import Node
from flatbuf.recipe.parsing.syntax import to_bytes
from flatbuf.recipe.problems import Problems, character
from flatbuf.wording import quoted

_Number = TypeVar("_Number", int, float)

_LEADING_INTEGER = re.compile(r"\s*+[-+]?[0-9]{1,40}", re.ASCII)
_LEADING_REAL = re.compile(
    r"\s*+[-+]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?|inf(?:inity)?|nan)",
    re.ASCII | re.IGNORECASE,
)
_TRUTH = dict.fromkeys(("T", "t", "TRUE", "True", "true", "1"), True)
_TRUTH |= dict.fromkeys(("F", "f", "FALSE", "False", "false", "0"), False)


class Unusable(Exception):
    """The errors are recorded, and the operand stays without data."""


class Arguments:
    """Numbers are read by their leading characters, as tflchef does, but never in silence."""

    def __init__(self, filler: Node, problems: Problems) -> None:
        self.filler = filler
        self.problems = problems
        self.texts: Sequence[str] = filler.all("arg")
        self._errors_before = len(problems.errors)

    def read(self, dtype: DType, count: int | None = None) -> Array:
        """The first `count` arguments."""
        texts = self.texts[:count]
        if dtype is DType.STRING:
            values = np.array([to_bytes(text) for text in texts], object)
        elif dtype is DType.BOOL:
            values = np.array([self._truth(*item) for item in enumerate(texts)], bool)
        elif dtype.is_float:
            values = self._reals(texts, dtype)
        else:
            values = self._integers(texts, dtype)
        if len(self.problems.errors) > self._errors_before:
            raise Unusable
        return values

    def _error(self, index: int, cause: str, way_out: str) -> None:
        text = self.texts[index]
        if odd := next((char for char in text[:40] if not char.isascii()), None):
            way_out = f"It holds {character(odd)}; write plain ASCII."
        self.problems.error(self.filler.at("arg", index), f"{quoted(text)} {cause}", way_out)

    def _warn_cut(self, index: int, read: str) -> None:
        message = f"{quoted(self.texts[index])} is read as {read.strip()[:40]}; the rest is dropped"
        self.problems.warn(self.filler.at("arg", index), message)

    def _truth(self, index: int, text: str) -> bool:
        if text not in _TRUTH:
            self._error(index, "is not a BOOL", 'Write "true" or "false".')
        return _TRUTH.get(text, False)

    def _integers(self, texts: Sequence[str], dtype: DType) -> Array:
        low, high = dtype.limits
        values = _plain(texts, int)
        if values and low <= min(values) and max(values) <= high:
            return np.array(values, dtype.numpy)
        values = []
        for index, text in enumerate(texts):
            found = _LEADING_INTEGER.match(text)
            value = int(found[0]) if found else 0
            if not found:
                way_out = "Write digits, or add real: true to have real values quantized."
                self._error(index, "is not a whole number", way_out)
            elif not low <= value <= high:
                way_out = f"Use a value from {low} to {high}, or a wider type."
                self._error(index, f"is outside {dtype.name}", way_out)
                value = 0
            elif found.end() < len(text) and not _equals(text, value):
                self._warn_cut(index, found[0])
            values.append(value)
        return np.array(values, dtype.numpy)

    def _real(self, index: int, text: str) -> float:
        found = _LEADING_REAL.match(text)
        if not found:
            self._error(index, "is not a number", 'Write it as "-0.5" or "1e-3".')
            return 0
        if text[found.end() :].strip() not in ("", "f", "F"):
            self._warn_cut(index, found[0])
        return float(found[0])

    def _reals(self, texts: Sequence[str], dtype: DType) -> Array:
        wide = _plain(texts, float) or [self._real(*item) for item in enumerate(texts)]
        values = narrowed(np.array(wide, np.float64), dtype)
        for place in np.flatnonzero(np.isinf(values)).tolist():
            if "inf" not in texts[place].lower():
                way_out = f'The largest is {np.finfo(dtype.numpy).max:g}; infinity is "inf".'
                self._error(place, f"is outside {dtype.name}", way_out)
        return values


def _plain(texts: Sequence[str], convert: Callable[[str], _Number]) -> list[_Number] | None:
    """The quick way, for when every text is a number and nothing else."""
    joined = "".join(texts)
    try:
        return list(map(convert, texts)) if joined.isascii() and "_" not in joined else None
    except ValueError:
        return None


def narrowed(values: Array, dtype: DType) -> Array:
    """Real values in a float type. tflchef makes a FLOAT16 from the float32."""
    with np.errstate(over="ignore"):
        if dtype is DType.FLOAT16:
            values = values.astype(np.float32)
        return values.astype(dtype.numpy)


def _equals(text: str, value: int) -> bool:
    try:
        return Decimal(text) == value
    except InvalidOperation:
        return False
