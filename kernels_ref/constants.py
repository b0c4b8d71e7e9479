"""A graph's constants, as operands."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from flatbuf.model import Graph
from kernels_ref.cache import Cached
from kernels_ref.operand import Operand


class Constants(Mapping[int, Operand]):
    """Those in the file, and those that operators unpack from them when they are asked for."""

    def __init__(self, graph: Graph) -> None:
        self._stored: dict[int, Operand] = {}
        self._unpacked: dict[int, tuple[Cached[Operand], Callable[[], Operand]]] = {}
        # An empty tensor needs no stored values, so it is a constant unless something writes it.
        empty = {i for i, t in enumerate(graph.tensors) if not t.size and not t.is_variable}
        for index in sorted(graph.constants | (empty - {*graph.inputs, *graph.producers})):
            tensor = graph.tensors[index]
            data = (
                np.zeros(tensor.shape, tensor.dtype.numpy) if tensor.data is None else tensor.data
            )
            self._stored[index] = Operand(tensor, data, is_constant=True)

    def add_unpacked(self, index: int, unpack: Callable[[], Operand]) -> None:
        """Whatever `unpack` raises, it raises now."""
        cached: Cached[Operand] = Cached()
        cached.get(unpack)
        self._unpacked[index] = cached, unpack

    def __getitem__(self, index: int) -> Operand:
        if index in self._stored:
            return self._stored[index]
        cached, unpack = self._unpacked[index]
        return cached.get(unpack)

    def __contains__(self, index: object) -> bool:
        return index in self._stored or index in self._unpacked

    def __iter__(self) -> Iterator[int]:
        return iter((*self._stored, *self._unpacked))

    def __len__(self) -> int:
        return len(self._stored) + len(self._unpacked)
