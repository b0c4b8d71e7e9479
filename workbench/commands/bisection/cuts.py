"""Parts of a model as models of their own. A cut is counted in the operators before it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from flatbuf.dtype import Array
from flatbuf.edit import sliced, tappable
from kernels_ref.step import Values
from workbench.inputs.job import Job
from workbench.inputs.samples.arrays import ArraySamples
from workbench.inputs.targets import Target
from workbench.inputs.workload import Workload


@dataclass(frozen=True)
class Part:
    name: str
    workload: Workload
    results: Mapping[int, int]
    """The tensors that it hands on: their indices in the whole model, and in its own."""

    def in_whole(self, values: Values) -> dict[int, Array]:
        return {index: values[own] for index, own in self.results.items() if own in values}


class Cuts:
    def __init__(self, workload: Workload) -> None:
        self._workload, self._graph = workload, workload.job.graph
        folded = self._graph.folded
        self.ops = [
            at for at, op in enumerate(self._graph.ops) if not folded.intersection(op.outputs)
        ]
        """The indices of the operators that compute something."""
        self._shown = set(tappable(self._graph))

    def key(self, index: int) -> str:
        return self._graph.keys[index]

    def whole(self) -> Part:
        """The untouched file."""
        outputs = [index for index in self._graph.outputs if index in self._graph.producers]
        return Part("whole", self._workload, {index: index for index in outputs})

    def results(self, start: int, stop: int) -> list[int]:
        """What the operators between two cuts hand on to later ones, or out of the model."""
        ops = self._graph.ops
        later = {i for at in self.ops[stop:] for i in ops[at].inputs} | {*self._graph.outputs}
        made = (index for at in self.ops[start:stop] for index in ops[at].outputs)
        return [index for index in made if index in later and index in self._shown]

    def part(self, start: int, stop: int, known: Values) -> Part:
        """The operators between two cuts, fed with the values that are known at the first."""
        job, chosen = self._workload.job, set(self.ops[start:stop])
        while True:
            model, indices = sliced(job.model, job.graph_index, chosen)
            graph = model.graphs[0]
            fed = [index for index, own in indices.items() if own in graph.inputs]
            # What stores in a variable comes along, and needs its own inputs computed.
            if not (lacking := [index for index in fed if index not in known]):
                break
            chosen.update(self._graph.producers[index] for index in lacking)
        order = {index: at for at, index in enumerate(self._graph.inputs)}
        fed.sort(key=lambda index: order.get(index, len(order)))
        results = {index: indices[index] for index in self.results(start, stop)}
        graph = replace(graph, inputs=tuple(indices[i] for i in fed), outputs=(*results.values(),))
        name = f"ops-{self.ops[start]}-{self.ops[stop - 1]}"
        target = Target.of(replace(model, graphs=(graph, *model.graphs[1:])), name)
        own = Job(target.model, target.content, 0, False, job.sequence, job.resized)
        samples = ArraySamples({indices[index]: known[index] for index in fed})
        samples.count = self._workload.samples.count
        return Part(name, Workload(target, own, samples), results)
