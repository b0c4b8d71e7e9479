"""Reads versioned JSON and TOML files into dataclasses, naming the place of whatever is wrong."""

import json
import math
import re
import tomllib
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

from flatbuf.errors import InputError, did_you_mean

T = TypeVar("T")


def read_document(path: Path, what: str, *, schema: int, limit: int) -> dict[str, Any]:
    """TOML if the name ends so, else JSON, of at most `limit` bytes and version `schema`."""
    document = parse_file(path, what, limit=limit, is_toml=path.suffix.lower() == ".toml")
    check_version(
        document.get("schema") if isinstance(document, dict) else None, schema, path, what
    )
    return dict(document)


def parse_file(path: Path, what: str, *, limit: int, is_toml: bool) -> Any:
    try:
        too_large = path.stat().st_size > limit
        with path.open("rb") as file:
            content = b"" if too_large else file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the {what}: {error.strerror or error}") from error
    if too_large or len(content) > limit:
        raise InputError(f"{path}: a {what} may take {limit >> 20} MiB, and this is larger.")
    try:
        if is_toml:
            return tomllib.loads(content.decode("utf-8-sig"))
        return json.loads(content, parse_int=_whole, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as error:
        syntax = "TOML" if is_toml else "JSON"
        raise InputError(f"{path}: a {what} is {syntax}, and this is not: {error}") from error


def check_version(version: object, newest: int, path: Path, what: str) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f'{path}: not a {what}: it has no "schema" of {newest} at the top.')
    if version > newest:
        raise InputError(
            f"{path}: this {what} has schema {version}, and this release reads up to {newest}. "
            "Upgrade tflite-workbench."
        )


def decode(kind: type[T], value: Any, path: Path, *, strict: bool, at: str = "") -> T:
    """`strict` refuses fields that the dataclass lacks. `at` is where in the file `value` lies."""
    import msgspec

    def refusal(place: str, problem: str) -> InputError:
        return InputError(f"{path}: {place.removeprefix('.') or 'the top level'}: {problem}")

    try:
        decoded = msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        place = place.removesuffix("`")
        raise refusal(at + place, f"{problem[:200]}.{_choices(kind, place)}") from None
    for place, name, known in _unknown(value, decoded, at) if strict else ():
        hint = did_you_mean(name, known) or f"The fields are: {', '.join(known)}."
        raise refusal(place, f'unknown field "{name[:40]}". {hint}')
    return decoded


def _unknown(given: Any, kept: Any, place: str) -> Iterator[tuple[str, str, list[str]]]:
    """The fields that decoding passed over, each with its place and the fields that exist."""
    if isinstance(given, dict):
        if is_dataclass(kept):
            kept = {known.name: getattr(kept, known.name) for known in fields(kept)}
        yield from ((place, name, [*kept]) for name in given if name not in kept)
        for name in given.keys() & kept.keys():
            yield from _unknown(given[name], kept[name], f"{place}.{name}")
    elif isinstance(given, list):
        for index, pair in enumerate(zip(given, kept, strict=True)):
            yield from _unknown(*pair, f"{place}[{index}]")


def _choices(kind: type, place: str) -> str:
    """The values that the field at `place` may take, if they are a fixed few."""
    import msgspec

    _, definitions = msgspec.json.schema_components([kind])
    name = re.split(r"\W", place)[-1]
    for record in definitions.values():
        field = record.get("properties", {}).get(name, {})
        for option in field.get("anyOf", [field]):
            if names := definitions.get(option.get("$ref", "").split("/")[-1], option).get("enum"):
                return f" Choose from {', '.join(names)}."
    return ""


def _whole(text: str) -> int:
    if abs(number := int(text)) > 2**64:
        raise ValueError(f"{text[:40]} is too large a number")
    return number


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number
