"""Faults in where a kernel reads and writes: other axes, a pointer that is off, a short loop."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import permutations

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.arithmetic import VECTOR_WIDTHS
from kernels_ref.operand import Format
from kernels_ref.outcome import Outcome
from workbench.judging.causes.hypothesis import (
    Enacted,
    Hypothesis,
    RuledOut,
    holds_data,
    inputs_of,
    rerun,
    with_values,
)
from workbench.judging.causes.mismatch import Mismatch
from workbench.support.text import count

_CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
_SUMS = ("SUM", "MEAN", "CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL")
_BYTES_OFF = (1, 2, 3, 4, 8, 12, 16)
_CLEARLY_WRONG = 8
"""Elements that a misread must put right, and that no choice of the unknown bytes could."""


def layout(mismatch: Mismatch) -> Iterator[Hypothesis]:
    hypothesis = partial(Hypothesis, "transposed-layout")
    for order in _orders(mismatch.outcome.shape):
        account = f"writing the output with its axes in the order {_spelled(order)}"
        yield hypothesis(account, partial(_output_in, order))
    for index, tensor in inputs_of(mismatch).items():
        constant = mismatch.step.constants.get(index)
        if not holds_data(tensor):
            continue
        for order in _orders(constant.shape if constant else mismatch.inputs[index].shape[1:]):
            account = f'reading "{tensor.name}" with its axes in the order {_spelled(order)}'
            yield hypothesis(account, partial(_input_in, index, order))


def _orders(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The orders of the axes that lay the elements out in distinct new ways."""
    if len(shape) > 4:
        return []
    usual = [_CHANNELS_FIRST, _CHANNELS_LAST] if len(shape) == 4 else []
    distinct: dict[tuple[int, ...], tuple[int, ...]] = {}
    for order in (tuple(range(len(shape))), *usual, *permutations(range(len(shape)))):
        distinct.setdefault(tuple(axis for axis in order if shape[axis] > 1), order)
    return list(distinct.values())[1:]


def _spelled(order: tuple[int, ...]) -> str:
    return f"{list(order)}{' (NCHW)' * (order == _CHANNELS_FIRST)}"


def _restored(stored: Array, shape: tuple[int, ...], order: tuple[int, ...]) -> Array:
    """Samples that lie in memory with their axes in `order`, brought back to `shape`."""
    as_stored = stored.reshape(len(stored), *(shape[axis] for axis in order))
    return np.ascontiguousarray(as_stored.transpose(0, *(np.argsort(order) + 1)))


def _output_in(order: tuple[int, ...], mismatch: Mismatch) -> Enacted:
    return mismatch.outcome, _restored(mismatch.observed, mismatch.outcome.shape, order)


def _input_in(index: int, order: tuple[int, ...], mismatch: Mismatch) -> Enacted:
    return with_values(mismatch, lambda values: _restored(values, values.shape[1:], order), index)


def short_loops(mismatch: Mismatch) -> Iterator[Hypothesis]:
    """A sum that stops one short, or that has a vector loop and no loop for the leftover."""
    op = mismatch.step.op
    if op.code not in _SUMS or (index := op.inputs[0]) not in mismatch.inputs:
        return
    tensor, shape = mismatch.step.graph.tensors[index], mismatch.inputs[index].shape[1:]
    zero = Format(tensor).zero_points[0] if tensor.is_quantized else 0
    is_reduction = op.code in ("SUM", "MEAN")
    for axis, size in list(enumerate(shape))[0 if is_reduction else -1 :]:
        for kept in sorted({size - 1, *(size - size % n for n in VECTOR_WIDTHS)} - {0, size}):
            account = (
                f'adding only the first {kept} of the {size} along axis {axis} of "{tensor.name}"'
            )
            # A MEAN then divides by the whole count, or by what it added.
            for fill in (zero, None) if op.code == "MEAN" else (zero,):
                yield Hypothesis("skipped-terms", account, partial(_short, index, axis, kept, fill))


def _short(index: int, axis: int, kept: int, fill: int | None, mismatch: Mismatch) -> Enacted:
    first, rest = np.split(mismatch.inputs[index], [kept], axis + 1)
    parts = [first] if fill is None else [first, np.full_like(rest, fill)]
    return rerun(mismatch, {index: np.concatenate(parts, axis + 1)}, {})


def misalignment(mismatch: Mismatch) -> Iterator[Hypothesis]:
    if mismatch.observed.dtype.kind not in "iuf":
        return
    for index, values in mismatch.inputs.items():
        tensor, unit = mismatch.step.graph.tensors[index], values.dtype.itemsize
        for size in _BYTES_OFF if holds_data(tensor) and values.dtype.kind in "iuf" else ():
            if 4 * size <= values[0].nbytes and (values.dtype.kind != "f" or size % unit == 0):
                for offset, way in ((-size, "early"), (size, "late")):
                    account = f'reading "{tensor.name}" {count(size, "byte")} too {way}'
                    yield Hypothesis("misaligned-input", account, partial(_misread, index, offset))


@dataclass(frozen=True, eq=False)
class _Partly(Outcome):
    """An outcome that is not held to some elements."""

    excused: Array = field(kw_only=True)

    def mismatches(self, rule: str, observed: Array) -> Array:
        wrong = super().mismatches(rule, observed)
        return np.asarray(wrong[~self.excused.ravel()[wrong]])


def _misread(index: int, offset: int, mismatch: Mismatch) -> Enacted:
    """The bytes outside the operand are unknown. What they feed may lie anywhere in their reach."""
    values, observed = mismatch.inputs[index], mismatch.observed
    stored = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
    shifted = np.roll(stored, -offset, axis=1).view(values.dtype)

    def given(flat: Array) -> Outcome:
        return rerun(mismatch, {index: flat.reshape(values.shape)}, {})[0]

    outcome = given(shifted)
    if not outcome.shape == mismatch.outcome.shape == observed.shape[1:]:
        raise RuledOut
    gap, healthy_gap = (
        np.abs(observed - o.baseline.astype(float)) for o in (outcome, mismatch.outcome)
    )
    if not 2 * gap.sum() < healthy_gap.sum():
        raise RuledOut
    ideal, reach = outcome.ideal(), np.zeros(observed.shape)
    is_float = values.dtype.kind == "f"
    ends = (
        (values.min(), values.max())
        if is_float
        else mismatch.step.graph.tensors[index].dtype.limits
    )
    for at in range(-(-abs(offset) // values.dtype.itemsize)):
        moves = []
        for end in (*ends, 0):
            trial = shifted.copy()
            trial[:, at if offset < 0 else -1 - at] = end
            moves.append(np.abs(given(trial).ideal() - ideal))
        reach += np.max(moves, axis=0)
    allowed = np.where(reach > 0, reach * 1.001 + (observed.dtype.kind != "f"), 0)
    if np.count_nonzero(healthy_gap > allowed) < min(_CLEARLY_WRONG, observed.size / 4):
        raise RuledOut
    excused = (reach > 0) & (gap <= allowed)
    return _Partly(outcome.results, outcome.samples, excused=excused), observed
