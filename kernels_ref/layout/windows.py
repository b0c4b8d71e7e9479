"""Padding and sliding windows over the height and width of an NHWC array."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from flatbuf.dtype import Array, Shape
from flatbuf.model import Options
from kernels_ref.errors import InvalidOperator


@dataclass(frozen=True)
class Span:
    """A window along one axis."""

    taps: int
    stride: int = 1
    dilation: int = 1
    padding: str = "VALID"

    @classmethod
    def of(cls, options: Options, axis: str, taps: int) -> Self:
        """From the options of a convolution or a pool, for the axis "d", "h" or "w"."""
        stride, dilation = options[f"stride_{axis}"], options.get(f"dilation_{axis}_factor", 1)
        names = f"stride_{axis}", f"dilation_{axis}_factor", "the filter size"
        for name, value in zip(names, (stride, dilation, taps), strict=True):
            if value < 1:
                raise InvalidOperator(f"{name} is {value}; it must be at least 1")
        return cls(taps, stride, dilation, options["padding"])

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def positions(self, length: int) -> int:
        """The output's length."""
        usable = length if self.padding == "SAME" else length - self.reach + 1
        return max(-(-usable // self.stride), 0)

    def margins(self, length: int) -> tuple[int, int]:
        """The padding before and after. An odd total leaves the larger part after."""
        total = max((self.positions(length) - 1) * self.stride + self.reach - length, 0)
        return total // 2, total - total // 2


@dataclass(frozen=True)
class Window:
    rows: Span
    columns: Span

    @classmethod
    def of(cls, options: Options, height: int, width: int) -> Self:
        return cls(Span.of(options, "h", height), Span.of(options, "w", width))

    def unpadded(self) -> Self:
        """The window for an input that already has its margins."""
        return type(self)(*(replace(span, padding="VALID") for span in (self.rows, self.columns)))

    def output_size(self, shape: Shape) -> tuple[int, int]:
        return self.rows.positions(shape[1]), self.columns.positions(shape[2])

    def pad(self, x: Array, fill: float = 0, dtype: DTypeLike | None = None) -> Array:
        """`x` with its margins, converted to `dtype` in the same pass."""
        if x.ndim != 4:
            raise InvalidOperator(
                f"the input has the shape {list(x.shape)}; "
                "it must be [batch, height, width, channels]"
            )
        batch, height, width, channels = x.shape
        (top, bottom), (left, right) = self.rows.margins(height), self.columns.margins(width)
        if not (bottom or right):
            return np.asarray(x, dtype)
        shape = (batch, top + height + bottom, left + width + right, channels)
        padded = np.empty(shape, x.dtype if dtype is None else dtype)
        padded[:, :top] = padded[:, top + height :] = fill
        padded[:, :, :left] = padded[:, :, left + width :] = fill
        padded[:, top : top + height, left : left + width] = x
        return padded

    def slide(self, x: Array, fill: float = 0, dtype: DTypeLike | None = None) -> Array:
        """A read-only view [batch, row, column, tap row, tap column, channel] of `x`, padded."""
        padded = self.pad(x, fill, dtype)
        rows, columns = self.rows, self.columns
        image, row, column, channel = padded.strides
        return as_strided(
            padded,
            (len(x), *self.output_size(x.shape), rows.taps, columns.taps, x.shape[3]),
            (
                image,
                *(row * rows.stride, column * columns.stride),
                *(row * rows.dilation, column * columns.dilation),
                channel,
            ),
            writeable=False,
        )
