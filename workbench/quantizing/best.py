"""`--method best`: ranges and weights are chosen by the error that they cause on the samples."""

from dataclasses import replace
from functools import cached_property

from flatbuf.model import Graph, Model
from flatbuf.movement import carried_inputs, carried_outputs
from flatbuf.roles import LAYERS
from kernels_ref.step import Values
from workbench.accuracy.interface import on_same_samples
from workbench.inputs.targets import Target
from workbench.inputs.workload import Workload
from workbench.quantizing.calibration import check_finite
from workbench.quantizing.histogram import Histogram
from workbench.quantizing.labels import Place
from workbench.quantizing.layers import Grid, Layer, Rounded, Stored
from workbench.quantizing.moments import moments_for
from workbench.quantizing.plan import Bounds, Plan
from workbench.quantizing.progress import Stage
from workbench.quantizing.rounding import round_by_error
from workbench.runtimes.base import Runtime

_READ_EXTREMES = ("SOFTMAX", "LOG_SOFTMAX", "ARG_MAX", "ARG_MIN", "TOPK_V2", "RSQRT", "DIV", "LOG")
"""What matters to these is not the squared error of their input."""


class Fitter:
    """Runs the float model once, and remembers each layer's weights in each form."""

    def __init__(
        self,
        model: Model,
        layers: dict[Place, Layer],
        workload: Workload,
        runtime: Runtime,
        stage: Stage,
    ) -> None:
        self._at, graph = workload.job.graph_index, model.graphs[workload.job.graph_index]
        own = [layer for (at, _), layer in layers.items() if at == self._at]
        self._moments = moments_for(own, workload.samples.count)
        self._histograms = {index: Histogram() for index in _free_ranges(graph)}
        self._rounded: dict[tuple[Place, Grid], Rounded] = {}
        # A clipped constant makes it another model than the workload's, with the same indices.
        job = on_same_samples(workload, Target.of(model, workload.target.name)).job
        done, job = 0, replace(job, every_operand=True)
        with stage("samples measured") as progress, runtime.open(job) as session:
            for inputs, samples in workload.batches_of_one_shape():
                check_finite(workload, inputs)
                self._add(session.run(inputs, samples).values)
                progress(done := done + samples, workload.samples.count)

    def _add(self, values: Values) -> None:
        for moments in self._moments.values():
            op = moments.layer.op
            if (index := op.inputs[LAYERS[op.code].data]) in values:
                moments.add(values[index])
        for index in self._histograms.keys() & values.keys():
            self._histograms[index].add(values[index])

    def ranges(self, plan: Plan) -> dict[Place, Bounds]:
        """For the 8-bit operands. With 16 bits, clipping could gain nothing."""
        ranges = self._ranges.items()
        return {place: ends for place, ends in ranges if plan.asks(place).activations == 8}

    def rounded(self, stored: Stored) -> Rounded | None:
        """None for a layer whose input was not measured."""
        place, grid = stored.layer.place, stored.grid
        moments = self._moments.get(place)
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
    # A MEAN's range may have been widened past its values, for the sake of its multiplier.
    whole = {*graph.outputs, *(op.outputs[0] for op in graph.ops if op.code == "MEAN")}
    for op in reversed(graph.ops):
        if op.code in _READ_EXTREMES:
            whole.update(op.inputs)
        elif whole.intersection(carried_outputs(op)):
            whole.update(carried_inputs(op))
    floats = (index for index in graph.producers if graph.tensors[index].dtype.is_float)
    return [index for index in floats if index not in whole]
