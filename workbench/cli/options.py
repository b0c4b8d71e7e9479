"""The arguments and options that several commands share."""

from enum import StrEnum
from typing import Annotated

import typer

from workbench.cli.groups import Group
from workbench.inputs.scenario import Scenario
from workbench.judging.gate import Gate
from workbench.support.errors import InputError


class FillerMode(StrEnum):
    auto = "auto"
    tflchef = "tflchef"


class Draw(StrEnum):
    uniform = "uniform"
    varied = "varied"


class Requirement(StrEnum):
    exact = "exact"
    explained = "explained"


TargetArgument = Annotated[
    str,
    typer.Argument(metavar="TARGET", help="A recipe's name, file or folder, or a .tflite file."),
]
RuntimeOption = Annotated[
    str, typer.Option("--runtime", metavar="RUNTIME", help="ENGINE or ENGINE@PLACE.")
]
RuntimesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--runtime",
        metavar="RUNTIME",
        help="ENGINE or ENGINE@PLACE; repeat it for several. By default the three LiteRT paths.",
    ),
]
OperandOption = Annotated[
    str, typer.Option("--operand", metavar="NAME", help="An operand's name, or #INDEX.")
]
SampleOption = Annotated[
    int | None,
    typer.Option("--sample", metavar="K", min=0, help="The sample, from 0. By default the worst."),
]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace an earlier result.")]
TimeoutOption = Annotated[
    float,
    typer.Option(
        "--timeout",
        metavar="SECONDS",
        min=0.001,
        max=1e6,
        help="How long a runtime may take over one answer.",
    ),
]
JobsOption = Annotated[
    int | None,
    typer.Option(
        "--jobs",
        "-j",
        metavar="N",
        min=1,
        max=1024,
        help="Processes. By default one for each core.",
    ),
]
SchedulerOption = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
]
FillersOption = Annotated[
    FillerMode,
    typer.Option(
        "--fillers", help="auto quantizes a recipe's small draws as real values; tflchef truncates."
    ),
]
SeedOption = Annotated[int, typer.Option("--seed", metavar="S", min=0, help="The random seed.")]
VerboseOption = Annotated[bool, typer.Option("--verbose", "-v", help="Show everything.")]


def _scenario(
    samples: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="How many samples. By default 8, or all of --input."),
    ] = None,
    seed: SeedOption = 0,
    draw: Annotated[
        Draw, typer.Option(help="varied gives generated samples structure, to exercise more.")
    ] = Draw.uniform,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="[NAME=]PATH", help="Your own samples: a file or folder."),
    ] = None,
    image_scale: Annotated[
        str | None,
        typer.Option(
            metavar="SCALE",
            help="What pixels stand for: LOW..HIGH, imagenet or bytes.",
        ),
    ] = None,
    resize_images: Annotated[
        bool, typer.Option("--resize-images", help="Resize images to the input's size.")
    ] = False,
    sequence: Annotated[
        bool, typer.Option("--sequence", help="Carry state from one sample to the next.")
    ] = False,
    signature: Annotated[
        str | None, typer.Option(metavar="KEY", help="The signature to run.")
    ] = None,
    shapes: Annotated[
        list[str] | None,
        typer.Option("--shape", metavar="[NAME=]D,D,...", help="Resize an input."),
    ] = None,
    fillers: FillersOption = FillerMode.auto,
) -> Scenario:
    return Scenario(
        samples=samples,
        seed=seed,
        draw=draw.value,
        inputs=inputs or (),
        image_scale=image_scale,
        resize_images=resize_images,
        sequence=sequence,
        signature=signature,
        shapes=dict(map(_shape, shapes or ())),
        fillers=fillers.value,
    )


def _gate(
    require: Annotated[
        Requirement, typer.Option(help="The worst verdict that passes.")
    ] = Requirement.explained,
    allow_unchecked: Annotated[
        bool, typer.Option("--allow-unchecked", help="Pass what could not be checked.")
    ] = False,
    tolerances: Annotated[
        list[str] | None,
        typer.Option(
            "--tolerance",
            metavar="[WHAT=]STEPS",
            help="Accept as `within`: 2, CONV_2D=3, 0.5% (of a float operand's peak), or android.",
        ),
    ] = None,
    allow_faults: Annotated[
        list[str] | None,
        typer.Option("--allow-fault", metavar="NAME", help="Pass a known fault, such as wrap32."),
    ] = None,
) -> Gate:
    return Gate(
        require=require.value,
        allow_unchecked=allow_unchecked,
        tolerances=tolerances or (),
        allow_faults=allow_faults or (),
    )


ScenarioOptions = Annotated[Scenario, Group(_scenario)]
GateOptions = Annotated[Gate, Group(_gate)]


def _shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    parts = [part.strip() for part in sizes.strip("[]() ").replace("x", ",").split(",")]
    if not all(part.isdecimal() and len(part) < 10 and int(part) > 0 for part in parts):
        raise InputError(
            f'--shape "{text}": give positive sizes, such as 4,28,28,1 or x=4,28,28,1.'
        )
    return name, [int(part) for part in parts]
