"""The 24 inputs of an LSTM, by their roles."""

from dataclasses import dataclass
from typing import Self

from flatbuf.dtype import Array, Shape
from kernels_ref.errors import InvalidOperator
from kernels_ref.layout.axes import require_axes
from kernels_ref.operand import Call, Operand

CODE = "UNIDIRECTIONAL_SEQUENCE_LSTM"
HIDDEN_STATE, CELL_STATE = 18, 19
"""The positions of the two variables among the inputs."""

_PEEPHOLES = {0: 9, 1: 10, 3: 11}


@dataclass(frozen=True, eq=False)
class Gate:
    number: int
    """Its place among the operator's intermediates."""
    from_input: Operand
    recurrent: Operand
    bias: Operand
    peephole: Operand | None
    norm: Operand | None


@dataclass(frozen=True, eq=False)
class Lstm:
    call: Call
    x: Operand
    input_gate: Gate | None
    """None if it is coupled: one minus the forget gate."""
    forget_gate: Gate
    cell_gate: Gate
    output_gate: Gate
    projection: Operand | None
    projection_bias: Operand | None
    hidden: Operand
    cell: Operand

    @classmethod
    def of(cls, call: Call, operands: tuple[Operand | None, ...]) -> Self:
        if len(operands) not in (20, 24):
            raise InvalidOperator(f"it has {len(operands)} inputs; an LSTM has 20 or 24")
        # Some files spell an absent input as an empty tensor.
        present = {at: x for at, x in enumerate(operands) if x is not None and x.values.size}

        def needed(at: int) -> Operand:
            if at not in present:
                raise InvalidOperator(f"input {at} is missing or empty, but it is not optional")
            return present[at]

        def gate(n: int) -> Gate:
            optional = present.get(_PEEPHOLES.get(n, -1)), present.get(20 + n)
            return Gate(n, needed(1 + n), needed(5 + n), needed(12 + n), *optional)

        require_axes(needed(0), "batch or time", "time or batch", "depth")
        gates = gate(0) if 1 in present else None, gate(1), gate(2), gate(3)
        states = needed(HIDDEN_STATE), needed(CELL_STATE)
        return cls(call, needed(0), *gates, present.get(16), present.get(17), *states)

    @property
    def batch(self) -> int:
        return int(self.time_first(self.x.values).shape[1])

    def feeds(self, index: Shape) -> dict[str, Array]:
        return {"input at this time step": self.x.values[index[:2]]}

    def time_first(self, sequence: Array) -> Array:
        """From the operator's layout to [time, batch, features], or back."""
        return sequence if self.call.options["time_major"] else sequence.swapaxes(0, 1)
