"""Runs a model on a runtime, and keeps the score against labels and against another model."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from math import inf

import numpy as np

from flatbuf.dtype import Array
from workbench.accuracy.classifier import Classifier
from workbench.accuracy.interface import paired_ends
from workbench.accuracy.measures import Share
from workbench.accuracy.noise import NoiseTally
from workbench.accuracy.reals import is_real, to_real
from workbench.inputs.job import Job
from workbench.inputs.workload import Workload
from workbench.runtimes.base import Runtime
from workbench.support.errors import InputError, RuntimeFailure
from workbench.support.text import count, dimensions

Outputs = Sequence[Array]
"""A batch's outputs in the model's order, with quantized ones as real values."""


def batch_size(workload: Workload) -> int:
    """Models that are scored against each other must all be run in batches of one size."""
    return next(workload.batches_of_one_shape())[1]


def outputs_of(
    workload: Workload, runtime: Runtime, batch: int, *, like: Job | None = None
) -> Generator[Outputs]:
    """With `like`, the outputs come in the order of that job's."""
    graph = workload.job.graph
    order = _in_order_of(like, workload) if like and like is not workload.job else graph.outputs
    with workload.blamed(), runtime.open(workload.job) as session:
        for inputs, samples in workload.samples.batches(batch):
            trace = session.run(inputs, samples)
            values = {**inputs, **trace.values}
            for index in set(order) - values.keys():
                if (data := graph.tensors[index].data) is None:
                    why = trace.missing.get(index, "the runtime did not give it")
                    raise RuntimeFailure(f'{runtime.name} cannot give "{graph.keys[index]}": {why}')
                values[index] = np.broadcast_to(data, (samples, *data.shape))
            yield [
                to_real(graph.tensors[i], values[i]) if is_real(graph.tensors[i]) else values[i]
                for i in order
            ]


def output_misfit(job: Job, other: Workload) -> str | None:
    """Why the outputs of `other` cannot be held against the job's."""
    ours, theirs, name = job.graph, other.job.graph, other.target.spelling
    if len(ours.outputs) != len(theirs.outputs):
        return f"{name} has {count(len(theirs.outputs), 'output')}, not {len(ours.outputs)}."
    for index, partner in paired_ends(job, other.job.model, "outputs").items():
        a, b = ours.tensors[index], theirs.tensors[partner]
        if a.size != b.size and a.shape and b.shape:
            return (
                f'{name}: its output "{b.name}" is {dimensions(b.shape)}, '
                f"not {dimensions(a.shape)}."
            )
    return None


def _in_order_of(job: Job, other: Workload) -> Sequence[int]:
    if misfit := output_misfit(job, other):
        raise InputError(misfit)
    partners = paired_ends(job, other.job.model, "outputs")
    return [partners[index] for index in job.graph.outputs]


class Score:
    """Takes batches in order. A figure is None where there is nothing to take it from."""

    def __init__(self, classifier: Classifier | None, labels: Array | None = None) -> None:
        self._classifier, self._labels = classifier, labels
        self._decided: list[Array] = []
        self._places: list[Array] = []
        self._agreeing = self._compared = self.samples = 0
        self.noise: dict[int, NoiseTally] = defaultdict(NoiseTally)
        """Each output's difference from the baseline's, by position."""

    def add(self, outputs: Outputs, baseline: Outputs | None = None) -> None:
        start, self.samples = self.samples, self.samples + len(outputs[0])
        for position, (ours, theirs) in enumerate(zip(outputs, baseline or (), strict=False)):
            if ours.dtype.kind in "biuf":
                # Where the shape depends on the values and differs, all of it counts as lost.
                same = ours.reshape(theirs.shape) if ours.size == theirs.size else 0 * theirs
                self.noise[position].add_difference(theirs.astype(np.float64), same)
        if not (classifier := self._classifier):
            return
        values = outputs[classifier.position]
        decided = classifier.decide(values)
        if classifier.rows == 1:
            self._decided.append(decided[:, 0])
        if self._labels is not None:
            self._places.append(classifier.places(values, self._labels[start : self.samples]))
        if baseline:
            agrees = (decided == classifier.decide(baseline[classifier.position])) & (decided >= 0)
            self._agreeing += int(agrees.sum())
            self._compared += agrees.size

    @property
    def decided(self) -> Array | None:
        """The class of each sample, for a model that makes one decision on each."""
        return np.concatenate(self._decided) if self._decided else None

    @property
    def top1(self) -> Share | None:
        return Share.of(np.concatenate(self._places) == 0) if self._places else None

    @property
    def top5(self) -> Share | None:
        has_top5 = self._places and self._classifier and self._classifier.has_top5
        return Share.of(np.concatenate(self._places) < 5) if has_top5 else None

    @property
    def agreement(self) -> Share | None:
        return Share(self._agreeing, self._compared) if self._compared else None

    @property
    def noise_ratio(self) -> float:
        """Noise power over signal power, averaged over the outputs; infinite for NaN."""
        ratios = [inf if tally.non_finite else tally.ratio for tally in self.noise.values()]
        return float(np.mean(ratios)) if ratios else 0.0
