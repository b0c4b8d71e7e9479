"""Reductions whose 32-bit sums wrap at the sizes of large images."""

from collections.abc import Iterator
from math import prod

import numpy as np

from kernels_ref.layout.windows import Window
from workbench.linting.registry import Hit, rule
from workbench.linting.report import Severity
from workbench.linting.sites import Node
from workbench.linting.wording import power


@rule(
    "sum-overflow",
    Severity.WARNING,
    Node,
    ("MEAN", "SUM", "AVERAGE_POOL_2D", "L2_NORMALIZATION"),
    remedy="Reduce in two steps, such as the rows and then the columns. Normalize so long a row "
    "in float.",
    is_fault=True,
    rank_by="bound",
)
def sum_overflow(node: Node) -> Iterator[Hit]:
    """Large inputs wrap the 32-bit sum of a quantized MEAN, SUM, AVERAGE_POOL_2D or
    L2_NORMALIZATION: from 65,537 int16 values, or a row of 33,026."""
    x = node.input()
    if not x.tensor.is_quantized or x.dtype.bits > 16:
        return
    terms = _terms(node)
    low, high = x.extremes
    if node.code == "AVERAGE_POOL_2D":
        # It sums the stored values, and adds half the count to round.
        bound = terms * max(abs(low + x.zero), abs(high + x.zero)) + terms // 2
    else:
        bound = terms * max(abs(low), abs(high)) ** (2 if node.code == "L2_NORMALIZATION" else 1)
    if bound > 1 << 31 and (x.known is None or _largest_sum(node) + terms // 2 >= 1 << 31):
        what = "squares" if node.code == "L2_NORMALIZATION" else "values"
        message = f"sums {terms:,} {what}, which can reach {bound:,}; kernels wrap at {power(31)}"
        yield Hit(message, terms=terms, bound=bound, limit=1 << 31)


def _terms(node: Node) -> int:
    shape, option = node.input().tensor.shape, node.op.options
    if node.code == "AVERAGE_POOL_2D":
        height, width = int(option["filter_height"]), int(option["filter_width"])
        return min(height, shape[1]) * min(width, shape[2])
    return prod(shape[axis] for axis in _axes(node))


def _axes(node: Node) -> tuple[int, ...]:
    """Counted from the back, so that they also fit values with a sample axis."""
    if node.code == "L2_NORMALIZATION":
        return (-1,)
    rank = node.input().rank
    return tuple({int(axis) % rank - rank for axis in node.input(1).data.flat})


def _largest_sum(node: Node) -> int:
    """Of the values that were seen."""
    x, option = node.input(), node.op.options
    assert x.known is not None
    if node.code == "AVERAGE_POOL_2D":
        window = Window.of(option, option["filter_height"], option["filter_width"])
        sums = window.slide(x.known.reshape(-1, *x.known.shape[-3:])).sum((3, 4), np.int64)
    else:
        centred = x.known.astype(np.int64) - x.zero
        sums = (centred**2 if node.code == "L2_NORMALIZATION" else centred).sum(_axes(node))
    return int(np.abs(sums).max())
