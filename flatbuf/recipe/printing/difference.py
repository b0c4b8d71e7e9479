"""Finds where two models differ, down to the last bit."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np


def differences(one: Any, other: Any, path: str = "model") -> Iterator[str]:
    """Paths such as `model.graphs[0].tensors[3].quant.scale`."""
    if type(one) is not type(other):
        yield path
    elif is_dataclass(one):
        for field in fields(one):
            parts = getattr(one, field.name), getattr(other, field.name)
            yield from differences(*parts, f"{path}.{field.name}")
    elif isinstance(one, Mapping) and one.keys() == other.keys():
        for key in one:
            yield from differences(one[key], other[key], f"{path}.{key}")
    elif isinstance(one, tuple) and len(one) == len(other):
        for index, parts in enumerate(zip(one, other, strict=True)):
            yield from differences(*parts, f"{path}[{index}]")
    elif _content(one) != _content(other):
        yield path


def _content(value: object) -> object:
    if isinstance(value, np.ndarray):
        return (
            value.dtype,
            value.shape,
            value.tolist() if value.dtype.hasobject else value.tobytes(),
        )
    return value.hex() if isinstance(value, float) else value
