"""What a rule looks at: one tensor, one operator, or the whole file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import ABSENT, Graph, Model, Op, Tensor
from flatbuf.traits import traits
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.operand import Format

MISFITS = (ValueError, LookupError, TypeError, ArithmeticError)
"""What NumPy and plain indexing raise over operands of the wrong number, rank or type."""
UNDECIDED = (Unsupported, InvalidOperator, *MISFITS)


@dataclass(frozen=True, eq=False)
class Site:
    model: Model
    subgraph: int
    index: int
    seen: Mapping[int, Array] = field(default_factory=dict)
    """By tensor index, the only values to consider, where a caller has them."""

    @property
    def graph(self) -> Graph:
        return self.model.graphs[self.subgraph]

    def where(self) -> dict[str, Any]:
        return {"subgraph": self.subgraph, "operand": None}


@dataclass(frozen=True, eq=False)
class File(Site):
    """The model as a whole. A message continues a sentence that starts with "The model"."""

    subgraph: int = 0
    index: int = 0

    @property
    def has_external_constants(self) -> bool:
        return bool(self.model.side_files) or self.lacks_external_constants

    @property
    def lacks_external_constants(self) -> bool:
        return any("in other files" in part for part in self.model.uncarried)


@dataclass(frozen=True, eq=False)
class Value(Site):
    """A tensor in its graph."""

    @property
    def tensor(self) -> Tensor:
        return self.graph.tensors[self.index]

    @property
    def key(self) -> str:
        return self.graph.keys[self.index]

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def rank(self) -> int:
        return len(self.tensor.shape)

    def size(self, axis: int) -> int:
        """Raises Unsupported where the file has only the 1 that stands for any size."""
        size, signature = self.tensor.shape[axis], self.tensor.shape_signature
        if size == 1 and signature and signature[axis] == -1:
            raise Unsupported(f'the size of "{self.key}" is known only at run time')
        return size

    @property
    def is_constant(self) -> bool:
        return self.tensor.data is not None

    @property
    def data(self) -> Array:
        if self.tensor.data is None:
            raise Unsupported(f'"{self.key}" is not a constant')
        return self.tensor.data

    @property
    def scale_count(self) -> int:
        return self.tensor.quant.scale.size if self.tensor.quant else 0

    @cached_property
    def format(self) -> Format:
        return Format(self.tensor)

    @property
    def scale(self) -> float:
        """Raises Unsupported unless there is one positive scale."""
        return float(self.format.scale)

    @property
    def zero(self) -> int:
        return self.format.zero

    @property
    def known(self) -> Array | None:
        return self.seen.get(self.index, self.tensor.data)

    @property
    def extremes(self) -> tuple[int, int]:
        """Of value − zero point."""
        low, high = self.dtype.limits
        if self.known is not None and self.known.size:
            low, high = int(self.known.min()), int(self.known.max())
        return low - self.zero, high - self.zero

    def possible(self) -> Array:
        """Every value − zero point, of a type of at most 16 bits."""
        if self.dtype.bits > 16:
            raise Unsupported(f'"{self.key}" is {self.dtype}')
        low, high = self.dtype.limits
        stored = np.arange(low, high + 1) if self.known is None else np.unique(self.known)
        return stored.astype(np.int64) - self.zero

    @property
    def producer(self) -> "Node | None":
        index = self.graph.producers.get(self.index)
        return None if index is None else Node(self.model, self.subgraph, index, self.seen)

    def where(self) -> dict[str, Any]:
        return {"subgraph": self.subgraph, "operand": self.key}


@dataclass(frozen=True, eq=False)
class Node(Site):
    """An operator in its graph."""

    @property
    def op(self) -> Op:
        return self.graph.ops[self.index]

    @property
    def code(self) -> str:
        return self.op.code

    @cached_property
    def traits(self) -> set[str]:
        return traits(self.graph, self.op)

    @property
    def activation(self) -> str:
        return str(self.op.options.get("fused_activation_function", "NONE"))

    @property
    def inputs(self) -> list[Value]:
        return self._values(self.op.inputs)

    @property
    def outputs(self) -> list[Value]:
        return self._values(self.op.outputs)

    @property
    def output(self) -> Value:
        if not self.outputs:
            raise Unsupported("it has no output")
        return self.outputs[0]

    def has_input(self, position: int) -> bool:
        return position < len(self.op.inputs) and self.op.inputs[position] != ABSENT

    def input(self, position: int = 0) -> Value:
        if not self.has_input(position):
            raise Unsupported(f"it lacks input {position}")
        return self.value(self.op.inputs[position])

    def value(self, index: int) -> Value:
        return Value(self.model, self.subgraph, index, self.seen)

    def where(self) -> dict[str, Any]:
        operand = self.output.key if self.outputs else None
        op = {"op": self.op.label, "op_index": self.index}
        return {"subgraph": self.subgraph, "operand": operand, **op}

    def _values(self, indices: Sequence[int]) -> list[Value]:
        return [self.value(index) for index in indices if index != ABSENT]


def values(model: Model) -> Iterator[Value]:
    for subgraph, graph in enumerate(model.graphs):
        yield from (Value(model, subgraph, index) for index in range(len(graph.tensors)))


def nodes(model: Model) -> Iterator[Node]:
    for subgraph, graph in enumerate(model.graphs):
        yield from (Node(model, subgraph, index) for index in range(len(graph.ops)))
