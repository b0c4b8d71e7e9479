from fnmatch import fnmatch
from typing import Annotated

import typer

from workbench.cli import console
from workbench.inputs.library import named_recipes, summary
from workbench.support.text import WIDTH, shorten


def command(
    pattern: Annotated[
        str,
        typer.Argument(metavar="[PATTERN]", help="Part of a name, or a glob such as '*_I16_*'."),
    ] = "*",
) -> None:
    """List the recipes in ./recipes and the shipped ones."""
    recipes = {
        name: file
        for name, file in named_recipes().items()
        if fnmatch(name.lower(), f"*{pattern.lower()}*")
    }
    room = max(map(len, recipes), default=0)
    for name, file in recipes.items():
        console.show(f"{name:{room}}  {shorten(summary(file), max(WIDTH - room - 2, 20))}".rstrip())
    if not recipes:
        console.warn(f'No recipe matches "{pattern}".')
