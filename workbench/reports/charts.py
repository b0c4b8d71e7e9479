"""Places the marks of a simple chart. The page's `chart` macro draws them as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, isfinite, log10


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    title: str
    tone: str = "explained"
    """The verdict whose colour it takes."""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[float]

    def share(self, value: float) -> float:
        """How far along it the value lies, in per cent."""
        return round(100 * (value - self.low) / (self.high - self.low), 2)


def finite(marks: Sequence[Mark]) -> list[Mark]:
    return [mark for mark in marks if isfinite(mark.x) and isfinite(mark.y)]


def axis(values: Sequence[float], *, whole: bool = False) -> Axis:
    """From one round number to another. With `whole`, a column for each whole number instead."""
    low, high = min(values), max(values)
    span = high - low or abs(high) or 1
    power = 10.0 ** floor(log10(span / 5))
    step = next(n * power for n in (1, 2, 5, 10) if n * power * 5 >= span)
    if whole:
        step = max(step, 1)
        ticks = range(ceil(low / step), floor(high / step) + 1)
        return Axis(low - 0.5, high + 0.5, [n * step for n in ticks])
    first = floor(low / step)
    last = max(ceil(high / step), first + 1)
    return Axis(first * step, last * step, [n * step for n in range(first, last + 1)])


def label(tick: float) -> str:
    return f"{tick:,.0f}" if abs(tick) >= 1000 else f"{tick:.4g}"
