"""What one operand's own error does to the outputs: it is added to the float model, which runs on.

A local figure cannot tell this. The layers that follow damp some errors and magnify others.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from math import inf

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.errors import Unsupported
from kernels_ref.executor import Trace
from kernels_ref.step import Step
from workbench.accuracy.local import LocalError
from workbench.accuracy.noise import NoiseTally
from workbench.accuracy.survey import Survey
from workbench.reports.figures import Part

# Each operand costs a run of all that follows it, so the work grows with the square of the depth.
_MAX_SAMPLES = 32
_MAX_ELEMENTS = 30_000_000
_BATCH_ELEMENTS = 500_000

_Key = tuple[int, Part | None]
_Errors = Callable[[LocalError], Iterator[tuple[Part | None, Array]]]


class Effects:
    """An effect is noise power over signal power, averaged over the outputs; infinite for NaN."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self._models = survey, survey.models
        graph, count = self._models.floating.graph, self._models.workload.samples.count
        sizes = [graph.tensors[index].size for index in graph.producers]
        cost = sum(size * depth for depth, size in enumerate(sizes, 1))
        self.samples = min(count, _MAX_SAMPLES, max(1, _MAX_ELEMENTS // max(1, cost)))
        # A data set is often sorted by class, so its first samples would not speak for it.
        spread = [k * count // self.samples for k in range(self.samples)]
        self._chosen = list(range(self.samples)) if self._models.floating.carries_state else spread
        alone = self._models.workload.job.resized or self._models.floating.carries_state
        self._batch = 1 if alone else max(1, _BATCH_ELEMENTS // max(1, sum(sizes)))

    def of_operands(self) -> dict[int, float]:
        def whole(error: LocalError) -> Iterator[tuple[None, Array]]:
            yield None, np.sum(list(error.own.values()), axis=0)

        return {index: effect for (index, _), effect in self._measure(whole).items()}

    def of_parts(self, indices: Collection[int]) -> dict[int, dict[Part, float]]:
        def parts(error: LocalError) -> Iterator[tuple[Part, Array]]:
            return iter(error.own.items() if error.index in indices else ())

        found: dict[int, dict[Part, float]] = defaultdict(dict)
        for (index, part), effect in self._measure(parts).items():
            if part:
                found[index][part] = effect
        return found

    def _measure(self, errors_of: _Errors) -> dict[_Key, float]:
        tallies: dict[_Key, dict[int, NoiseTally]] = defaultdict(lambda: defaultdict(NoiseTally))
        for clean, samples in self._batches():
            for error in self._survey.local_errors(clean, samples):
                for part, noise in errors_of(error):
                    # Even where it is zero, this batch's signal counts.
                    noisy = self._disturbed(clean, samples, error, noise)
                    for end in set(self._survey.ends.values()) & clean.values.keys():
                        real = clean.values[end].astype(np.float64)
                        after = noisy.values.get(end)
                        if after is None or after.shape != real.shape:
                            continue
                        usable = np.isfinite(real)
                        tallies[error.index, part][end].add(real[usable], (after - real)[usable])
        return {
            key: float(np.mean([inf if t.non_finite else t.ratio for t in ends.values()]))
            for key, ends in tallies.items()
        }

    def _batches(self) -> Iterator[tuple[Trace, int]]:
        models = self._models
        models.floating.reset()
        for start in range(0, self.samples, self._batch):
            chosen = self._chosen[start : start + self._batch]
            each = [models.float_samples.read(k, k + 1) for k in chosen]
            inputs = {
                index: np.concatenate([sample[index] for sample in each]) for index in each[0]
            }
            yield models.floating.run(inputs, len(chosen)), len(chosen)

    def _disturbed(self, clean: Trace, samples: int, error: LocalError, noise: Array) -> Trace:
        if not noise.any():
            return clean
        index = self._models.pairing.tensors[error.index]
        noisy = np.where(np.isfinite(noise), error.clean + noise, error.result)
        # Neither model takes a variance below zero, so the sum must not.
        least = np.fmin(np.nanmin(error.clean, initial=inf), error.result.min())
        values = np.maximum(noisy, least).astype(clean.values[index].dtype)
        trace = Trace({**clean.values, index: values})
        for step in self._after(index):
            try:
                outcomes = step.evaluate(self._models.floating.inputs_of(step, trace), samples)
            except Unsupported:
                for output in step.op.outputs:
                    trace.values.pop(output, None)
            else:
                trace.values |= {output: outcomes[output].baseline for output in step.op.outputs}
        return trace

    def _after(self, index: int) -> Iterator[Step]:
        changed = {index}
        for step in self._models.floating.steps:
            if changed.intersection(step.needs):
                changed.update(step.op.outputs)
                yield step
