"""Reads versioned JSON and TOML files into dataclasses, naming the place of whatever is wrong."""

import json
import math
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from flatbuf.errors import InputError, did_you_mean

T = TypeVar("T")
_PLAIN_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def read_document(path: Path, what: str, *, schema: int, limit: int) -> dict[str, Any]:
    """TOML if the name ends so, else JSON, of at most `limit` bytes and version `schema`."""
    try:
        too_large = path.stat().st_size > limit
        with path.open("rb") as file:
            content = b"" if too_large else file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the {what}: {error.strerror or error}") from error
    if too_large or len(content) > limit:
        raise InputError(f"{path}: a {what} may take {limit >> 20} MiB, and this is larger.")
    syntax, parse = ("TOML", tomllib.loads) if path.suffix == ".toml" else ("JSON", json.loads)
    try:
        document = parse(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: a {what} is {syntax}, and this is not: {error}") from error
    version = document.get("schema") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f'{path}: not a {what}: it has no "schema" of {schema} at the top.')
    if version > schema:
        raise InputError(
            f"{path}: this {what} has schema {version}, and this release reads up to {schema}. "
            "Upgrade tflite-workbench."
        )
    return dict(document)


class Misfit(Exception):
    """A value that is not of its field's type. The place grows as the error travels outwards."""

    def __init__(self, problem: str) -> None:
        self.problem, self.place = problem, ""


Adapter = Callable[[dict[str, Any]], tuple[type, dict[str, Any]]]
"""Given a record, chooses its class and fills in what it may leave out."""


class Decoder:
    """`strict` refuses fields that the dataclass lacks; otherwise they are passed over."""

    def __init__(self, *, strict: bool, adapters: Mapping[type, Adapter] | None = None) -> None:
        self._strict = strict
        self._adapters = adapters or {}

    def decode(self, kind: type[T], document: dict[str, Any], source: Path) -> T:
        try:
            decoded: T = self._value(kind, document)
        except Misfit as misfit:
            place = misfit.place.removeprefix(".") or "the top level"
            raise InputError(f"{source}: {place} {misfit.problem}") from None
        return decoded

    def _value(self, kind: Any, value: Any) -> Any:
        if kind in _PLAIN_NAMES:
            return _plain(kind, value)
        if is_dataclass(kind):
            return self._record(kind, _container(dict, value))
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is list:
            items = enumerate(_container(list, value))
            return [self._at(index, arguments[0], item) for index, item in items]
        if origin is dict:
            pairs = _container(dict, value).items()
            return {_plain(str, key): self._at(key, arguments[1], item) for key, item in pairs}
        if origin in (Union, UnionType):
            fitting = type(value) if type(value) in arguments else arguments[0]
            return None if fitting is NoneType else self._value(fitting, value)
        for choice in choices(kind):
            if choice == value:
                return choice
        raise Misfit(f"must be one of {', '.join(choices(kind))}, not {_shown(value)}.")

    def _record(self, kind: Any, record: dict[str, Any]) -> Any:
        if adapter := self._adapters.get(kind):
            kind, record = adapter(record)
        known = typed_fields(kind)
        for name in sorted(record.keys() - known.keys()) if self._strict else ():
            hint = did_you_mean(name, known) or f"The fields are: {', '.join(known)}."
            raise Misfit(f"has an unknown field {_shown(name)}. {hint}")
        values = {}
        for name, (hint, is_required) in known.items():
            if name in record:
                values[name] = self._at(name, hint, record[name])
            elif is_required:
                raise Misfit(f'lacks the field "{name}".')
        return kind(**values)

    def _at(self, step: int | str, kind: Any, value: Any) -> Any:
        try:
            return self._value(kind, value)
        except Misfit as misfit:
            misfit.place = (f"[{step}]" if isinstance(step, int) else f".{step}") + misfit.place
            raise


@cache
def typed_fields(kind: Any) -> dict[str, tuple[Any, bool]]:
    """Each field's type, and whether it is required."""
    hints = get_type_hints(kind)
    return {field.name: (hints[field.name], _is_required(field)) for field in fields(kind)}


def choices(kind: Any) -> list[Any]:
    """The values of a Literal or an Enum."""
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    assert issubclass(kind, Enum), kind
    return list(kind)


def _is_required(field: Field[Any]) -> bool:
    return field.default is MISSING and field.default_factory is MISSING


def _plain(kind: Any, value: Any) -> Any:
    if type(value) is int and kind in (int, float):
        if abs(value) <= 2**64:
            return value
        raise Misfit("is too large a number.")
    if type(value) is not kind or (kind is float and not math.isfinite(value)):
        raise Misfit(f"must be {_PLAIN_NAMES[kind]}, not {_shown(value)}.")
    # JSON can spell half of a surrogate pair, which no output file can hold.
    return value.encode(errors="backslashreplace").decode() if kind is str else value


def _container(kind: type, value: Any) -> Any:
    if not isinstance(value, kind):
        wanted = "a list" if kind is list else "a table of fields"
        raise Misfit(f"must be {wanted}, not {_shown(value)}.")
    return value


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a table"
    text = json.dumps(value, default=str)
    return text if len(text) <= 40 else f"{text[:37]}..."
