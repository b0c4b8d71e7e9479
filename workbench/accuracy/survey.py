"""Streams the samples through both models, and tallies every operand's errors."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from flatbuf.dtype import Array
from flatbuf.resources import handles
from kernels_ref.errors import Unsupported
from kernels_ref.executor import Trace
from workbench.accuracy.heads import Heads
from workbench.accuracy.local import LocalError, LocalRun, input_error
from workbench.accuracy.model_pair import ModelPair
from workbench.accuracy.noise import NoiseTally, by_channel
from workbench.accuracy.reals import is_real, to_real
from workbench.inputs.scenario import Progress
from workbench.reports.figures import Part

PARTS: tuple[Part, ...] = get_args(Part)


@dataclass
class OperandTally:
    local: NoiseTally = field(default_factory=NoiseTally)
    parts: dict[Part, NoiseTally] = field(default_factory=lambda: defaultdict(NoiseTally))
    elements: int = 0
    clipped: int = 0
    low: float = 0.0
    high: float = 0.0
    peaks: Array = field(default_factory=lambda: np.zeros(1))
    """The float operand's largest magnitude in each channel."""

    def add(self, error: LocalError) -> None:
        self.local.add(error.clean, error.result - error.clean)
        for name in PARTS:
            self.parts[name].add(error.clean, error.part(name))
        self.elements += error.clean.size
        self.clipped += int(np.count_nonzero(np.abs(error.part("clipping")) > 0))
        finite = np.where(np.isfinite(error.clean), error.clean, 0)
        self.low = float(finite.min(initial=self.low))
        self.high = float(finite.max(initial=self.high))
        peaks = np.abs(by_channel(finite)).max(0, initial=0)
        self.peaks = np.maximum(peaks, self.peaks) if peaks.shape == self.peaks.shape else peaks


class Survey:
    def __init__(self, models: ModelPair) -> None:
        self.models = models
        self.operands: dict[int, OperandTally] = defaultdict(OperandTally)
        self.accumulated: dict[int, NoiseTally] = defaultdict(NoiseTally)
        self.unmeasured: dict[int, str] = {}
        self.ends = dict(_ends(models))
        """The operands at which the models are compared: quantized to float."""
        self.heads = {end: Heads(models.floating.graph, end) for end in self.ends.values()}
        self.decisions: dict[int, Array] = defaultdict(lambda: np.zeros(2, np.int64))
        """For each end, how many top-1 decisions agree, and how many there are."""
        self._handles = handles(models.floating.graph)
        self._runs = [LocalRun(pair) for pair in models.pairing.pairs]

    def run(self, progress: Progress | None) -> None:
        models, done = self.models, 0
        for stored, samples in models.workload.batches():
            clean = models.floating.run(models.float_samples.read(done, done + samples), samples)
            self._accumulate(models.quantized.run(stored, samples), clean)
            for error in self.local_errors(clean, samples):
                self.operands[error.index].add(error)
            done += samples
            if progress:
                progress(done, models.workload.samples.count)

    def local_errors(
        self, clean: Trace, samples: int, only: Set[int] | None = None
    ) -> Iterator[LocalError]:
        graph, partners = self.models.quantized.graph, self.models.pairing.tensors
        for index in graph.inputs:
            if graph.tensors[index].is_quantized and (only is None or index in only):
                yield input_error(index, graph.tensors[index], clean.values[partners[index]])
        for run in self._runs:
            if only is not None and only.isdisjoint(run.pair.outputs):
                continue
            try:
                for index in {
                    *run.pair.inputs.values(),
                    *run.pair.outputs.values(),
                } - self._handles:
                    if index not in clean.values:
                        raise Unsupported(clean.missing.get(index, "it has no values"))
                yield from run.errors(clean, samples)
            except Unsupported as reason:
                self.unmeasured |= dict.fromkeys(run.pair.outputs, str(reason))

    def _accumulate(self, noisy: Trace, clean: Trace) -> None:
        tensors = self.models.quantized.graph.tensors
        for ours, theirs in (self.models.pairing.tensors | self.ends).items():
            if not (is_real(tensors[ours]) and ours in noisy.values and theirs in clean.values):
                continue
            real = clean.values[theirs].astype(np.float64)
            result = to_real(tensors[ours], noisy.values[ours])
            if result.shape != real.shape:
                continue
            self.accumulated[ours].add(real, result - real)
            if ours in self.ends and real.size:
                self.heads[theirs].add(real, result - real)
                agree = by_channel(real).argmax(-1) == by_channel(result).argmax(-1)
                self.decisions[ours] += (agree.sum(), agree.size)


def _ends(models: ModelPair) -> Iterator[tuple[int, int]]:
    """The outputs. For one that holds indices, as ARG_MAX's does, the scores behind it."""
    ours, theirs, partners = models.quantized.graph, models.floating.graph, models.pairing.tensors
    in_order = dict(zip(ours.outputs, theirs.outputs, strict=False))
    pending = list(dict.fromkeys(ours.outputs))
    for index in pending:  # grows as it is walked
        tensor = ours.tensors[index]
        if not is_real(tensor) and index in ours.producers:
            inputs = ours.ops[ours.producers[index]].inputs
            pending += [i for i in inputs if i in partners and i not in pending]
        elif is_real(tensor) and index in partners:
            yield index, partners[index]
        elif index in in_order and theirs.tensors[in_order[index]].shape == tensor.shape:
            yield index, in_order[index]
