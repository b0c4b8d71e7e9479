"""What a runtime is asked to run, and which operands it is asked for."""

from dataclasses import dataclass

from flatbuf.model import Graph, Model
from flatbuf.resources import handles

_LARGE = 48 << 20


@dataclass(frozen=True, eq=False)
class Job:
    model: Model
    content: bytes
    """The model's file, byte for byte: the untouched run uses it."""
    graph_index: int = 0
    every_operand: bool = True
    """Whether traces hold every operand that is not a constant, or only the outputs."""
    sequence: bool = False
    resized: bool = False
    """Whether the inputs' shapes in `model` were changed from those in `content`."""

    @property
    def graph(self) -> Graph:
        return self.model.graphs[self.graph_index]

    @property
    def is_large(self) -> bool:
        """Whether runtimes should take turns to hold the model, and each one copy at a time."""
        return len(self.content) > _LARGE

    @property
    def wanted(self) -> list[int]:
        """The tensors that the job asks for, inputs and variables aside."""
        graph = self.graph
        inner = [i for i in graph.producers if i not in graph.folded] if self.every_operand else []
        given = {*graph.inputs, *self.variables, *handles(graph)}
        return [i for i in dict.fromkeys([*graph.outputs, *inner]) if i not in given]

    @property
    def variables(self) -> list[int]:
        """The variables whose values the job asks for."""
        tensors = self.graph.tensors if self.every_operand else ()
        return [index for index, tensor in enumerate(tensors) if tensor.is_variable]
