"""The arithmetic of one whole operand: a rule, or a vector loop's rule and its leftover's."""

from dataclasses import dataclass
from math import prod
from typing import Literal

from flatbuf.dtype import Shape
from kernels_ref.rounding import BASELINE

VECTOR_WIDTHS = (4, 8, 16, 32)
Axis = Literal["channels", "elements"]


@dataclass(frozen=True)
class Arithmetic:
    rule: str = BASELINE
    leftover: str | None = None
    """The rule for the last `n mod width` channels or flat elements."""
    width: int = 1
    axis: Axis = "channels"

    @property
    def name(self) -> str:
        return f"{self.rule}+{self.leftover}" if self.leftover else self.rule

    def cut(self, shape: Shape) -> int:
        """The first channel or flat element of the leftover."""
        count = length(shape, self.axis)
        return count - count % self.width


def length(shape: Shape, axis: Axis) -> int:
    return prod(shape[-1:] if axis == "channels" else shape)


def has_leftover(shape: Shape) -> bool:
    """Whether some vector loop starts on this operand and ends short of its end."""
    counts = length(shape, "channels"), length(shape, "elements")
    return any(count > width and count % width for count in counts for width in VECTOR_WIDTHS)
