"""How much of a model the samples exercised. A fault in a channel that never moves cannot show."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from flatbuf.dtype import Array
from flatbuf.roles import LAYERS
from kernels_ref.accumulated import Accumulated
from kernels_ref.outcome import Outcome
from kernels_ref.step import Step, Values
from workbench.reports.report import Coverage

_MANY = 0.2
"""From this share of constant channels on, it is worth proving which are dead."""
_GLANCE = 16


class _Layer:
    def __init__(self, step: Step, inputs: Values, outcome: Outcome) -> None:
        self.step, self.rows = step, 0
        self.first = outcome.baseline.reshape(-1, outcome.shape[-1])[0].copy()
        self.still = np.arange(self.first.size)
        """The channels that have had only one value."""
        self.source = step.op.inputs[LAYERS[step.op.code].data]
        is_plain = step.needs == (self.source,) and isinstance(outcome.results[0], Accumulated)
        self.source_shape = inputs[self.source].shape[1:] if is_plain else None
        """If it is an integer layer with constant weights."""

    def add(self, values: Array) -> None:
        rows = values.reshape(-1, self.first.size)
        self.rows += len(rows)
        # Most channels move within a few rows.
        for part in (rows[:: len(rows) // _GLANCE + 1], rows):
            if self.still.size:
                self.still = self.still[(part[:, self.still] == self.first[self.still]).all(axis=0)]

    def extremes(self, low: Array, high: Array) -> Iterator[Array]:
        """The least and the greatest output, for inputs that lie between these two."""
        step = self.step
        index = step.op.inputs[LAYERS[step.op.code].weights]
        weights = step.constants[index]
        zero = weights.per_channel(weights.zero_points).astype(weights.values.dtype)
        rising, falling = (
            step.altered({index: replace(weights.tensor, data=half(weights.values, zero))})
            for half in (np.maximum, np.minimum)
        )
        for ends in ((low, high), (high, low)):
            first, second = (
                half.compute({self.source: end})[step.op.outputs[0]]
                for half, end in zip((rising, falling), ends, strict=True)
            )
            assert isinstance(first, Accumulated) and isinstance(second, Accumulated)
            yield replace(first, sums=first.sums.astype(np.float64) + second.sums).baseline


class CoverageTally:
    """Of the channels of convolutions and matrix products, as the reference computes them."""

    def __init__(self) -> None:
        self._layers: dict[Step, _Layer] = {}

    def add(self, step: Step, inputs: Values, outcomes: dict[int, Outcome]) -> None:
        if step.op.code not in LAYERS:
            return
        outcome = outcomes[step.op.outputs[0]]
        if outcome.shape and outcome.baseline.size:
            if step not in self._layers:
                self._layers[step] = _Layer(step, inputs, outcome)
            if outcome.shape[-1] == self._layers[step].first.size:
                self._layers[step].add(outcome.baseline)

    def result(self) -> Coverage | None:
        layers = [layer for layer in self._layers.values() if layer.rows > 1]
        channels = sum(layer.first.size for layer in layers)
        constant = sum(layer.still.size for layer in layers)
        dead = _dead(layers) if constant > _MANY * channels else None
        return Coverage(channels, constant, dead) if layers else None


def _dead(layers: list[_Layer]) -> int:
    """The constant channels that no input can move. Ranges are carried from layer to layer."""
    ranges: dict[int, list[Array]] = {}
    dead = 0
    for layer in layers:
        if layer.source_shape is not None and layer.still.size:
            dtype = layer.step.graph.tensors[layer.source].dtype
            whole = [np.full(layer.source_shape, end, dtype.numpy) for end in dtype.limits]
            ends = list(layer.extremes(*ranges.pop(layer.source, whole)))
            ranges[layer.step.op.outputs[0]] = ends
            values = np.reshape(ends, (-1, layer.first.size))[:, layer.still]
            dead += int((values == values[0]).all(axis=0).sum())
    return dead
