"""What happens before any command starts its work."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from workbench.cli.destinations import check_outputs, check_replaced_folder
from workbench.support.files import check_writable

_OUTPUT_FLAGS = {"--output", "--json", "--html", "--junit", "--markdown", "--csv", "--overlay"}


class GuardedCommand(TyperCommand):
    """Takes whatever else the user typed for an input, so that no command can forget one."""

    def invoke(self, ctx: Any) -> Any:
        given = {option: ctx.params.get(option.name) for option in self.params}
        outputs = {option: x for option, x in given.items() if x and _OUTPUT_FLAGS & {*option.opts}}
        inputs = [
            text for option in given if option not in outputs for text in _texts(given[option])
        ]
        files = []
        for option, output in outputs.items():
            if option.metavar == "DIR":
                check_writable(Path(output), is_folder=True)
                check_replaced_folder(Path(output), inputs if ctx.params.get("force") else ())
            elif option.type.name == "path":  # A text may be a folder: the command checks those.
                files.append(Path(output))
        check_outputs(files, inputs)
        return super().invoke(ctx)


def _texts(value: object) -> Iterator[str | Path]:
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, str | Path):
            yield item
