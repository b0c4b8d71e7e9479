import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.cli import console
from workbench.cli.options import ScenarioOptions, TimeoutOption
from workbench.inputs.scenario import DEFAULT_TIMEOUT, Scenario
from workbench.support.text import count, percent, wrap

if TYPE_CHECKING:
    from workbench.quantizing.quantization import Quantized


def command(
    target: Annotated[
        str,
        typer.Argument(
            metavar="TARGET", help="A float recipe or .tflite, a Keras file or a SavedModel."
        ),
    ],
    *,
    scheme: Annotated[
        str,
        typer.Option(
            "--scheme",
            metavar="SCHEME",
            help="int8, int16x8, weight-only-int8, dynamic-int8, int4, or float to convert only.",
        ),
    ] = "int8",
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="A .tflite file, or a .recipe."),
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--override",
            metavar="WHAT=SCHEME",
            help="Another scheme for an operator type, index, range (3-7) or operand; repeat it.",
        ),
    ] = None,
    scenario: ScenarioOptions,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Quantize a float model, calibrating on the samples."""
    from workbench.inputs.recipe_saving import save_recipe
    from workbench.quantizing.quantization import quantize
    from workbench.support.files import write_file

    result = quantize(target, scheme, scenario, overrides=overrides or (), timeout=timeout)
    console.warn(*result.warnings)
    console.note(*result.notes)
    if output.suffix == ".recipe":
        comment = f"{result.source.name}, quantized to {scheme}."
        save_recipe(result.target.model, output, comment=comment, source=target)
    else:
        write_file(output, result.target.content)
    if output.is_file():  # Not into the model, if that went to standard output.
        console.show(_summary(result, output, scenario))


def _summary(result: "Quantized", output: Path, scenario: Scenario) -> list[str]:
    from workbench.quantizing.conversion import needs_converting
    from workbench.quantizing.tally import by_scheme
    from workbench.reports.layout import command_lines

    size, before = len(result.target.content), len(result.source.content)
    head = f"{output}: {count(size, 'byte')} as .tflite, {percent(size / before)} of float"
    lines = wrap(head + f", from {count(result.samples, 'sample')}" * bool(result.samples))
    for name, operators in by_scheme(result.operators).items():
        lines += wrap(operators, f"  {name:18}")
    source = result.source
    is_float = not any(tensor.is_quantized for tensor in source.model.graphs[0].tensors)
    if is_float and result.target is not source and not needs_converting(source.spelling):
        words = [str(output), f"--float={source.spelling}", *scenario.as_arguments()]
        command = shlex.join(["workbench", "diff", *words])
        lines += ["To see what it cost:", *command_lines(command, "  ")]
    return lines
