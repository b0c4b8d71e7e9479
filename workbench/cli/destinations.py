"""Where a command's result goes."""

from collections.abc import Iterable
from os.path import exists, isdir, isfile, samefile
from pathlib import Path

from workbench.inputs.scenario import Scenario
from workbench.support.errors import InputError


def file_or_inside(output: str, name: str) -> Path:
    """`output`, or the file `name` in it if it is a folder or ends in a slash."""
    return Path(output, name) if output.endswith("/") or isdir(output) else Path(output)  # noqa: PTH112


def check_not_source(output: Path, source: Path) -> None:
    if exists(output) and samefile(output, source):  # noqa: PTH110, PTH121
        raise InputError(f"{output}: this is the file being read. Choose another to write.")


def check_not_sources(outputs: Iterable[Path], target: str, scenario: Scenario) -> None:
    """No result may take the place of the target's file, or of the user's samples."""
    for output in outputs:
        for source in filter(isfile, (target, *scenario.files)):
            check_not_source(output, Path(source))
