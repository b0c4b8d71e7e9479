"""Goldens on disk, as the samples of a replay and as the run to compare it against."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from flatbuf.dtype import Array
from flatbuf.model import Graph
from kernels_ref.executor import Trace
from kernels_ref.step import Values
from workbench.commands.goldens.receipt import Receipt
from workbench.commands.goldens.shards import ShardReader
from workbench.inputs.job import Job
from workbench.inputs.samples.base import Samples
from workbench.reports.report import GOLDENS
from workbench.runtimes.base import RuntimeInfo
from workbench.runtimes.replay import Replay
from workbench.support.errors import InputError

Origins = Mapping[int, int]
"""From a tensor's index in the graph that is replayed to its index in the recorded one."""


@dataclass(frozen=True)
class Goldens:
    """The recorded tensors, in the numbering of the whole graph or of one block."""

    receipt: Receipt
    reader: ShardReader
    origins: Origins

    def read(self, indices: Iterable[int], start: int, stop: int) -> dict[int, Array]:
        origins = {index: self.origins[index] for index in indices if index in self.origins}
        found = self.reader.read(origins.values(), start, stop)
        return {index: found[origin] for index, origin in origins.items() if origin in found}

    @property
    def runtime(self) -> Replay:
        version = f"{self.receipt.runtime} {self.receipt.versions.get('runtime', '')}"
        return Replay(GOLDENS, self._trace, RuntimeInfo(version, self.receipt.cpu))

    def _trace(self, job: Job, inputs: Values, samples: slice) -> Trace:
        wanted = [*job.wanted, *job.variables]
        values = self.read(wanted, samples.start, samples.stop)
        absent = {True: "it was not recorded", False: "the recorded model has no such operand"}
        return Trace(values, {i: absent[i in self.origins] for i in wanted if i not in values})


class GoldenSamples(Samples):
    def __init__(self, goldens: Goldens, graph: Graph) -> None:
        self.count, self.seed = goldens.receipt.samples, goldens.receipt.seed
        self._goldens, self._graph = goldens, graph

    def read(self, start: int, stop: int) -> Values:
        values = self._goldens.read(self._graph.inputs, start, stop)
        for index in set(self._graph.inputs) - values.keys():
            name = self._graph.tensors[index].name
            raise InputError(f'"{name}" was not recorded, so nothing can start from it.')
        return values
