"""When many samples can be stacked along axis 0 and computed in one call."""

from collections.abc import Callable

from flatbuf.dtype import Array
from flatbuf.model import ABSENT, Graph, Op
from kernels_ref.operand import Call

Stacks = Callable[[Call, Op], bool]


def is_constant(graph: Graph, index: int) -> bool:
    """An input of the model is fed, even if it also has stored values."""
    is_stored = graph.tensors[index].data is not None and index not in graph.inputs
    return is_stored or index in graph.folded


def has_rows(call: Call, op: Op) -> bool:
    """Whether input 0 has more than its last axis."""
    return len(call.graph.tensors[op.inputs[0]].shape) > 1


def one_input_varies(call: Call, op: Op, at: int = 0) -> bool:
    """Whether all samples share the other inputs."""
    others = (index for position, index in enumerate(op.inputs) if position != at)
    return all(index == ABSENT or is_constant(call.graph, index) for index in others)


def stacks_if(position: int, holds: Callable[[Array], object]) -> Stacks:
    """Samples stack if the input at `position` is a constant, and `holds` for its flat values."""

    def stacks(call: Call, op: Op) -> bool:
        index = op.inputs[position]
        data = call.graph.tensors[index].data
        if data is None or not data.size or not is_constant(call.graph, index):
            return False
        return bool(holds(data.reshape(-1)))

    return stacks


def spares_batch(call: Call, op: Op) -> bool:
    """Whether input 1 is a constant list of axes of input 0, none of which is the first."""
    rank = len(call.graph.tensors[op.inputs[0]].shape)
    return rank > 1 and stacks_if(1, lambda axes: (axes % rank).all())(call, op)


def constants_spare_batch(call: Call, op: Op) -> bool:
    """Whether, in broadcasting, no constant reaches into the computed inputs' axis 0."""
    shapes = {index: call.graph.tensors[index].shape for index in op.inputs}
    constant = [shapes.pop(index) for index in list(shapes) if is_constant(call.graph, index)]
    rank = max(map(len, shapes.values()), default=0)
    return all(
        len(shape) < rank or (len(shape) == rank and shape[:1] == (1,)) for shape in constant
    )
