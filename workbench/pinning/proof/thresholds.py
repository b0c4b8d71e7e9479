"""The proof for a layer, whose accumulator has far too many values to try.

Every rule is monotone in the accumulator. So where all rules give one and the same output for two
accumulators, they give it for all between, and only the neighbours of each tie need to be tried.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from flatbuf.dtype import Array
from flatbuf.roles import LAYERS, bias_of, channel_axis
from kernels_ref.accumulated import Accumulated
from kernels_ref.linear.worst_case import accumulator_range
from kernels_ref.operand import Format, Operand
from workbench.pinning.proof.agreement import Agreement, Operator, Unproved, agreed, margin_of
from workbench.pinning.proof.records import Method

_PROBES_AT_ONCE = 1 << 15
_NO_SECOND_VALUE = 1 << 40
"""The spacing of a channel whose weights are all zero."""


@dataclass(frozen=True, eq=False)
class _Accumulators:
    """For each of some channels, its accumulator is one of least, least + spacing, … greatest."""

    channels: Array
    least: Array
    greatest: Array
    spacing: Array

    def __getitem__(self, which: Array | slice) -> Self:
        return type(self)(*(row[which] for row in vars(self).values()))

    def merged(self, multipliers: Array) -> "_Accumulators":
        """One channel stands for all with its multiplier and its grid, and takes their range."""
        keys = np.stack([multipliers, self.spacing, self.least % self.spacing], axis=1)
        _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        merged = self[first]
        np.minimum.at(merged.least, group.ravel(), self.least)
        np.maximum.at(merged.greatest, group.ravel(), self.greatest)
        return merged

    def around(self, points: Array) -> Array:
        """[probe, channel]: the two ends, and between them the two neighbours of each point."""
        inside = np.clip(np.nan_to_num(points), self.least, self.greatest)
        count = np.ceil((inside - self.least) / self.spacing).astype(np.int64)
        above = self.least + self.spacing * count
        pairs = np.stack([np.maximum(above - self.spacing, self.least), above], axis=1)
        return np.vstack([self.least, pairs.reshape(-1, len(self.channels)), self.greatest])


def by_thresholds(layer: Operator, result: Accumulated) -> Agreement:
    every = _accumulators(layer)
    multipliers = np.broadcast_to(result.multiplier.real.ravel(), every.channels.shape)
    distinct = every.merged(multipliers)
    low, high = result.limits
    # One tie more at each end, since a rule may put the end of the clamp a step further out.
    ties = np.arange(low - 1, high + 1)[:, None] + 0.5 - result.output.zero
    width = max(1, _PROBES_AT_ONCE // (2 * len(ties)))
    parts = (distinct[at : at + width] for at in range(0, len(distinct.channels), width))
    margins = [_check(result, part, ties / multipliers[part.channels]) for part in parts]
    return Agreement(Method.THRESHOLDS, tuple(result.rules), min(margins))


def _check(whole: Accumulated, part: _Accumulators, ties: Array) -> float:
    probes = part.around(ties)
    result = replace(whole, sums=probes, bias=None, multiplier=whole.multiplier.at(part.channels))
    values = agreed(result, lambda at: f"in channel {part.channels[at[1]]}, the sum {probes[at]}")
    skipped = np.diff(probes, axis=0) > part.spacing
    if (skipped & (values[1:] != values[:-1])).any():
        raise Unproved("its output steps away from the ties, where the rules were not compared")
    return margin_of(result, values)


def _accumulators(layer: Operator) -> _Accumulators:
    bias = bias_of(layer.op)
    if bias is not None and bias not in layer.graph.constants:
        raise Unproved("its bias is computed, so its sums can lie anywhere")
    reach = accumulator_range(layer.model, layer.graph, layer.index)
    if reach is None or (reach.magnitude >= 2.0 ** (reach.bits - 1)).any():
        raise Unproved("its accumulator can overflow")
    roles = LAYERS[layer.op.code]
    spacing = _divisor_of_all(layer, roles.data) * _weights_divisor(layer, roles.weights)
    spacing = np.broadcast_to(np.where(spacing, spacing, _NO_SECOND_VALUE), reach.least.shape)
    # The extremes allow for values that the operands never hold, so they can be off the grid.
    stored = None if bias is None else layer.graph.tensors[bias].data
    on_grid = 0 if stored is None else stored.ravel().astype(np.int64)
    least, greatest = reach.least, reach.greatest
    if layer.stored(roles.weights) is None:  # The depth may grow when the inputs are resized.
        least, greatest = np.minimum(least, 1 - 2**31), np.maximum(greatest, 2**31 - 1)
    least, greatest = least + (on_grid - least) % spacing, greatest - (greatest - on_grid) % spacing
    return _Accumulators(np.arange(len(least)), least, greatest, spacing)


def _divisor_of_all(layer: Operator, position: int) -> Array:
    """The greatest common divisor of an input's values, less its zero point."""
    zeros = Format(layer.input(position)).zero_points
    return np.asarray(np.gcd.reduce(layer.possible(position)[:, None] - np.unique(zeros), None))


def _weights_divisor(layer: Operator, position: int) -> Array:
    tensor, stored = layer.input(position), layer.stored(position)
    if stored is None or tensor.sparsity:
        return _divisor_of_all(layer, position)
    axis = channel_axis(layer.op, stored.ndim)
    rows = np.moveaxis(Operand(tensor, stored).centred(np.int32), axis, 0)
    return np.asarray(np.gcd.reduce(rows.reshape(len(rows), -1), axis=1), np.int64)
