"""Reading axes and sizes out of operands, and telling whether an operator spares the batch axis."""

from collections.abc import Callable

from flatbuf.dtype import Array
from flatbuf.model import Op
from kernels_ref.errors import InvalidOperator
from kernels_ref.operand import Call, Operand

Stacks = Callable[[Call, Op], bool]


def integers(operand: Operand, count: int | None = None) -> list[int]:
    """The values of an operand that holds axes or sizes, of which there may have to be `count`."""
    name = operand.tensor.name
    if not operand.dtype.is_integer:
        raise InvalidOperator(f'"{name}" is {operand.dtype}, but axes and sizes must be integers')
    if count is not None and operand.values.size != count:
        raise InvalidOperator(f'"{name}" has {operand.values.size} values; it must have {count}')
    values: list[int] = operand.values.reshape(-1).tolist()
    return values


def checked_axis(axis: int, rank: int) -> int:
    """`axis`, counted from the front."""
    if not -rank <= axis < rank:
        raise InvalidOperator(f"axis {axis} does not exist; it must be in [{-rank}, {rank - 1}]")
    return axis % rank


def axis_in(operand: Operand, rank: int) -> int:
    return checked_axis(integers(operand, 1)[0], rank)


def axes_in(operand: Operand, rank: int) -> tuple[int, ...]:
    """Sorted, and without repeats. A scalar has no axes, whatever is asked of it."""
    return tuple(sorted({checked_axis(axis, rank) for axis in integers(operand)})) if rank else ()


def require_rank(x: Operand, *ranks: int) -> None:
    if len(x.shape) not in ranks:
        raise InvalidOperator(
            f'"{x.tensor.name}" has the shape {list(x.shape)}; '
            f"it must have {' or '.join(map(str, ranks))} dimensions"
        )


def stacks_if(position: int, holds: Callable[[Array], object]) -> Stacks:
    """Samples stack if the input at `position` is a constant, and `holds` for its flat values."""

    def stacks(call: Call, op: Op) -> bool:
        data = call.graph.tensors[op.inputs[position]].data
        return data is not None and data.size > 0 and bool(holds(data.reshape(-1)))

    return stacks


def spares_batch(call: Call, op: Op) -> bool:
    """Whether input 1 is a constant list of axes of input 0, none of which is the first."""
    rank = len(call.graph.tensors[op.inputs[0]].shape)
    return rank > 1 and stacks_if(1, lambda axes: (axes % rank).all())(call, op)
