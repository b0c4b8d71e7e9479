"""Reading axes and sizes out of operands, and checking an operand's own axes."""

from kernels_ref.errors import InvalidOperator
from kernels_ref.operand import Operand

IMAGE = ("batch", "height", "width", "channels")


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


def require_axes(x: Operand, *names: str) -> None:
    if len(x.shape) != len(names):
        raise InvalidOperator(
            f'"{x.tensor.name}" has the shape {list(x.tensor.shape or x.shape)}; '
            f"it must be [{', '.join(names)}]"
        )
