"""`--method best`: ranges and weights are chosen by the error that they cause on the samples."""

from functools import cached_property

from flatbuf.model import Graph, Model
from flatbuf.movement import carried_inputs, carried_outputs
from flatbuf.roles import LAYERS
from workbench.inputs.targets import Target
from workbench.inputs.workload import Workload
from workbench.quantizing.histogram import Histogram
from workbench.quantizing.labels import Place
from workbench.quantizing.layers import Grid, Layer, Rounded, Stored
from workbench.quantizing.moments import Moments, moments_for
from workbench.quantizing.plan import Bounds, Plan
from workbench.quantizing.rounding import round_by_error
from workbench.quantizing.running import Runner, Stage

_READ_EXTREMES = ("SOFTMAX", "LOG_SOFTMAX", "ARG_MAX", "ARG_MIN", "TOPK_V2", "RSQRT", "DIV", "LOG")
"""What matters to these is not the squared error of their input."""


class Fitter:
    """Runs the float model once, and remembers each layer's weights in each form."""

    def __init__(
        self,
        model: Model,
        layers: dict[Place, Layer],
        workload: Workload,
        runner: Runner,
        stage: Stage,
    ) -> None:
        self._at, graph = workload.job.graph_index, model.graphs[workload.job.graph_index]
        own = [layer for (at, _), layer in layers.items() if at == self._at]
        self._moments = moments_for(own, workload.samples.count)
        self._histograms = {index: Histogram() for index in _free_ranges(graph)}
        self._rounded: dict[tuple[Place, Grid], Rounded] = {}
        done, target = 0, Target.of(model, workload.target.name)
        with stage("samples measured") as progress:
            for values, samples in runner.batches(target, workload, every_operand=True):
                for moments in self._moments.values():
                    op = moments.layer.op
                    if (index := op.inputs[LAYERS[op.code].data]) in values:
                        moments.add(values[index])
                for index in self._histograms.keys() & values.keys():
                    self._histograms[index].add(values[index])
                progress(done := done + samples, workload.samples.count)

    def ranges(self, plan: Plan) -> dict[Place, Bounds]:
        """For the 8-bit operands. With 16 bits, clipping could gain nothing."""
        ranges = self._ranges.items()
        return {place: ends for place, ends in ranges if plan.asks(place).activations == 8}

    def rounded(self, stored: Stored) -> Rounded | None:
        """None for a layer whose input was not measured."""
        place, grid = stored.layer.place, stored.grid
        moments: Moments | None = self._moments.get(place)
        if moments is None or not moments.are_usable:
            return None
        if (place, grid) not in self._rounded:
            self._rounded[place, grid] = round_by_error(stored.layer, grid, moments)
        return self._rounded[place, grid]

    @cached_property
    def _ranges(self) -> dict[Place, Bounds]:
        found = {index: histogram.best_range() for index, histogram in self._histograms.items()}
        return {(self._at, index): ends for index, ends in found.items() if ends}


def _free_ranges(graph: Graph) -> list[int]:
    """The computed operands that may be clipped: not outputs, nor the scores that rank classes."""
    whole = {*graph.outputs}
    for op in reversed(graph.ops):
        if op.code in _READ_EXTREMES:
            whole.update(op.inputs)
        elif whole.intersection(carried_outputs(op)):
            whole.update(carried_inputs(op))
    floats = (index for index in graph.producers if graph.tensors[index].dtype.is_float)
    return [index for index in floats if index not in whole]
