"""The integer LSTM: gates go from Q3.12 to Q0.15, and the cell state has a power-of-two scale."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from flatbuf.dtype import Array, DType
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.linear.integer import single16
from kernels_ref.notebook import note, notebook
from kernels_ref.numerics.fixed_point import WORD16, inverse_sqrt
from kernels_ref.numerics.scales import in_float32, power_of_two
from kernels_ref.numerics.sigmoid_table import table_logistic, table_tanh
from kernels_ref.operand import Call, Format, Operand
from kernels_ref.ops.recurrent.lstm_float import OUTPUT, RealLstm
from kernels_ref.ops.recurrent.lstm_operands import CELL_STATE, CODE, HIDDEN_STATE, Gate, Lstm
from kernels_ref.registry import kernel
from kernels_ref.results import Stateful, Variants
from kernels_ref.rounding import (
    BASELINE,
    Multiplier,
    Rescale,
    double,
    double_up,
    high_multiply,
    shift_ties_away,
    shift_ties_up,
)
from kernels_ref.rules import Rule

_GATE_SCALE = np.float32(2**-12)
_ONE = WORD16.largest
_LANES = 16
_VECTOR_STAGES = ("peephole", "norm", "projection")
_INSIDE = (
    *(f"{gate} gate in Q0.15" for gate in ("forget", "input", "cell", "output")),
    "cell state",
    "its tanh in Q0.15",
)
_saturate = WORD16.saturate


@cache
def _tabulated(function: Callable[..., Array], *arguments: int) -> Array:
    """A function of an int16, for indexing with one: negative arguments count from the end."""
    return function(np.arange(1 << 16).astype(np.int16).astype(np.int64), *arguments)


@dataclass(frozen=True, eq=False)
class _IntegerLstm:
    """LstmStepInteger8x8_16 in lstm_eval.cc.

    `vector_up` names the stages whose 16-lane vector loop has ties upward.
    """

    lstm: Lstm
    vector_up: tuple[str, ...] = ()
    loses_products: bool = False

    def result(self, part: int) -> Array:
        """The output, or one of the final states."""
        lstm, (*inside, hidden) = self.lstm, self._history
        if part != OUTPUT:
            state, history = (
                (lstm.hidden, hidden) if part == HIDDEN_STATE else (lstm.cell, inside[-2])
            )
            return np.reshape(history[-1], state.shape)
        if lstm.projection is None:  # With one, an output has no cell of its own.
            for label, values in zip(_INSIDE, inside, strict=True):
                note(label, lstm.time_first(values))
        return lstm.time_first(hidden)

    @cached_property
    def _history(self) -> list[Array]:
        """What `_step` gives, each with time as its first axis."""
        lstm, steps = self.lstm, []
        hidden, cell = (
            state.values.reshape(lstm.batch, -1).astype(np.int64)
            for state in (lstm.hidden, lstm.cell)
        )
        with notebook():  # Set aside: a note of one time step would be shown for them all.
            for x in lstm.time_first(lstm.x.centred()):
                steps.append(self._step(x, hidden, cell))
                *_, cell, _, hidden = steps[-1]
        return [np.array(values) for values in zip(*steps, strict=True)]

    def _step(self, x: Array, hidden: Array, cell: Array) -> tuple[Array, ...]:
        """The values of `_INSIDE`, and the new hidden state."""
        lstm = self.lstm
        gate = partial(self._gate, x, hidden - lstm.hidden.zero)
        keep = self.logistic(gate(lstm.forget_gate, cell))
        admit = self.logistic(gate(lstm.input_gate, cell)) if lstm.input_gate else _ONE - keep
        candidate = self.tanh(gate(lstm.cell_gate, cell), 3)
        cell = _saturate(self.cell_terms(keep * cell, admit * candidate))
        cell = _clipped(cell, lstm.call.options["cell_clip"], lstm.cell)
        shown = self.logistic(gate(lstm.output_gate, cell))
        squashed = self.tanh(cell, self.cell_integer_bits)
        return keep, admit, candidate, shown, cell, squashed, self.hidden(shown * squashed)

    @cached_property
    def cell_integer_bits(self) -> int:
        cell = self.lstm.cell
        if (power := power_of_two(cell.scale)) is None:
            raise InvalidOperator(
                f'the cell state "{cell.tensor.name}" has the scale {cell.scale:g}; '
                "it must be a power of two, such as 2^-11 = 0.00048828125"
            )
        if not -15 <= power <= -9:
            raise Unsupported("tanh exists only for a cell state with a scale of 2^-15 to 2^-9")
        return 15 + power

    def logistic(self, x: Array) -> Array:
        return np.take(_tabulated(WORD16.logistic, 3), x)

    def tanh(self, x: Array, integer_bits: int) -> Array:
        return np.take(_tabulated(WORD16.tanh, integer_bits), x)

    def both_sums(self, inputs: Array, recurrent: Array, multipliers: list[Multiplier]) -> Array:
        """The input's term is saturated, and then the sum with the recurrent term."""
        first = _saturate(double(inputs, multipliers[0]))
        return _saturate(first + double(recurrent, multipliers[1]))

    def cell_terms(self, kept: Array, admitted: Array) -> Array:
        both = shift_ties_away(kept, 15) + shift_ties_away(admitted, 15 + self.cell_integer_bits)
        return np.asarray(both)

    def hidden(self, product: Array) -> Array:
        """The new hidden state, from output gate × tanh(cell) in Q0.30."""
        lstm, inner = self.lstm, self._intermediate(4)
        rescaled = double(product, self._multiplier(2**-15, 2**-15, inner.scale))
        if lstm.projection is None:
            return np.asarray(np.clip(rescaled + inner.zero, -128, 127))
        # On this path LiteRT takes the zero point off, and puts it back in the projection's bias.
        centred = np.clip(rescaled - inner.zero, -128, 127) + inner.zero
        sums = _dot(centred, lstm.projection)
        sums += lstm.projection_bias.values if lstm.projection_bias else 0
        multiplier = self._multiplier(lstm.projection.scale, inner.scale, lstm.hidden.scale)
        # With time as the first axis, the whole batch goes through one loop.
        rows = sums.reshape(1, -1) if lstm.call.options["time_major"] else sums
        projected = self._rounded("projection", lambda rule: rule(rows, multiplier))
        stored = np.clip(projected.reshape(sums.shape) + lstm.call.output.zero, -128, 127)
        return _clipped(stored, lstm.call.options["proj_clip"], lstm.call.output)

    def _gate(self, x: Array, hidden: Array, gate: Gate, cell: Array) -> Array:
        """What goes into the gate's activation, in Q3.12."""
        lstm = self.lstm
        scale = self._intermediate(gate.number).scale if gate.norm else _GATE_SCALE
        multipliers = [
            self._multiplier(gate.from_input.scale, lstm.x.scale, scale),
            self._multiplier(gate.recurrent.scale, lstm.hidden.scale, scale),
        ]
        inputs = _dot(x, gate.from_input) + (0 if gate.norm else gate.bias.values)
        value = self.both_sums(inputs, _dot(hidden, gate.recurrent), multipliers)
        if gate.peephole:
            cell_scale = 2.0 ** (self.cell_integer_bits - 15)
            multiplier = self._multiplier(cell_scale, gate.peephole.scale, scale)
            peek = cell * gate.peephole.values
            value = _saturate(
                value + self._rounded("peephole", lambda rule: rule(peek, multiplier))
            )
        if gate.norm:
            norm = partial(_normalized, value, gate.norm, gate.bias, self.loses_products)
            value = self._rounded("norm", norm)
        return value

    def _rounded(self, stage: str, compute: Callable[[Rescale], Array]) -> Array:
        values = compute(double)
        if stage in self.vector_up:
            vectors = values.shape[-1] // _LANES * _LANES
            values[:, :vectors] = compute(double_up)[:, :vectors]
        return values

    def _multiplier(self, *scales: float | np.float32) -> Multiplier:
        """a · b / c, worked out in float32."""
        return self.lstm.call.prepared(scales, lambda: in_float32(Multiplier.between(*scales)))

    def _intermediate(self, number: int) -> Format:
        if len(intermediates := self.lstm.call.intermediates) == 5:
            return intermediates[number]
        if number < 4 or self.lstm.projection:
            raise InvalidOperator("it needs five intermediates, for the scales inside the cell")
        return self.lstm.hidden


class _TableLstm(_IntegerLstm):
    """TFLite Micro's lstm_eval.h, built from its FULLY_CONNECTED, MUL, LOGISTIC and TANH."""

    def logistic(self, x: Array) -> Array:
        return np.take(_tabulated(table_logistic, 0, 0), x)

    def tanh(self, x: Array, integer_bits: int) -> Array:
        scaling = (0, integer_bits - 3) if integer_bits >= 3 else (3, 3 - integer_bits)
        return np.take(_tabulated(table_tanh, *scaling), x)

    def both_sums(self, inputs: Array, recurrent: Array, multipliers: list[Multiplier]) -> Array:
        """Each term is saturated on its own. 16-bit activations are summed in 64 bits."""
        rule = single16 if self.lstm.x.dtype is DType.INT16 else double
        first, second = map(rule, (inputs, recurrent), multipliers)
        return _saturate(_saturate(first) + _saturate(second))

    def cell_terms(self, kept: Array, admitted: Array) -> Array:
        first = double(kept, self._of_product(2**-15))
        second = double(admitted, self._of_product(self.lstm.cell.scale))
        return np.asarray(_saturate(first) + _saturate(second))

    def hidden(self, product: Array) -> Array:
        state = self.lstm.hidden
        rescaled = double(product, self._of_product(state.scale)) + state.zero
        return np.asarray(np.clip(rescaled, *state.dtype.limits))

    def _of_product(self, scale: float | np.float32) -> Multiplier:
        """From Q0.30 to `scale`, worked out in float64."""
        return self.lstm.call.prepared(scale, lambda: Multiplier.of(2**-30 / float(scale)))


def _dot(x: Array, weights: Operand) -> Array:
    columns = weights.prepared("columns", lambda: weights.values.T.astype(np.float64))
    return np.asarray(x @ columns).astype(np.int64)


def _clipped(x: Array, limit: float, held_as: Format) -> Array:
    """LiteRT clips stored values, whatever the zero point."""
    steps = int(min(float(np.float32(limit) / held_as.scale), held_as.dtype.limits[1]))
    return np.clip(x, -steps, steps) if steps > 0 else x


def _normalized(x: Array, weights: Operand, bias: Operand, loses: bool, rule: Rescale) -> Array:
    """PortableApplyLayerNorm, and with `double_up` the vector loop of NeonApplyLayerNorm."""
    divide = shift_ties_away if rule is double else shift_ties_up
    count, total = x.shape[-1], x.sum(-1, keepdims=True)
    mean = np.sign(total) * (np.abs(total) * 1024 // count)
    variance = (x * x).sum(-1, keepdims=True) * (2**20 // count) - mean * mean >> 20
    guard = max(1, int(10000 * weights.scale))
    m, shift = inverse_sqrt(np.where(variance < 1, guard, variance))
    standard = divide(high_multiply(1024 * x - mean, m), -shift)
    products = standard * weights.values
    if loses and rule is double_up:  # The lower half of what MulAdd multiplies.
        products[..., np.arange(count) % 4 < 2] = 0
    scaled = divide(products + bias.values, 10)
    return _saturate(rule(scaled, Multiplier.of(float(weights.scale) * 2**12)))


def _ways(lstm: Lstm) -> Mapping[str, _IntegerLstm]:
    gate = lstm.output_gate
    is_plain = lstm.input_gate and not (gate.peephole or gate.norm or lstm.projection)
    if lstm.x.dtype is DType.INT16:
        if not is_plain:
            raise Unsupported("only the plain LSTM exists for 16-bit activations")
        return {BASELINE: _TableLstm(lstm)}
    ways = {BASELINE: _IntegerLstm(lstm)}
    if is_plain:
        ways["table_gates"] = _TableLstm(lstm)
    if gate.peephole:
        ways["peephole_up"] = _IntegerLstm(lstm, ("peephole",))
    if gate.norm or lstm.projection:
        ways["vector_up"] = _IntegerLstm(lstm, _VECTOR_STAGES)
    if gate.norm and gate.norm.values.size >= _LANES:
        ways["lost_products"] = _IntegerLstm(lstm, _VECTOR_STAGES, loses_products=True)
    return ways


@kernel(
    CODE,
    types=(DType.INT8, DType.INT16),
    rules={
        BASELINE: "gemmlowp's logistic and tanh; for int16 activations, `table_gates`",
        "table_gates": "logistic and tanh by table, each gate term saturated alone (TFLite Micro)",
        "peephole_up": "`double_up` in the peephole's 16-lane loop (x86)",
        "vector_up": "`double_up` in the 16-lane loops of peephole, norm and projection (NEON)",
        "lost_products": Rule(
            "lost_products",
            summary="layer normalization's vector loop loses two products of every four",
            fault=True,
        ),
    },
)
def integer_lstm(call: Call, *operands: Operand | None) -> Stateful:
    lstm = Lstm.of(call, operands)
    if call.activation != "TANH":
        raise Unsupported(f"the integer LSTM exists only with TANH, not with {call.activation}")
    ways, real = _ways(lstm), cache(RealLstm(lstm).run)

    def result(part: int, held_as: Format) -> Variants:
        variants = {rule: partial(way.result, part) for rule, way in ways.items()}
        feeds = lstm.feeds if part == OUTPUT else None
        return Variants(held_as, variants, lambda: real()[part].value, feeds=feeds)

    states = {HIDDEN_STATE: lstm.hidden, CELL_STATE: lstm.cell}
    return Stateful(result(OUTPUT, call.output), {at: result(at, s) for at, s in states.items()})
