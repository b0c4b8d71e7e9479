"""Resource variables: the state of a streaming model.

VAR_HANDLE names a variable, READ_VARIABLE and ASSIGN_VARIABLE take its handle, and CALL_ONCE runs
the subgraph that stores its first value.
"""

from collections import defaultdict
from dataclasses import dataclass

from flatbuf.model import Graph

ACCESSES = ("READ_VARIABLE", "ASSIGN_VARIABLE")


@dataclass(frozen=True)
class Resource:
    """One variable, as one graph uses it."""

    name: str
    """The same in every graph of the model."""
    handles: tuple[int, ...]
    """Tensor indices."""
    reads: tuple[int, ...]
    assigns: tuple[int, ...]
    """Both are operator indices, in order."""

    @property
    def opening_reads(self) -> tuple[int, ...]:
        """The reads that give what the invocation before left."""
        return tuple(at for at in self.reads if not self.assigns or at < self.assigns[0])


def resources(graph: Graph) -> list[Resource]:
    named: defaultdict[str, list[int]] = defaultdict(list)
    for op in graph.ops:
        if op.code == "VAR_HANDLE":
            parts = op.options["container"], op.options["shared_name"]
            named["/".join(filter(None, parts))] += op.outputs

    def users(code: str, operands: int, of: list[int]) -> tuple[int, ...]:
        return tuple(
            at
            for at, op in enumerate(graph.ops)
            if op.code == code and len(op.inputs) + len(op.outputs) == 2
            if len(op.inputs) == operands and op.inputs[0] in of
        )

    return [
        Resource(name, tuple(of), users("READ_VARIABLE", 1, of), users("ASSIGN_VARIABLE", 2, of))
        for name, of in named.items()
    ]


def handles(graph: Graph) -> frozenset[int]:
    """The tensors that name a variable. No runtime can show them."""
    return frozenset(i for op in graph.ops if op.code == "VAR_HANDLE" for i in op.outputs)


def is_handle(graph: Graph, index: int) -> bool:
    return index in graph.producers and graph.ops[graph.producers[index]].code == "VAR_HANDLE"


def keeps_state(graph: Graph) -> bool:
    """In resource variables, or in the variable tensors of a recurrent operator."""
    return bool(handles(graph)) or any(tensor.is_variable for tensor in graph.tensors)
