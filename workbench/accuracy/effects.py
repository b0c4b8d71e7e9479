"""What one operand's own error does to the outputs: it is added to the float model, which runs on.

A local figure cannot tell this. The layers that follow damp some errors and magnify others.
"""

from collections import defaultdict
from collections.abc import Iterator, Set
from math import inf

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import ABSENT
from kernels_ref.errors import Unsupported
from kernels_ref.executor import Trace
from kernels_ref.step import Step
from workbench.accuracy.heads import OutputNoise
from workbench.accuracy.local import LocalError
from workbench.accuracy.survey import Survey
from workbench.reports.figures import Part

DIAGNOSED = 5

# Each operand costs a run of all that follows it, so the work grows with the square of the depth.
# A large model's operands are therefore sifted on a few samples, and only the leaders get all.
_MAX_SAMPLES = 32
_MIN_SAMPLES = 4
_MAX_ELEMENTS = 30_000_000
_BATCH_ELEMENTS = 500_000

_Key = tuple[int, Part | None]


class Effects:
    """An effect is noise power over signal power, averaged over the outputs; infinite for NaN."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self._models = survey, survey.models
        graph, count = self._models.floating.graph, self._models.workload.samples.count
        sizes = [graph.tensors[index].size for index in graph.producers]
        cost = sum(size * depth for depth, size in enumerate(sizes, 1))
        self.samples = min(count, _MAX_SAMPLES)
        """How many the leaders are measured on."""
        self._few = min(self.samples, max(_MIN_SAMPLES, _MAX_ELEMENTS // max(1, cost)))
        alone = self._models.workload.job.resized or self._models.floating.carries_state
        self._batch = 1 if alone else max(1, _BATCH_ELEMENTS // max(1, sum(sizes)))

    def of_operands(self) -> dict[int, float]:
        effects = self._whole(self._few, None)
        settled = set(effects) if self._few == self.samples else set()
        while True:
            ranked = sorted(filter(effects.get, effects), key=lambda index: -effects[index])
            if settled.issuperset(ranked[:DIAGNOSED]):
                return effects
            leaders = set(ranked[: DIAGNOSED + 3]) - settled
            effects |= self._whole(self.samples, leaders)
            settled |= leaders

    def of_parts(self, indices: Set[int]) -> dict[int, dict[Part, float]]:
        found: dict[int, dict[Part, float]] = defaultdict(dict)
        for (index, part), effect in self._measure(self._few, indices, by_part=True).items():
            if part:
                found[index][part] = effect
        return found

    def _whole(self, count: int, only: Set[int] | None) -> dict[int, float]:
        return {index: x for (index, _), x in self._measure(count, only, by_part=False).items()}

    def _measure(self, count: int, only: Set[int] | None, *, by_part: bool) -> dict[_Key, float]:
        heads = self._survey.heads
        noises: dict[_Key, OutputNoise] = defaultdict(lambda: OutputNoise(heads))
        states: dict[_Key, dict[int, Array]] = defaultdict(dict)
        for clean, samples in self._batches(count):
            for error in self._survey.local_errors(clean, samples, only):
                whole = [(None, np.sum(list(error.own.values()), axis=0))]
                for part, noise in error.own.items() if by_part else whole:
                    # Even where it is zero, this batch's signal counts.
                    noisy = self._disturbed(clean, samples, error, noise, states[error.index, part])
                    for end in heads.keys() & clean.values.keys() & noisy.values.keys():
                        noises[error.index, part].add(end, clean.values[end], noisy.values[end])
        return {key: noise.ratio for key, noise in noises.items()}

    def _batches(self, count: int) -> Iterator[tuple[Trace, int]]:
        models = self._models
        models.floating.reset()
        # A data set is often sorted by class, so its first samples would not speak for it.
        span = count if models.floating.carries_state else models.workload.samples.count
        spread = [k * span // count for k in range(count)]
        for start in range(0, count, self._batch):
            each = [
                models.float_samples.read(k, k + 1) for k in spread[start : start + self._batch]
            ]
            inputs = {
                index: np.concatenate([sample[index] for sample in each]) for index in each[0]
            }
            yield models.floating.run(inputs, len(each)), len(each)

    def _disturbed(
        self, clean: Trace, samples: int, error: LocalError, noise: Array, state: dict[int, Array]
    ) -> Trace:
        """In a sequence, `state` keeps what earlier samples' noise did to the variables."""
        if not (noise.any() or state):
            return clean
        index, floating = self._models.pairing.tensors[error.index], self._models.floating
        noisy = np.where(np.isfinite(noise), error.clean + noise, error.result)
        # Neither model takes a variance below zero, so the sum must not.
        least = np.fmin(np.nanmin(error.clean, initial=inf), error.result.min())
        values = np.maximum(noisy, least).astype(clean.values[index].dtype)
        trace = Trace({**clean.values, index: values, **state})
        for step in self._after({index, *state}):
            try:
                outcomes = step.evaluate(floating.inputs_of(step, trace), samples)
            except Unsupported:
                for output in step.op.outputs:
                    trace.values.pop(output, None)
                continue
            for at, outcome in outcomes.items():
                (trace.values if at in step.op.outputs else trace.updated)[at] = outcome.baseline
            if index in step.op.outputs:  # The state has led back to the operand itself.
                trace.values[index] = trace.values[index] + (values - clean.values[index])
        if floating.carries_state:
            state |= trace.updated | dict(self._stored(trace, clean))
        return trace

    def _stored(self, trace: Trace, clean: Trace) -> Iterator[tuple[int, Array]]:
        """What the next sample will read from each resource variable that was disturbed."""
        ops = self._models.floating.graph.ops
        for resource in self._models.floating.memory.resources:
            source = ops[resource.assigns[-1]].inputs[1] if resource.assigns else ABSENT
            if source in trace.values and trace.values[source] is not clean.values[source]:
                yield from (
                    (ops[at].outputs[0], trace.values[source]) for at in resource.opening_reads
                )

    def _after(self, changed: set[int]) -> Iterator[Step]:
        for step in self._models.floating.steps:
            if step.op.outputs and changed.intersection(step.needs):
                changed.update(step.op.outputs)
                yield step
