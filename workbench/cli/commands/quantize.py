import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.cli import console
from workbench.cli.accuracy_options import LabelOptions
from workbench.cli.options import ScenarioOptions, TimeoutOption
from workbench.cli.reporting import DocumentOptions
from workbench.inputs.scenario import DEFAULT_TIMEOUT, Scenario
from workbench.support.text import wrap

if TYPE_CHECKING:
    from workbench.commands.quantize import Quantized
    from workbench.reports.quantization import Quantization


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
            help="int8, int16x8, int4, dynamic-int8, dynamic-int4, blockwise-int4, "
            "weight-only-int8, weight-only-int4, float16, or float to convert only.",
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
    ranges: Annotated[
        list[str] | None,
        typer.Option(
            "--range",
            metavar="OPERAND=LOW..HIGH",
            help="Clip a constant, or set another operand's range; repeat it.",
        ),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="minmax|best",
            help="best chooses scales and rounding by their error. It is a search's default.",
        ),
    ] = None,
    devices: Annotated[
        list[str] | None,
        typer.Option(
            "--for", metavar="DEVICE", help="Write only what this device runs rightly; repeat it."
        ),
    ] = None,
    pin: Annotated[
        bool, typer.Option("--pin", help="Make every runtime give the same bits, as `pin` does.")
    ] = False,
    max_size: Annotated[
        int | None,
        typer.Option(metavar="BYTES", help="Search for the most accurate mix of this size."),
    ] = None,
    max_drop: Annotated[
        float | None,
        typer.Option(
            metavar="POINTS",
            help="Search for the smallest mix that loses no more top-1 or, unlabelled, agreement.",
        ),
    ] = None,
    hold_out: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="Of the samples, to judge on. By default 0.5 for a search or labels, else 0.",
        ),
    ] = None,
    samples_for: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="Read --input as this quantized build does: integers on its scale.",
        ),
    ] = None,
    labelling: LabelOptions,
    scenario: ScenarioOptions,
    documents: DocumentOptions,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
) -> None:
    """Quantize a float model, calibrating on the samples."""
    from workbench.commands.quantize import quantize

    result = quantize(
        target,
        scheme,
        scenario,
        samples_for=samples_for,
        overrides=overrides or (),
        ranges=ranges or (),
        method=method,
        devices=devices or (),
        pin=pin,
        max_size=max_size,
        max_drop=max_drop,
        hold_out=hold_out,
        **vars(labelling),
        timeout=timeout,
        progress=console.progress,
    )
    report = result.report
    console.warn(*report.warnings)
    console.note(*report.notes)
    documents.write("quantize", report)
    if not report.refused:
        _write(result, output)
        if output.is_file():  # Not into the model, if that went to standard output.
            console.show(_summary(result, output, scenario, samples_for))
    for problem in [*report.problems, *[f"{output} was not written."] * report.refused]:
        console.error("\n".join(wrap(problem)))
    raise typer.Exit(report.exit_code)


def _write(result: "Quantized", output: Path) -> None:
    from workbench.inputs.recipe_saving import save_recipe
    from workbench.support.files import write_file

    if output.suffix == ".recipe":
        comment = f"{result.source.name}, quantized to {result.report.scheme}."
        save_recipe(result.target.model, output, comment=comment, source=result.source.spelling)
    else:
        write_file(output, result.content)


def _summary(
    result: "Quantized", output: Path, scenario: Scenario, samples_for: str | None
) -> list[str]:
    from workbench.quantizing.calibration import is_streaming
    from workbench.quantizing.conversion import needs_converting
    from workbench.reports.layout import command_lines
    from workbench.reports.quantization_text import render

    report, source, file = result.report, result.source, str(output)
    scenario = replace(scenario, sequence=scenario.sequence or is_streaming(source.model))

    def suggestion(purpose: str, *words: str) -> list[str]:
        command = shlex.join(["workbench", *words, *scenario.as_arguments()])
        return [purpose, *command_lines(command, "  ")]

    lines = render(report, file)
    if report.trials:
        words = source.spelling, f"--output={file}", *_options(report, samples_for)
        lines += suggestion("To repeat it without the search:", "quantize", *words)
    is_float = not any(tensor.is_quantized for tensor in source.model.graphs[0].tensors)
    has_cost = any(each.scheme != "float" for each in report.operators)
    if samples_for:  # `diff` would take stored integers on the new model's scale.
        lines += suggestion("To see what changed:", "compare", samples_for, file)
    elif is_float and has_cost and not needs_converting(source.spelling):
        lines += suggestion("To see what it cost:", "diff", file, f"--float={source.spelling}")
    return lines


def _options(report: "Quantization", samples_for: str | None) -> list[str]:
    options = [
        ("--scheme", report.scheme),
        *(("--override", text) for text in report.overrides),
        *(("--range", text) for text in report.ranges),
        ("--method", report.method),
        ("--hold-out", repr(report.hold_out)),
        *(("--for", device) for device in report.devices),
        ("--samples-for", samples_for),
    ]
    return [f"{name}={value}" for name, value in options if value] + ["--pin"] * report.pinned
