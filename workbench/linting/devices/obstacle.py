"""What a device's table says of an operator or a file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from flatbuf.versions import Release, by_code
from kernels_ref.ops.custom.options import named_options
from workbench.linting.sites import UNDECIDED, Node

SHAPE_INPUTS = by_code(
    {
        "FILL SPLIT": (0,),
        "BROADCAST_TO EXPAND_DIMS PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": (1,),
        "TRANSPOSE": (1,),
        "SPLIT_V": (2,),
        "STRIDED_SLICE": (1, 2, 3),
    }
)
"""The inputs whose values decide the shape of the output."""


class Outcome(StrEnum):
    REFUSED = "refused"
    WRONG = "wrong"
    RISKY = "risky"
    """Wrong for some inputs only."""


@dataclass(frozen=True)
class Obstacle:
    outcome: Outcome
    cause: str
    remedy: str
    since: Release | None = None
    """The release that removed it."""


@dataclass(frozen=True)
class Limit:
    """An obstacle for some operators: for those that have a trait, or meet a condition."""

    codes: str
    when: str | Callable[[Node], object]
    obstacle: Obstacle


def keeps_several_classes(node: Node) -> bool:
    """Of each box, in a detector's fast NMS."""
    options = named_options(node.op, "max_classes_per_detection")
    return not options.get("use_regular_nms") and options["max_classes_per_detection"] > 1


def met(limits: Iterable[Limit], node: Node) -> Iterator[Obstacle]:
    for limit in limits:
        if node.op.label in limit.codes.split():
            try:
                holds = limit.when(node) if callable(limit.when) else limit.when in node.traits
            except UNDECIDED:
                continue  # The operator is malformed, which the rules for any device report.
            if holds:
                yield limit.obstacle
