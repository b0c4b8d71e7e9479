"""The LSTM with a float input: plain float, and dynamic range.

A worst-case bound on the hidden state grows by Σ|recurrent weights| at every step, and would soon
admit anything. But the output is the hidden state of every step. So a runtime is judged step by
step, each step starting from the hidden state that the runtime itself gave. Only the bound on the
cell state is carried, and the forget gate shrinks that.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.bounds.propagation import (
    along_last_axis,
    exactly,
    monotone,
    negative,
    product,
    term,
    total,
)
from kernels_ref.numerics.dynamic_range import Quantizer
from kernels_ref.numerics.reciprocal import RECIP_STEP, RECIP_STEP_RULE
from kernels_ref.operand import Call, Operand
from kernels_ref.ops.recurrent.floating import (
    DYNAMIC_RULES,
    activated,
    clamped,
    quantizers,
    real_weights,
    weighted,
)
from kernels_ref.ops.recurrent.lstm_operands import CELL_STATE, CODE, HIDDEN_STATE, Gate, Lstm
from kernels_ref.registry import FLOAT, kernel
from kernels_ref.results import Bounded, Estimate, Stateful

_Way = tuple[Quantizer | None, bool]

OUTPUT = -1
"""The key of the output, next to the positions of the two states."""


@dataclass(frozen=True, eq=False)
class RealLstm:
    lstm: Lstm
    quantize: Quantizer | None = None
    by_step: bool = False

    def run(self, observed: Array | None = None) -> dict[int, Estimate]:
        """The output and both final states. Steps start from `observed` outputs, if given."""
        lstm = self.lstm
        hidden, cell = (exactly(s.real().reshape(lstm.batch, -1)) for s in (lstm.hidden, lstm.cell))
        outputs = []
        for time, x in enumerate(lstm.time_first(lstm.x.real())):
            hidden, cell = self._step(exactly(x), hidden, cell)
            outputs.append(hidden)
            if observed is not None:
                hidden = exactly(lstm.time_first(observed)[time])
        values, bounds = np.array([h.value for h in outputs]), np.array([h.bound for h in outputs])
        return {
            OUTPUT: Estimate(lstm.time_first(values), lstm.time_first(bounds)),
            HIDDEN_STATE: _shaped_like(lstm.hidden, hidden),
            CELL_STATE: _shaped_like(lstm.cell, cell),
        }

    def _step(self, x: Estimate, hidden: Estimate, cell: Estimate) -> tuple[Estimate, Estimate]:
        lstm, gate = self.lstm, partial(self._gate, x, hidden)
        activation, options = lstm.call.activation, lstm.call.options
        keep = gate(lstm.forget_gate, cell)
        if lstm.input_gate:
            admit = gate(lstm.input_gate, cell)
        else:
            admit = total(term(exactly(1)), term(negative(keep)))
        candidate = gate(lstm.cell_gate, cell, activation)
        cell = total(term(product(keep, cell)), term(product(admit, candidate)))
        cell = _clipped(cell, options["cell_clip"])
        hidden = product(gate(lstm.output_gate, cell), activated(cell, activation, self.by_step))
        if lstm.projection:
            bias = term(exactly(lstm.projection_bias.real() if lstm.projection_bias else 0))
            hidden = total(weighted(hidden, lstm.projection, self.quantize), bias)
            hidden = _clipped(hidden, options["proj_clip"])
        return hidden, cell

    def _gate(
        self,
        x: Estimate,
        hidden: Estimate,
        gate: Gate,
        cell: Estimate,
        activation: str = "LOGISTIC",
    ) -> Estimate:
        terms = [weighted(x, gate.from_input, self.quantize)]
        if len(gate.recurrent.shape) == 1:  # Only the diagonal is stored.
            terms.append(term(_scaled(hidden, gate.recurrent)))
        else:
            terms.append(weighted(hidden, gate.recurrent, self.quantize))
        if gate.peephole:
            terms.append(term(_scaled(cell, gate.peephole)))
        if gate.norm:
            terms = [term(_scaled(_normalized(total(*terms)), gate.norm))]
        return activated(total(*terms, term(exactly(gate.bias.real()))), activation, self.by_step)


def _scaled(x: Estimate, weights: Operand) -> Estimate:
    return product(x, exactly(real_weights(weights)))


def _clipped(x: Estimate, limit: float) -> Estimate:
    return clamped(x, -limit, limit) if limit > 0 else x


def _normalized(x: Estimate) -> Estimate:
    share = exactly(1 / x.value.shape[-1])
    centred = total(term(x), term(negative(product(total(along_last_axis(x)), share))))
    variance = product(total(along_last_axis(product(centred, centred))), share)
    inverse = monotone(lambda v: (np.maximum(v, 0) + 1e-8) ** -0.5, variance)
    # Multiplying by 1 counts the roundings of the root and the quotient.
    return product(centred, product(inverse, exactly(1)))


def _shaped_like(state: Operand, x: Estimate) -> Estimate:
    value, bound = np.broadcast_arrays(x.value, x.bound)
    return Estimate(value.reshape(state.shape), bound.reshape(state.shape))


@dataclass(eq=False)
class _Runs:
    """The runs of one sample under each rule: on their own, and following an observed output."""

    lstm: Lstm
    observed: Array | None = None
    _done: dict[tuple[_Way, bool], dict[int, Estimate]] = field(default_factory=dict)

    def follow(self, observed: Array) -> None:
        if self.observed is None or self.observed.tobytes() != observed.tobytes():
            self.observed = observed
            self._done = {key: run for key, run in self._done.items() if not key[1]}

    def estimate(self, part: int, way: _Way, following: bool) -> Estimate:
        if (key := (way, following)) not in self._done:
            self._done[key] = RealLstm(self.lstm, *way).run(self.observed if following else None)
        return self._done[key][part]


class _Followed(Bounded):
    """The output, or a state. A state is judged along the output that was judged last."""

    def __init__(self, runs: _Runs, part: int) -> None:
        lstm = runs.lstm
        self._runs, self._part = runs, part
        ways = quantizers(lstm.call, lstm.forget_gate.from_input)
        self._ways = {rule: (how, False) for rule, how in ways.items()}
        self._ways[RECIP_STEP] = ([*ways.values()][-1], True)  # The last has NEON's rounding.
        alone = {rule: partial(runs.estimate, part, how, False) for rule, how in self._ways.items()}
        super().__init__(lstm.call.output, alone, feeds=lstm.feeds if part == OUTPUT else None)

    def mismatches(self, rule: str, observed: Array) -> Array:
        if self._part == OUTPUT:
            self._runs.follow(observed)
        following = partial(self._runs.estimate, self._part, self._ways[rule], True)
        return Bounded(self.output, {rule: following}).mismatches(rule, observed)


@kernel(CODE, types=FLOAT, rules=DYNAMIC_RULES | RECIP_STEP_RULE)
def float_lstm(call: Call, *operands: Operand | None) -> Stateful:
    runs = _Runs(Lstm.of(call, operands))
    states = {part: _Followed(runs, part) for part in (HIDDEN_STATE, CELL_STATE)}
    return Stateful(_Followed(runs, OUTPUT), states)
