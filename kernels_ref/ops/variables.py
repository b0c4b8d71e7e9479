"""READ_VARIABLE and ASSIGN_VARIABLE. A handle stands for its variable's value: see `Memory`."""

from flatbuf.dtype import Array
from kernels_ref.errors import InvalidOperator
from kernels_ref.operand import Call, Operand
from kernels_ref.registry import kernel


@kernel("READ_VARIABLE")
def read(call: Call, variable: Operand) -> Array:
    if variable.values.dtype != call.output.dtype.numpy:
        raise InvalidOperator(
            f"its variable holds {variable.values.dtype}, but its output is {call.output.dtype}"
        )
    return variable.values


@kernel("ASSIGN_VARIABLE")
def assign(call: Call, variable: Operand, value: Operand) -> list[Array]:
    """It has no output. What it stored is judged where it is read."""
    return []
