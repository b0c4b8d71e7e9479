"""Resizes with their positions written out, where each runtime would work out its own."""

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Op
from workbench.pinning.proof.agreement import Operator
from workbench.pinning.rewriting.draft import Draft, Unfit, require_fixed_sizes
from workbench.pinning.rewriting.layers import add_layer
from workbench.pinning.rewriting.multipliers import TIE_FREE


def nearest(draft: Draft, op: Op, resize: Operator) -> None:
    """One GATHER of rows and one of columns, which pick what the reference kernel picks."""
    x, y = op.inputs[0], op.outputs[0]
    (batch, height, width, channels), sizes = _sizes(draft, op)
    between = draft.derived(y, "rows", (batch, sizes[0], width, channels))
    for axis, source, target, before in ((1, x, between, height), (2, between, y, width)):
        spelt = np.arange(before, dtype="<i4").view(resize.input().dtype.numpy)
        given = {0: spelt.reshape(1, before, 1, -1), 1: np.array([sizes[axis - 1], 1])}
        picks = np.ascontiguousarray(resize.compute(given).baseline).view("<i4").ravel()
        draft.op("GATHER", [source, draft.integers(target, "picks", picks)], [target], axis=axis)


def bilinear(draft: Draft, op: Op, resize: Operator) -> None:
    """Each axis in turn is moved last, and multiplied by the matrix that interpolates it."""
    x, y = op.inputs[0], op.outputs[0]
    sizes = _sizes(draft, op)[1]
    for after, order, role, tie in zip(
        sizes, ((0, 3, 2, 1), (0, 1, 3, 2)), ("rows", "columns"), (1, -1), strict=True
    ):
        x = _transposed(draft, x, order, draft.derived(y, f"{role}_last", _moved(draft, x, order)))
        *outer, before = draft.tensors[x].shape
        single_pixels = np.eye(before, dtype=resize.input().dtype.numpy)[None, :, None, :]
        shares = resize.compute({0: single_pixels, 1: np.array([after, 1])}).ideal()
        weights, multiplier, remainder = _whole(shares.reshape(after, before))
        resized = draft.derived(y, role, (*outer, after))
        # One pass sends exact ties up and the other down, which leaves no bias.
        x = add_layer(draft, "CONV_2D", x, resized, weights, multiplier, tie * remainder)
    _transposed(draft, x, (0, 2, 3, 1), y)


def _sizes(draft: Draft, op: Op) -> tuple[tuple[int, ...], list[int]]:
    x, size = (draft.tensors[index] for index in op.inputs)
    require_fixed_sizes(x)
    if size.data is None:
        raise Unfit("its new size is computed")
    draft.release(op.inputs[1])
    return x.shape, size.data.ravel().tolist()


def _whole(shares: Array) -> tuple[Array, Array, Array]:
    """Even weights that add up to n in every row, for the 1 / n that fits the shares best."""
    divisors = np.rint(1 / TIE_FREE.multipliers)
    divisors, fractions = divisors[divisors < 128], np.unique(shares.round(6))
    halves = fractions * divisors[:, None] / 2
    divisor = divisors[(np.abs(halves - np.rint(halves)).max(axis=1) / divisors).argmin()]
    weights = 2 * np.diff(np.rint(shares.cumsum(axis=1) * divisor / 2), axis=1, prepend=0)
    return weights[:, None, None, :], *TIE_FREE.at_least((1 - 2.0**-20) / divisor)


def _moved(draft: Draft, x: int, order: tuple[int, ...]) -> list[int]:
    return [draft.tensors[x].shape[axis] for axis in order]


def _transposed(draft: Draft, x: int, order: tuple[int, ...], y: int) -> int:
    draft.op("TRANSPOSE", [x, draft.integers(y, "order", order)], [y])
    return y
