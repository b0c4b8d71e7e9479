from workbench.cli import console
from workbench.cli.options import TargetArgument, VerboseOption


def command(target: TargetArgument, verbose: VerboseOption = False) -> None:
    """Show a model's operators, types, shapes, scales and sizes."""
    from workbench.commands.inspect import inspect

    console.show(inspect(target, verbose=verbose))
