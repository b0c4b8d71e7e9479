"""One subgraph while it is being pinned. Its tensors keep their indices, and so signatures hold."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType
from flatbuf.model import ABSENT, Graph, Model, Op, Quant, Tensor
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.operand import Format
from workbench.pinning.proof.agreement import Operator
from workbench.pinning.proof.proving import Faults, prove_operator
from workbench.pinning.proof.records import OperatorProof

_NAME_LENGTH = 48


class Unfit(Exception):
    """An operator cannot be rewritten. The text says why."""


@dataclass(frozen=True)
class Change:
    subgraph: int
    op_index: int
    """In the model that was given."""
    op: str
    description: str


class Draft(GraphBuilder):
    def __init__(self, model: Model, subgraph: int, faults: Faults) -> None:
        super().__init__()
        self._model, self._subgraph, self._faults = model, subgraph, faults
        self._given = model.graphs[subgraph]
        self.tensors, self.ops = list(self._given.tensors), list(self._given.ops)
        self.boundary = {*self._given.inputs, *self._given.outputs}
        self.changes: list[Change] = []
        self.origins = {op: index for index, op in enumerate(self.ops)}
        """For each operator, the index of the given one that it stands for."""
        self._vacant: list[int] = []
        self._proofs: dict[tuple[object, ...], OperatorProof] = {}
        self.unknown = {op for op in self.ops if not self._is_understood(op)}
        """The operators that no reference kernel takes. They and their scales are left alone."""

    @property
    def graph(self) -> Graph:
        return replace(self._given, tensors=tuple(self.tensors), ops=tuple(self.ops))

    def format(self, index: int) -> Format:
        return Format(self.tensors[index])

    def scale(self, index: int) -> float:
        return float(self.format(index).scale)

    def is_constant(self, index: int) -> bool:
        tensor = self.tensors[index]
        return tensor.data is not None and not tensor.is_variable and index not in self.boundary

    def operator(self, op: Op) -> Operator:
        return Operator.of(self._model, self.graph, self.ops.index(op))

    def proof(self, op: Op) -> OperatorProof:
        key = op, *(self.tensors[index] for index in op.inputs + op.outputs)
        if key not in self._proofs:
            graphs = [*self._model.graphs]
            graphs[self._subgraph] = self.graph
            model, at = replace(self._model, graphs=tuple(graphs)), self.ops.index(op)
            self._proofs[key] = prove_operator(model, self._subgraph, at, self._faults)
        return self._proofs[key]

    def require_proved(self, ops: Iterable[Op]) -> None:
        for op in ops:
            if reason := self.proof(op).reason:
                raise Unfit(f"if it is rewritten, {reason}")

    def _is_understood(self, op: Op) -> bool:
        if self.proof(op).proved:
            return True
        try:
            return bool(op.outputs) and self.operator(op).compute() is not None
        except (Unsupported, InvalidOperator):
            return False

    def attempt(self, change: Callable[[], bool]) -> bool:
        """Make a change, and take it back if it returns false or raises."""
        lists: list[list[Any]] = [self.tensors, self.ops, self.changes, self._vacant]
        saved, succeeded = [[*items] for items in lists], False
        try:
            succeeded = change()
        finally:
            if not succeeded:
                for items, before in zip(lists, saved, strict=True):
                    items[:] = before
        return succeeded

    def substitute(self, op: Op, build: Callable[[], object]) -> list[Op]:
        """Put the operators that `build` adds in the place of `op`, and return them."""
        at = self.ops.index(op)
        del self.ops[at]
        count = len(self.ops)
        build()
        added = self.ops[count:]
        self.ops[at:] = [*added, *self.ops[at:count]]
        self.origins |= dict.fromkeys(added, self.origins[op])
        return added

    def remove(self, op: Op) -> None:
        """Its outputs, which nothing may read from now on, make room for new tensors."""
        self.ops.remove(op)
        self._vacant += op.outputs

    def release(self, *indices: int) -> None:
        """Let the next new tensors take the places of these constants, if nothing reads them."""
        read = {index for op in self.ops for index in op.inputs}
        unread = (i for i in dict.fromkeys(indices) if i != ABSENT and i not in read)
        self._vacant += [index for index in unread if self.is_constant(index)]

    def record(self, op: Op, description: str) -> None:
        index = self.origins[op]
        self.changes.append(
            Change(self._subgraph, index, self._given.ops[index].label, description)
        )

    def derived(
        self,
        parent: int,
        role: str,
        shape: Sequence[int] | None = None,
        quant: Quant | None = None,
        dtype: DType | None = None,
    ) -> int:
        """A computed tensor, named after `parent` and like it in whatever is not given."""
        like = self.tensors[parent]
        signature = like.shape_signature
        if shape is not None:
            signature = (-1, *shape[1:]) if signature and -1 in signature else None
        tensor = Tensor(
            self.name(parent, role),
            dtype or like.dtype,
            like.shape if shape is None else tuple(map(int, shape)),
            quant=quant or (None if dtype else like.quant),
            shape_signature=signature,
        )
        return self.add(tensor)

    def integers(self, parent: int, role: str, values: ArrayLike) -> int:
        return self.constant(self.name(parent, role), np.asarray(values, np.int32))

    def name(self, parent: int, role: str) -> str:
        """A converter's names list every fused node, and would outweigh a small table."""
        return f"{self.tensors[parent].name.partition(';')[0][-_NAME_LENGTH:]}/{role}"

    def reshape(self, x: int, y: int) -> int:
        """The first size is left open, so that the batch can still be resized."""
        shape = self.tensors[y].shape
        sizes = (-1, *shape[1:])[: len(shape)]
        # OpenVINO reads the option, and not the operand.
        self.op("RESHAPE", [x, self.integers(y, "shape", sizes)], [y], new_shape=sizes)
        return y

    def add(self, tensor: Tensor) -> int:
        index = self._vacant.pop(0) if self._vacant else len(self.tensors)
        taken = {other.name for at, other in enumerate(self.tensors) if at != index}
        name = f"{tensor.name}_{index}" if tensor.name and tensor.name in taken else tensor.name
        self.tensors[index : index + 1] = [replace(tensor, name=name)]
        return index


def require_fixed_sizes(tensor: Tensor) -> None:
    if -1 in (tensor.shape_signature or ())[1:] or not tensor.size:
        raise Unfit("it can be rewritten only at a fixed size")
