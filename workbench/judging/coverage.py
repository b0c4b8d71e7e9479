"""How much of a model the samples exercised. A fault in a channel that never moves cannot show."""

from contextlib import suppress

import numpy as np

from flatbuf.dtype import Array
from flatbuf.roles import LAYERS
from kernels_ref.accumulated import Accumulated
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.linear.worst_case import accumulator_range
from kernels_ref.outcome import Outcome
from kernels_ref.step import Step
from workbench.reports.report import Coverage

_GLANCE = 16


class _Layer:
    def __init__(self, outcome: Outcome) -> None:
        result = outcome.results[0]
        self.first = outcome.baseline.reshape(-1, outcome.shape[-1])[0].copy()
        self.still = np.arange(self.first.size)
        """The channels that have had only one value."""
        self.rows = 0
        self.stage = None
        if isinstance(result, Accumulated):
            self.stage = result.multiplier, result.output.zero, result.limits

    def add(self, values: Array) -> None:
        rows = values.reshape(-1, self.first.size)
        self.rows += len(rows)
        # Most channels move within a few rows.
        for part in (rows[:: len(rows) // _GLANCE + 1], rows):
            if self.still.size:
                self.still = self.still[(part[:, self.still] == self.first[self.still]).all(axis=0)]


class CoverageTally:
    """Of the channels of convolutions and matrix products, as the reference computes them."""

    def __init__(self) -> None:
        self._layers: dict[Step, _Layer] = {}

    def add(self, step: Step, outcomes: dict[int, Outcome]) -> None:
        if step.op.code not in LAYERS:
            return
        outcome = outcomes[step.op.outputs[0]]
        if outcome.shape and outcome.baseline.size:
            if step not in self._layers:
                self._layers[step] = _Layer(outcome)
            if outcome.shape[-1] == self._layers[step].first.size:
                self._layers[step].add(outcome.baseline)

    def result(self) -> Coverage | None:
        layers = {step: layer for step, layer in self._layers.items() if layer.rows > 1}
        if not layers:
            return None
        return Coverage(
            channels=sum(layer.first.size for layer in layers.values()),
            constant=sum(layer.still.size for layer in layers.values()),
            dead=sum(_dead(step, layer) for step, layer in layers.items() if layer.still.size),
        )


def _dead(step: Step, layer: _Layer) -> int:
    """How many of its constant channels no input can move."""
    with suppress(InvalidOperator, Unsupported):
        if layer.stage and (sums := accumulator_range(step.call.model, step.graph, step.index)):
            multiplier, zero, limits = layer.stage
            least, greatest = (
                np.rint(np.clip(end * multiplier.real + zero, *limits))
                for end in (sums.least, sums.greatest)
            )
            return int((least == greatest)[layer.still].sum())
    return 0
