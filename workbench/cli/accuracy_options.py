"""The options of the commands that measure accuracy."""

from typing import Annotated

import typer

LabelsOption = Annotated[
    str | None,
    typer.Option(
        "--labels",
        metavar="FILE",
        help="Each sample's class: a text, CSV or .npy file, or the folder of class folders.",
    ),
]
ClassesOption = Annotated[
    str | None,
    typer.Option(
        "--classes", metavar="FILE", help="The classes' names, one a line, in the model's order."
    ),
]
ScoresOption = Annotated[
    str | None,
    typer.Option("--scores", metavar="OUTPUT", help="The output that holds the classes' scores."),
]
MinTop1Option = Annotated[
    float | None, typer.Option("--min-top1", metavar="PERCENT", help="Fail below this top-1.")
]
MinAgreementOption = Annotated[
    float | None,
    typer.Option(
        "--min-agreement", metavar="PERCENT", help="Fail if fewer decisions are the other model's."
    ),
]
MinSnrOption = Annotated[
    float | None,
    typer.Option(
        "--min-snr", metavar="DB", help="Fail if an output's signal to noise is below this."
    ),
]
