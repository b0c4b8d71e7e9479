"""A model at a glance: its operators, types, shapes, scales and sizes."""

from workbench.commands.inspect.summary import summarize
from workbench.commands.inspect.terminal import render
from workbench.inputs.targets import TargetLike, load_target


def inspect(target: TargetLike, *, verbose: bool = False) -> str:
    loaded = load_target(target)
    return render(loaded, summarize(loaded), verbose=verbose)
