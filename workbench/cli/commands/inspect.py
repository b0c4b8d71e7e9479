from workbench.cli import console
from workbench.cli.options import TargetArgument, VerboseOption
from workbench.cli.reporting import JsonOption


def command(
    target: TargetArgument, verbose: VerboseOption = False, json: JsonOption = None
) -> None:
    """Show a model's operators, types, shapes, scales and sizes."""
    from workbench.commands.inspect.summary import summarize
    from workbench.commands.inspect.terminal import render
    from workbench.inputs.targets import load_target
    from workbench.reports.json_format import to_json
    from workbench.support.files import write_file

    loaded = load_target(target)
    summary = summarize(loaded)
    console.show(render(loaded, summary, verbose=verbose))
    if json:
        write_file(json, to_json(summary))
