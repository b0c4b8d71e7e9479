"""Operators whose output element depends only on the input elements at the same index."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod

import numpy as np

from flatbuf.dtype import Array, DType, Shape
from kernels_ref.errors import InvalidOperator
from kernels_ref.fast.pieces import Pieces, pieces_of
from kernels_ref.notebook import is_open, note
from kernels_ref.operand import Call, Operand
from kernels_ref.results import Result

Formula = Callable[..., Array]
"""`formula(call, *operands)` gives the stored output, zero point included, before the clamp."""

FLOATS = (DType.FLOAT32, DType.FLOAT16)

_LARGEST_TABLE = 1 << 16
_ENTRIES_PER_ELEMENT = 32
"""A table serves a whole run, so it pays off even if it is larger than one tensor."""


@dataclass(eq=False)
class Pointwise(Result):
    """A quantized output, with a formula for each rule and the real function that they stand for.

    Two 8-bit operands, or one of 16 bits, have at most 65,536 combinations. For a large tensor
    each formula is therefore evaluated once on all of them, and then looked up.
    """

    call: Call
    operands: Sequence[Operand]
    formulas: Mapping[str, Formula]
    real: Callable[..., Array]
    activation: str = "NONE"
    clamped_to_even: Collection[str] = ()
    """The rules that round the activation's ends as XNNPACK does."""

    def __post_init__(self) -> None:
        self.shape = broadcast_shape(*self.operands)

    @property
    def rules(self) -> Sequence[str]:
        return tuple(self.formulas)

    @property
    def limits(self) -> tuple[int, int]:
        return self.call.output.limits(self.activation)

    def under(self, rule: str) -> Array:
        if not self._is_worth_a_table():
            return self._stored(rule, *self.operands)
        table = self._table(rule, partial(self._stored, rule))
        pieces = pieces_of(self._positions.size, 1)
        positions = pieces.rows(self._positions)
        values = np.empty(positions.shape, table.dtype)
        # `take` widens its indices, and a piece of them stays in cache.
        for piece in pieces.slices:
            table.take(positions[piece], out=values[piece], mode="wrap")
        return values.reshape(self.shape)

    def ideal(self) -> Array:
        return self._steps(*self.operands)

    def ideal_pieces(self, pieces: Pieces, *, roughly: bool = False) -> Iterator[Array]:
        if not self._is_worth_a_table():
            return super().ideal_pieces(pieces)
        table, positions = self._table("ideal", self._steps), pieces.rows(self._positions)
        return (table.take(positions[piece]) for piece in pieces.slices)

    def _stored(self, rule: str, *operands: Operand) -> Array:
        output = self.call.output
        is_even = rule in self.clamped_to_even
        limits = output.even_limits(self.activation) if is_even else self.limits
        unclamped = note("before the clamp", self.formulas[rule](self.call, *operands))
        return np.asarray(np.clip(unclamped, *limits)).astype(output.dtype.numpy)

    def _steps(self, *operands: Operand) -> Array:
        real = self.real(*(x.real() for x in operands))
        return np.asarray(real / float(self.call.output.scale) + self.call.output.zero)

    def _table(self, name: str, compute: Callable[..., Array]) -> Array:
        def table() -> Array:
            with np.errstate(all="ignore"):  # It holds what no sample need hold, such as 1 / 0.
                return compute(*_every_combination(self.operands))

        return self.call.prepared(("table", name), table)

    def _is_worth_a_table(self) -> bool:
        entries = prod(256**x.values.itemsize for x in self.operands)
        affordable = min(_LARGEST_TABLE, _ENTRIES_PER_ELEMENT * prod(self.shape))
        return entries <= affordable and not is_open()

    @cached_property
    def _positions(self) -> Array:
        """The operands' bits side by side, which is their place in the table."""
        first, *second = (x.values.view(f"u{x.values.itemsize}") for x in self.operands)
        return np.multiply(first, 256, dtype=np.uint16) + second[0] if second else first


def _every_combination(operands: Sequence[Operand]) -> list[Operand]:
    types = [x.values.dtype for x in operands]
    patterns = [np.arange(256**t.itemsize).astype(t) for t in types]
    grids = np.meshgrid(*patterns, indexing="ij", sparse=True)
    return [Operand(x.tensor, grid) for x, grid in zip(operands, grids, strict=True)]


def broadcast_shape(*operands: Operand) -> Shape:
    try:
        return np.broadcast_shapes(*(x.shape for x in operands))
    except ValueError:
        # Declared shapes, since samples may be stacked along axis 0 of the values.
        shapes = " and ".join(f'"{x.tensor.name}" {list(x.tensor.shape)}' for x in operands)
        raise InvalidOperator(
            f"the shapes of {shapes} do not broadcast.\n"
            "Counting from the last dimension, their sizes must be equal or 1."
        ) from None


def check_same_type(first: Operand, *others: Operand) -> None:
    for other in others:
        if other.dtype != first.dtype:
            raise InvalidOperator(
                f'"{first.tensor.name}" is {first.dtype}, but "{other.tensor.name}" is '
                f"{other.dtype}.\nGive them one type, or convert one with QUANTIZE or CAST."
            )
