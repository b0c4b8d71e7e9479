"""An output that joins several heads, as a detector's does its boxes and its scores.

A figure for the whole would be the largest head's alone, and the others could be lost unseen.
"""

from collections import defaultdict
from collections.abc import Mapping
from math import inf

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Graph
from workbench.accuracy.noise import NoiseTally

UNLIKE = 16
"""A range this many times smaller than the one that sets the scale loses four bits."""
_RESHAPING = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")


class Heads:
    def __init__(self, graph: Graph, index: int) -> None:
        """Of an operand of the float model."""
        self._sources = _sources(graph, index)
        self._heads = np.unique(self._sources).tolist()
        self._tallies: dict[int, NoiseTally] = defaultdict(NoiseTally)

    def add(self, real: Array, error: Array) -> None:
        if len(self._heads) > 1 and real.shape[1:] == self._sources.shape:
            for head in self._heads:
                chosen = self._sources == head
                self._tallies[head].add(real[:, chosen].ravel(), error[:, chosen].ravel())

    @property
    def faint(self) -> dict[int, NoiseTally]:
        """The heads that are far smaller than another, by the values added so far."""
        most = max((tally.signal_rms for tally in self._tallies.values()), default=0)
        return {at: x for at, x in self._tallies.items() if 0 < x.signal_rms * UNLIKE < most}

    def split(self, values: Array) -> list[Array]:
        """The faint heads apart from the rest, if there are any."""
        if not self.faint or values.shape[1:] != self._sources.shape:
            return [values]
        is_faint = np.isin(self._sources, list(self.faint))
        return [values[:, ~is_faint].ravel(), values[:, is_faint].ravel()]


class OutputNoise:
    """One figure for all the outputs, in which each output and its faint heads weigh the same."""

    def __init__(self, heads: Mapping[int, Heads]) -> None:
        self._heads = heads
        self._tallies: dict[tuple[int, int], NoiseTally] = defaultdict(NoiseTally)

    def add(self, end: int, real: Array, result: Array) -> None:
        if real.shape != result.shape:
            return
        split = self._heads[end].split if end in self._heads else lambda values: [values]
        pieces = zip(split(real.astype(np.float64)), split(result), strict=True)
        for piece, (signal, noisy) in enumerate(pieces):
            usable = np.isfinite(signal)
            self._tallies[end, piece].add(signal[usable], (noisy - signal)[usable])

    @property
    def ratio(self) -> float:
        """Noise power over signal power; infinite for NaN."""
        ratios = [inf if tally.non_finite else tally.ratio for tally in self._tallies.values()]
        return float(np.mean(ratios)) if ratios else 0.0


def _sources(graph: Graph, index: int) -> Array:
    """For each element, the operand that computed it, before it was joined and moved."""
    shape = graph.tensors[index].shape
    op = graph.ops[graph.producers[index]] if index in graph.producers else None
    try:
        if op and op.code == "CONCATENATION":
            parts = [_sources(graph, each) for each in op.inputs]
            return np.concatenate(parts, op.options["axis"]).reshape(shape)
        if op and op.code in _RESHAPING:
            return _sources(graph, op.inputs[0]).reshape(shape)
        if (
            op
            and op.code == "TRANSPOSE"
            and (order := graph.tensors[op.inputs[1]].data) is not None
        ):
            return _sources(graph, op.inputs[0]).transpose(order.tolist())
    except ValueError:  # The declared shapes do not fit together, so they are not the real ones.
        pass
    return np.broadcast_to(np.int32(index), shape)
