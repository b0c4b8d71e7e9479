"""Faults in how a convolution or a pool slides its window: stride, dilation and padding."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from types import MappingProxyType

import numpy as np

from flatbuf.model import Tensor
from kernels_ref.layout.windows import Span, Window
from kernels_ref.operand import Format
from workbench.judging.causes.hypothesis import Enacted, Hypothesis, altered, requantized, rerun
from workbench.judging.causes.mismatch import Mismatch

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_POOLS = ("MAX_POOL_2D", "AVERAGE_POOL_2D")
_ZERO_PADDING = "zero-padding", "padding with 0 in place of the zero point"

_Lead = Callable[[Span, int], int]
"""The padding before an axis, from the span that is meant and the axis's length."""


def is_padded_layer(mismatch: Mismatch) -> bool:
    op = mismatch.step.op
    return op.code in _CONVOLUTIONS and op.options["padding"] == "SAME"


def windows(mismatch: Mismatch) -> Iterator[Hypothesis]:
    op, tensors = mismatch.step.op, mismatch.step.graph.tensors
    if op.code == "PAD" and tensors[mismatch.output].is_quantized:
        ends = op.inputs[0], mismatch.output
        zeroed = {i: requantized(tensors[i], zero_point=np.zeros(1, np.int64)) for i in ends}
        yield Hypothesis(*_ZERO_PADDING, altered(zeroed))
    if op.code not in (*_CONVOLUTIONS, *_POOLS) or op.inputs[0] not in mismatch.inputs:
        return
    meant = _window(mismatch)
    for setting in ("stride", "dilation"):
        for account, window in _ignoring(setting, meant):
            hypothesis = partial(Hypothesis, f"ignored-{setting}", account)
            yield hypothesis(partial(slid, window=window))
            if op.options["padding"] == "SAME":
                # The same, with the padding worked out from the wrong setting too.
                yield hypothesis(partial(slid, window=window, padded_as=window))
    if op.options["padding"] == "SAME":
        yield from _padding(mismatch, meant)


def _ignoring(setting: str, meant: Window) -> Iterator[tuple[str, Window]]:
    rows, columns = (
        replace(span, stride=1) if setting == "stride" else replace(span, dilation=1)
        for span in (meant.rows, meant.columns)
    )
    ways = {
        Window(meant.rows, columns): " along the width",
        Window(rows, meant.columns): " along the height",
        Window(rows, columns): "",
    }
    for window, where in reversed(ways.items()):
        if window != meant:
            yield f"ignoring the {setting}{where}", window


def _padding(mismatch: Mismatch, meant: Window) -> Iterator[Hypothesis]:
    op = mismatch.step.op
    if op.code == "AVERAGE_POOL_2D":
        account = "counting the padding into each average"
        for fill in (None, 0):
            yield Hypothesis("averaged-padding", account, partial(slid, fill=fill))
        return
    yield Hypothesis(*_ZERO_PADDING, partial(slid, fill=0))
    height, width = mismatch.inputs[op.inputs[0]].shape[2:4]
    (top, bottom), (left, right) = meant.rows.margins(height), meant.columns.margins(width)
    account = "ignoring the padding, so that the first window starts at the first pixel,"
    for fill in (None, 0) if top or left else ():
        yield Hypothesis("ignored-padding", account, partial(slid, lead=lambda *_: 0, fill=fill))
    if (top, left) != (bottom, right):
        account = "padding more before the image than after it, as PyTorch does,"
        yield Hypothesis(
            "shifted-padding", account, partial(slid, lead=lambda span, n: span.margins(n)[1])
        )


def _window(mismatch: Mismatch) -> Window:
    op = mismatch.step.op
    if op.code in _POOLS:
        return Window.of(op.options, op.options["filter_height"], op.options["filter_width"])
    return Window.of(op.options, *mismatch.step.graph.tensors[op.inputs[1]].shape[1:3])


def slid(
    mismatch: Mismatch,
    *,
    window: Window | None = None,
    padded_as: Window | None = None,
    lead: _Lead = lambda span, length: span.margins(length)[0],
    fill: float | None = None,
    tensors: Mapping[int, Tensor] = MappingProxyType({}),
) -> Enacted:
    """The operator on an input that is padded and cut here, so that the output keeps its size."""
    index, meant = mismatch.step.op.inputs[0], _window(mismatch)
    window, padded_as, x = window or meant, padded_as or meant, mismatch.inputs[index]
    options: dict[str, int] = {}
    for axis, letter, name in ((2, "h", "rows"), (3, "w", "columns")):
        span, length = getattr(window, name), x.shape[axis]
        needed = (getattr(meant, name).positions(length) - 1) * span.stride + span.reach
        before = lead(getattr(padded_as, name), length)
        margins = [
            (before, max(0, needed - before - length)) if a == axis else (0, 0)
            for a in range(x.ndim)
        ]
        x = np.pad(x, margins, constant_values=_neutral(mismatch) if fill is None else fill)
        x = x.take(range(max(needed, 0)), axis)
        options |= {f"stride_{letter}": span.stride, f"dilation_{letter}_factor": span.dilation}
    return rerun(mismatch, {index: x}, tensors, padding="VALID", **options)


def _neutral(mismatch: Mismatch) -> float:
    """What a healthy kernel pads with."""
    x = Format(mismatch.step.graph.tensors[mismatch.step.op.inputs[0]])
    if mismatch.step.op.code != "MAX_POOL_2D":
        return x.zero
    return -np.inf if x.dtype.is_float else x.dtype.limits[0]
