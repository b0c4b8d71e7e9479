"""The head of Micro's arena, which operands and scratch buffers share over time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from flatbuf.edit import called_graphs
from flatbuf.model import ABSENT, Model
from workbench.linting.footprint.kernels import aligned, scratch_bytes, tensor_bytes
from workbench.linting.sites import Node

_OFFLINE_PLAN = "OfflineMemoryAllocation"
# Placing takes quadratic time. Past this, the bytes that are alive at once stand in for the plan.
_MAX_PLACED = 20_000


@dataclass
class Buffer:
    subgraph: int
    tensor: int | None
    """None for a kernel's scratch."""
    size: int
    first: int
    last: int
    offset: int | None = None
    """Set where the model brings its own plan, as Vela's output does."""


class Timeline:
    """When each buffer is alive, as micro_allocation_info.cc works it out."""

    def __init__(self, model: Model) -> None:
        self._model, self._now = model, 1
        self._offsets = _offline_offsets(model)
        self._operands: dict[tuple[int, int], Buffer] = {}
        self._scratch: list[Buffer] = []
        self._walked: set[int] = set()
        self.moments: dict[tuple[int, int], int] = {}
        """By subgraph and operator, when it starts."""
        # A stack of walks, since subgraphs may nest deeper than Python recurses.
        walks = [self._walk(0)] if model.graphs else []
        while walks:
            callee = next(walks[-1], None)
            if callee is None:
                walks.pop()
            elif callee in range(len(model.graphs)) and callee not in self._walked:
                self._now += 1
                walks.append(self._walk(callee))
        # What no run of the first subgraph touches still takes room, all of it at once.
        for subgraph, graph in enumerate(model.graphs):
            unused = [i for i in range(len(graph.tensors)) if (subgraph, i) not in self._operands]
            self._use(subgraph, unused, moment=0)

    @property
    def buffers(self) -> list[Buffer]:
        return [*(self._operands[key] for key in sorted(self._operands)), *self._scratch]

    def alive_bytes(self) -> list[int]:
        """At each moment."""
        changes = [0] * (self._now + 2)
        for buffer in self.buffers:
            changes[buffer.first] += buffer.size
            changes[buffer.last + 1] -= buffer.size
        return list(accumulate(changes))

    def head_bytes(self) -> int:
        buffers = self.buffers
        return _placed(buffers) if len(buffers) <= _MAX_PLACED else max(self.alive_bytes())

    def _walk(self, subgraph: int) -> Iterator[int]:
        """Yields each subgraph that must be walked before it goes on."""
        graph = self._model.graphs[subgraph]
        self._walked.add(subgraph)
        self._use(subgraph, graph.inputs)
        for index, op in enumerate(graph.ops):
            self._now = self.moments[subgraph, index] = start = self._now + 1
            self._use(subgraph, op.outputs)
            yield from called_graphs(op)
            self._use(subgraph, (*op.inputs, *op.outputs))
            sizes = scratch_bytes(Node(self._model, subgraph, index))
            self._scratch += [Buffer(subgraph, None, aligned(n), start, self._now) for n in sizes]
        self._use(subgraph, graph.outputs)

    def _use(self, subgraph: int, indices: Iterable[int], moment: int | None = None) -> None:
        now = self._now if moment is None else moment
        for index in indices:
            key, tensor = (subgraph, index), self._model.graphs[subgraph].tensors[index]
            if index != ABSENT and tensor.data is None and not tensor.is_variable:
                size, offset = aligned(tensor_bytes(tensor)), self._offsets.get(key)
                new = Buffer(*key, size, now, now, offset)
                self._operands.setdefault(key, new).last = now


def _placed(buffers: Sequence[Buffer]) -> int:
    """greedy_memory_planner.cc: the largest first, each in the lowest gap that holds it."""
    latest_first = buffers[::-1]  # Among those of one size.
    order = sorted(latest_first, key=lambda buffer: (buffer.offset is None, -buffer.size))
    first, last = (np.array([getattr(b, end) for b in order]) for end in ("first", "last"))
    spans: list[tuple[int, int]] = []
    for count, buffer in enumerate(order):
        offset = buffer.offset or 0
        if buffer.offset is None:
            clashes = (first[:count] <= buffer.last) & (last[:count] >= buffer.first)
            for start, end in sorted(spans[k] for k in np.flatnonzero(clashes)):
                if start - offset >= buffer.size:
                    break
                offset = max(offset, end)
        spans.append((offset, offset + buffer.size))
    return max((end for _, end in spans), default=0)


def _offline_offsets(model: Model) -> dict[tuple[int, int], int]:
    """After three words of header, the plan has an offset or -1 for each tensor."""
    stored = dict(model.metadata).get(_OFFLINE_PLAN, b"")
    offsets = np.frombuffer(stored, "<i4", len(stored) // 4)[3:].tolist()
    keys = ((g, t) for g, graph in enumerate(model.graphs) for t in range(len(graph.tensors)))
    return {key: offset for key, offset in zip(keys, offsets, strict=False) if offset >= 0}
