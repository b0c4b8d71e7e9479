"""Generated samples that suit an input's calibrated range, for when the user gives none."""

from dataclasses import replace

from flatbuf.dtype import DType
from flatbuf.model import Tensor
from kernels_ref.step import Values
from workbench.accuracy.reals import reach, to_stored
from workbench.inputs.samples.base import Samples
from workbench.inputs.samples.generated import GeneratedSamples
from workbench.inputs.workload import Workload

_NORMAL_EXTREMES = 2, 8
"""How far from zero the extremes of standard normal data lie, from some fifty values upwards."""


def with_stand_ins(workload: Workload) -> Workload:
    """Uniform samples would overdrive every range that was calibrated on standard normal ones."""
    if not isinstance(workload.samples, GeneratedSamples):
        return workload
    return replace(workload, samples=_StandIns(workload, workload.samples))


class _StandIns(Samples):
    """An input whose range fits standard normal data gets the float model's samples, rounded."""

    def __init__(self, workload: Workload, generated: GeneratedSamples) -> None:
        graph = workload.job.graph
        self.count, self.seed = generated.count, generated.seed
        self._rounded = {
            i: graph.tensors[i] for i in graph.inputs if suits_normal_samples(graph.tensors[i])
        }
        tensors = tuple(
            replace(tensor, dtype=DType.FLOAT32, quant=None) if index in self._rounded else tensor
            for index, tensor in enumerate(graph.tensors)
        )
        graph, graphs = replace(graph, tensors=tensors), workload.job.model.graphs
        self._drawn = GeneratedSamples(graph, self.count, generated.seed, graphs, generated.varied)

    def read(self, start: int, stop: int) -> Values:
        drawn = dict(self._drawn.read(start, stop))
        return drawn | {i: to_stored(tensor, drawn[i]) for i, tensor in self._rounded.items()}

    def unrounded(self, start: int, stop: int) -> Values:
        drawn = self._drawn.read(start, stop) if self._rounded else {}
        return {index: drawn[index] for index in self._rounded}


def suits_normal_samples(tensor: Tensor) -> bool:
    (low, high), (nearest, furthest) = reach(tensor), _NORMAL_EXTREMES
    return all(nearest <= extreme <= furthest for extreme in (-low, high))
