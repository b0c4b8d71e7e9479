"""Nearby scales under which an operator's rules may agree. The proof has the last word."""

from collections.abc import Iterator, Mapping

import numpy as np

from flatbuf.model import Op
from workbench.pinning.rewriting.draft import Draft
from workbench.pinning.rewriting.groups import Groups
from workbench.pinning.rewriting.multipliers import MARGIN, NUDGED, UNBIASED, WHOLE

Scales = Mapping[int, float]
"""New scales by group. They only ever widen, so that nothing more is clipped."""

_NUDGES = 16
_COMMON_UNITS = 6
_MOST_WIDENING = 1.05


def nudges(draft: Draft, groups: Groups, op: Op) -> Iterator[Scales]:
    """Each moves no value by more than a quarter of a step.

    They have 15 significant bits, so that a product with an 8-bit value is exact in float32.
    """
    free = groups.free(op.outputs + op.inputs)
    for nudge in range(_NUDGES):
        for group in free:
            fraction, exponent = np.frexp(draft.scale(group))
            yield {group: float(np.ldexp(np.floor(fraction * 2**15) + 1 + nudge, exponent - 15))}


def common_units(draft: Draft, groups: Groups, op: Op) -> Iterator[Scales]:
    """For ADD and SUB: every scale a multiple of one unit, and the output's an odd one, q.

    Each sum is then a multiple of 1 / q steps, and so 1 / (2q) from a tie. A scale that is held
    and misses its multiple uses up part of that distance.
    """
    operands = [groups.of(index) for index in (*op.inputs, op.outputs[0])]
    free = groups.free(operands)
    if not free:
        return
    scales = np.array([draft.scale(group) for group in operands])
    is_free, is_odd = np.isin(operands, free), np.equal(operands, operands[-1])
    anchor = scales[is_free.argmin()]
    units = anchor / np.arange(1, min(anchor / scales[-1] / (4 * MARGIN), 1 << 16))[:, None]
    exact = scales / units
    up = np.ceil(exact - 1e-6)
    multiples = np.where(is_free, up + (is_odd & (up % 2 == 0)), np.rint(exact))
    misses = np.where(is_free, 0, np.abs(exact - multiples)).sum(axis=1)
    q, widening = multiples[:, -1], np.where(is_free, multiples / exact, 1).max(axis=1, initial=1)
    margins = (0.5 - 255 * misses) / np.maximum(q, 1)
    usable = np.flatnonzero((q % 2 == 1) & (margins > 1.2 * MARGIN) & (widening < _MOST_WIDENING))
    # A range that is 1% wider costs as much as a margin of only 1 / 200.
    costs = widening[usable] + 5e-5 / margins[usable]
    for row in usable[costs.argsort(kind="stable")[:_COMMON_UNITS]]:
        widened = zip(operands, (multiples[row] * units[row]).tolist(), strict=True)
        yield {group: scale for group, scale in widened if group in free}


def divisors(draft: Draft, groups: Groups, op: Op) -> Iterator[Scales]:
    """For MUL and BATCH_MATMUL: the scales that make the multiplier one of a layer's."""
    a, b, y = (groups.of(index) for index in (*op.inputs[:2], op.outputs[0]))
    multiplier = draft.scale(a) * draft.scale(b) / draft.scale(y)
    form = NUDGED if op.code == "MUL" else UNBIASED
    known = form.followed_by(WHOLE).multipliers
    factors: list[tuple[float, int]] = []
    for group in groups.free((y, a, b)):
        if power := (a, b).count(group) - (group == y):
            wider = np.sort((known / multiplier) ** (1 / power))
            factors += [(factor, group) for factor in wider[wider >= 1][:2].tolist() if factor < 3]
    for factor, group in sorted(factors):
        yield {group: draft.scale(group) * factor}


def powers_of_two(draft: Draft, groups: Groups, pair: tuple[int, int]) -> Iterator[Scales]:
    """For 16 bits: one scale a power of two times the other, at the cost of under one bit."""
    for index, other in (pair[::-1], pair):
        for group in groups.free([index]):
            exponent = np.ceil(np.log2(draft.scale(group) / draft.scale(other)))
            yield {group: draft.scale(other) * 2.0**exponent}
