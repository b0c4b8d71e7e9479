from typing import Annotated

import typer

from workbench.cli import console
from workbench.cli.options import (
    OperandOption,
    RuntimesOption,
    SampleOption,
    ScenarioOptions,
    TargetArgument,
    TimeoutOption,
    VerboseOption,
)
from workbench.cli.reporting import JsonOption
from workbench.inputs.scenario import DEFAULT_TIMEOUT, LITERT_PATHS
from workbench.support.errors import Exit, InputError


def command(
    target: TargetArgument,
    *,
    operand: OperandOption,
    runtimes: RuntimesOption = None,
    sample: SampleOption = None,
    index: Annotated[
        str | None,
        typer.Option(
            metavar="I,J,...", help="The element, without the sample axis. By default the worst."
        ),
    ] = None,
    scenario: ScenarioOptions,
    json: JsonOption = None,
    verbose: VerboseOption = False,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Work one element out, step by step, under each rule."""
    from workbench.commands.explain.explanation import explain
    from workbench.commands.explain.terminal import render
    from workbench.reports.json_format import to_json
    from workbench.support.files import write_file

    explanation = explain(
        target,
        operand,
        # The reference path goes first, since the first runtime's inputs are the default.
        list(dict.fromkeys(runtimes or reversed(LITERT_PATHS))),
        scenario,
        sample=sample,
        index=None if index is None else _index(index),
        timeout=timeout,
    )
    console.show(render(explanation, verbose=verbose))
    console.warn(*explanation.warnings)
    if json:
        write_file(json, to_json(explanation))
    if failures := [run.message for run in explanation.runs if run.message]:
        for message in [] if console.is_one_screen() else failures:
            console.error(message)
        raise typer.Exit(Exit.RUNTIME_FAILED)


def _index(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.strip("[]() ").split(",") if part.strip())
    except ValueError:
        raise InputError(f'--index "{text}": give whole numbers, such as 0,3,5,12.') from None
