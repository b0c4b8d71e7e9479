"""Two models' inputs and outputs side by side, and one set of samples for both."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from flatbuf.edit import with_input_shapes
from flatbuf.model import Graph, Model
from kernels_ref.step import Values
from workbench.accuracy.reals import is_real, recast, to_stored
from workbench.inputs.job import Job
from workbench.inputs.samples.base import Samples
from workbench.inputs.targets import Target
from workbench.inputs.workload import Workload
from workbench.support.errors import InputError
from workbench.support.text import count, dimensions

Side = Literal["inputs", "outputs"]


def matching_graph(job: Job, other: Model) -> int:
    """The graph of `other` that has the job's signature, else its first."""
    keys = [each.key for each in job.model.signatures if each.graph == job.graph_index]
    return next((each.graph for each in other.signatures if each.key in keys), 0)


def paired_ends(job: Job, other: Model, side: Side) -> dict[int, int]:
    """From the job's tensors to `other`'s: by signature names, else tensor names, else in order."""
    ours = _namings(job.model, job.graph_index, side)
    theirs = _namings(other, matching_graph(job, other), side)
    whole = len(getattr(job.graph, side))
    for a, b in zip(ours, theirs, strict=True):
        if a.keys() == b.keys() and len(a) == whole:
            return {a[name]: b[name] for name in a}
    # One model has more than the other: what is named alike, or else what comes first.
    shared = ({a[n]: b[n] for n in a if n in b} for a, b in zip(ours, theirs, strict=True))
    return next(filter(None, shared), {})


def _namings(model: Model, at: int, side: Side) -> list[dict[str, int]]:
    graph = model.graphs[at]
    ends: tuple[int, ...] = getattr(graph, side)
    return [
        next((dict(getattr(each, side)) for each in model.signatures if each.graph == at), {}),
        {graph.keys[index]: index for index in ends},
        {str(position): index for position, index in enumerate(ends)},
    ]


def input_misfit(workload: Workload, other: Target) -> str | None:
    """Why `other` cannot take the workload's samples."""
    job, name = workload.job, workload.target.spelling
    declared = workload.target.model.graphs[job.graph_index]
    graph = other.model.graphs[matching_graph(job, other.model)]
    if len(declared.inputs) != len(graph.inputs):
        return (
            f"{other.spelling} has {count(len(graph.inputs), 'input')}, but "
            f"{name} has {len(declared.inputs)}."
        )
    for ours, theirs in paired_ends(job, other.model, "inputs").items():
        a, b = declared.tensors[ours], graph.tensors[theirs]
        if a.shape != b.shape or is_real(a) != is_real(b):
            return (
                f'{other.spelling}: its input "{b.name}" is {b.dtype} {dimensions(b.shape)}, '
                f'but "{a.name}" of {name} is {a.dtype} {dimensions(a.shape)}.'
            )
    return None


def on_same_samples(workload: Workload, other: Target) -> Workload:
    """`other`, fed the real values that the workload's samples stand for."""
    if misfit := input_misfit(workload, other):
        raise InputError(misfit)
    if workload.samples.are_placeholders:
        raise InputError(f"{other.spelling} needs the inputs, which the dump lacks. Add --input.")
    job, model = workload.job, other.model
    at, inputs = matching_graph(job, model), paired_ends(job, model, "inputs")
    if job.resized:
        shapes = {theirs: job.graph.tensors[ours].shape for ours, theirs in inputs.items()}
        model = with_input_shapes(model, at, shapes)
    samples = Relayed(workload.samples, job.graph, model.graphs[at], inputs)
    job = replace(job, model=model, content=other.content, graph_index=at)
    return Workload(other, job, samples, (other.spelling, *workload.arguments[1:]), other.warnings)


class Relayed(Samples):
    """The floats that were rounded if there are any, else what the stored values stand for."""

    def __init__(self, samples: Samples, source: Graph, graph: Graph, inputs: Mapping[int, int]):
        self.count, self.given, self.seed = samples.count, samples.given, samples.seed
        self._samples, self._source, self._graph, self._inputs = samples, source, graph, inputs

    def read(self, start: int, stop: int) -> Values:
        stored, unrounded = self._samples.read(start, stop), self._samples.unrounded(start, stop)
        values = {}
        for ours, theirs in self._inputs.items():
            tensor = self._graph.tensors[theirs]
            if ours in unrounded:
                values[theirs] = to_stored(tensor, unrounded[ours])
            else:
                values[theirs] = recast(stored[ours], self._source.tensors[ours], tensor)
        return values

    def sources(self) -> list[str] | None:
        return self._samples.sources()

    def unrounded(self, start: int, stop: int) -> Values:
        stored, given = self._samples.read(start, stop), self._samples.unrounded(start, stop)
        floats = {i: x for i, x in stored.items() if self._source.tensors[i].dtype.is_float}
        return {
            self._inputs[ours]: values
            for ours, values in {**floats, **given}.items()
            if self._graph.tensors[self._inputs[ours]].is_quantized
        }
