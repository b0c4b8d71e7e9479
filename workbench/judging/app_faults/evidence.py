"""Some samples of a dump, and what the reference makes of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Graph
from kernels_ref.errors import InvalidOperator
from kernels_ref.executor import Trace
from kernels_ref.results import differs
from kernels_ref.step import Values
from workbench.inputs.samples.arrays import ArraySamples
from workbench.inputs.workload import Workload
from workbench.runtimes.dump import Dump
from workbench.runtimes.reference import executor_for
from workbench.support.text import count

_MOST_SAMPLES = 64
_MOST_ELEMENTS = 1 << 23


@dataclass(frozen=True, eq=False)
class Evidence:
    workload: Workload
    dump: Dump
    start: int = 0

    @property
    def graph(self) -> Graph:
        return self.workload.job.graph

    @cached_property
    def stop(self) -> int:
        size = sum(self.graph.tensors[i].size for i in (*self.graph.inputs, *self.graph.outputs))
        most = min(_MOST_SAMPLES, max(2, _MOST_ELEMENTS // max(1, size)))
        return min(self.workload.samples.count, self.start + most)

    @cached_property
    def meant(self) -> Values:
        return self.workload.samples.read(self.start, self.stop)

    @cached_property
    def unrounded(self) -> Values:
        return self.workload.samples.unrounded(self.start, self.stop)

    @cached_property
    def fed(self) -> Values:
        """The dump's own inputs, and those that were meant where it has none."""
        return {**self.meant, **self.dumped(self.graph.inputs)}

    def dumped(self, indices: Iterable[int]) -> dict[int, Array]:
        columns = self.dump.columns
        return {i: columns[i].read(self.start, self.stop) for i in indices if i in columns}

    def given(self, inputs: Values, sequence: bool | None = None) -> Workload:
        job = self.workload.job
        job = job if sequence is None else replace(job, sequence=sequence)
        return replace(self.workload, job=job, samples=ArraySamples(inputs))

    def computed(self, workload: Workload, indices: Iterable[int]) -> dict[int, Array] | None:
        """By the reference kernels. None if they cannot compute one of these from such inputs."""
        executor, kept = executor_for(workload.job), []
        wanted = set(indices)
        last = max((self.graph.producers.get(index, -1) for index in wanted), default=-1)
        if not executor.carries_state:
            executor.steps = [step for step in executor.steps if step.index <= last]
        for inputs, samples in workload.batches_of_one_shape():
            try:
                trace: Trace = executor.run(inputs, samples)
            except InvalidOperator:  # Mistaken inputs may be indices out of range.
                return None
            if not wanted <= trace.values.keys():
                return None
            kept.append({index: trace.values[index] for index in wanted})
        if any(len({batch[i].shape[1:] for batch in kept}) > 1 for i in wanted):
            return None
        return {index: np.concatenate([batch[index] for batch in kept]) for index in wanted}

    @cached_property
    def right_outputs(self) -> dict[int, Array] | None:
        return self.computed(self.given(self.meant), self.graph.outputs)

    def cost(self, outputs: Values | None, right: Values | None = None) -> str:
        """What it means to get these outputs in place of the right ones."""
        right = right or self.right_outputs
        pairs = {
            index: (right[index], outputs[index])
            for index in self.graph.outputs
            if right and outputs and index in outputs and right[index].shape == outputs[index].shape
        }
        if not pairs:
            return "The reference kernels cannot tell what that costs."
        total = self.stop - self.start
        part = (
            ""
            if total == self.workload.samples.count
            else f" in samples {self.start} to {self.stop - 1}"
        )
        scores = [(a, b) for a, b in pairs.values() if a.ndim > 1 and 1 < a.shape[-1] == a[0].size]
        if len(scores) == len(pairs):
            changed = _samples(a.argmax(-1) != b.argmax(-1) for a, b in scores)
            said = f"{changed} of {count(total, 'prediction')}"
        else:
            changed = _samples(differs(a, b) for a, b in pairs.values())
            said = f"the outputs of {changed} of {count(total, 'sample')}"
        gaps = {index: float(gaps_between(a, b).max(initial=0)) for index, (a, b) in pairs.items()}
        worst = max(gaps, key=lambda index: gaps[index])
        largest = self.amount(worst, gaps[worst])
        return f"That changes {said}{part}, and moves an output by up to {largest}."

    def amount(self, index: int, gap: float) -> str:
        is_float = self.graph.tensors[index].dtype.is_float
        return f"{gap:.3g}" if is_float else count(int(gap), "step")


def gaps_between(expected: Array, observed: Array) -> Array:
    """Infinite where one of two different values is not a number."""
    unequal = differs(expected, observed)
    if expected.dtype.kind not in "iuf":
        return unequal.astype(np.float64)
    gaps = np.abs(expected.astype(np.float64) - observed)
    return np.where(unequal, np.where(np.isnan(gaps), np.inf, gaps), 0)


def _samples(marks: Iterable[Array]) -> int:
    """How many samples have a mark in any of these."""
    return int(np.any([mark.reshape(len(mark), -1).any(axis=1) for mark in marks], axis=0).sum())
