"""Lets one parameter of a command stand for a group of options that many commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Group:
    """In `Annotated[T, Group(build)]`, the options are those of `build`, which returns the T."""

    build: Callable[..., Any]


def with_groups(command: Callable[..., None], common: Callable[..., None]) -> Callable[..., None]:
    """`common` has the options of every command, and is called with them first."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, Callable[..., Any]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        group = getattr(parameter.annotation, "__metadata__", [None])[0]
        if isinstance(group, Group):
            groups[name] = group.build
            parameters += inspect.signature(group.build).parameters.values()
        else:
            parameters.append(parameter)

    parameters += inspect.signature(common).parameters.values()

    def expanded(**given: Any) -> None:
        def called(build: Callable[..., Any]) -> Any:
            return build(**{name: given.pop(name) for name in inspect.signature(build).parameters})

        called(common)
        built = {name: called(build) for name, build in groups.items()}
        command(**given, **built)

    flat = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    expanded.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    expanded.__doc__ = command.__doc__
    return expanded
