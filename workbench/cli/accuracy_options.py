"""The options of the commands that measure accuracy. The fields are their functions' keywords."""

from dataclasses import dataclass
from typing import Annotated

import typer

from workbench.cli.groups import Group


@dataclass(frozen=True)
class Labelling:
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Each sample's class: a text, CSV or .npy file, or the folder of class folders.",
        ),
    ] = None
    classes: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The classes' names, one a line, in the model's order."),
    ] = None
    scores: Annotated[
        str | None,
        typer.Option(metavar="OUTPUT", help="The output that holds the classes' scores."),
    ] = None


@dataclass(frozen=True)
class Minimums:
    min_top1: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="Fail below this top-1.")
    ] = None
    min_agreement: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Fail if fewer decisions are the other model's."),
    ] = None
    min_snr: Annotated[
        float | None,
        typer.Option(metavar="DB", help="Fail if an output's signal to noise is below this."),
    ] = None


LabelOptions = Annotated[Labelling, Group(Labelling)]
MinimumOptions = Annotated[Minimums, Group(Minimums)]
