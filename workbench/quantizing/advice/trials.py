"""Builds a candidate, and runs it on LiteRT beside the float model, on the report's samples."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from workbench.accuracy.classifier import find_classifier
from workbench.accuracy.evaluation import FLOAT_RUNTIME
from workbench.accuracy.heads import OutputNoise
from workbench.accuracy.interface import on_same_samples, paired_ends
from workbench.accuracy.noise import decibels
from workbench.accuracy.scoring import Score, batch_size, outputs_of
from workbench.accuracy.survey import Survey
from workbench.inputs.targets import Target
from workbench.quantizing.advice.calibration import CalibrationSet
from workbench.quantizing.advice.options import Options
from workbench.quantizing.quantizer import Quantizer
from workbench.reports.figures import Trial
from workbench.runtimes.catalog import open_runtime
from workbench.support.errors import RuntimeFailure


@dataclass(frozen=True)
class Measured:
    target: Target
    noise: float
    """Over the signal, as powers."""
    trial: Trial

    def beats(self, other: "Measured") -> bool:
        """By 1 dB, which is about the least that is not chance, and with no decisions lost."""
        ours, theirs = self.trial.top1_agreement or 0, other.trial.top1_agreement or 0
        return self.noise * 10**0.1 < other.noise and ours >= theirs - 0.005


class Bench(ExitStack):
    def __init__(
        self, survey: Survey, calibration: CalibrationSet, devices: Sequence[str], timeout: float
    ) -> None:
        super().__init__()
        self._survey, models = survey, survey.models
        workload = replace(models.workload, job=replace(models.workload.job, every_operand=False))
        self._floating = on_same_samples(workload, models.reference)
        self._batch = batch_size(workload)
        quantizer = Quantizer(
            models.reference,
            calibration.scenario,
            samples_for=calibration.samples_for,
            devices=devices,
            timeout=timeout,
        )
        self._quantizer = self.enter_context(quantizer)
        runtimes = (open_runtime(FLOAT_RUNTIME, timeout=timeout) for _ in range(2))
        self._runtimes = list(map(self.enter_context, runtimes))
        self._has_built = False

    def attempt(self, options: Options) -> Measured | None:
        """None if these options give no model that LiteRT and the devices run as it was asked for.

        Only the first build raises `RuntimeFailure`, since then the quantizer itself is at fault.
        """
        quantizer = self._quantizer
        plan = quantizer.plan(
            options.scheme.name, options.overrides, options.ranges, options.method
        )
        try:
            built = quantizer.build(plan)
            self._has_built = True
            is_usable = built.plan.overrides == plan.overrides and not built.problems
            return self.measure(built.target) if is_usable else None
        except RuntimeFailure:
            if not self._has_built:
                raise
            return None

    def measure(self, target: Target) -> Measured:
        floating, job = self._floating, self._floating.job
        score, noise = Score(find_classifier(job.graph)), OutputNoise(self._survey.heads)
        results = outputs_of(
            on_same_samples(floating, target), self._runtimes[0], self._batch, like=job
        )
        for real, result in zip(
            outputs_of(floating, self._runtimes[1], self._batch), results, strict=True
        ):
            score.add(result, real)
            for end, ours, theirs in zip(job.graph.outputs, result, real, strict=True):
                if theirs.dtype.kind == "f":
                    noise.add(end, theirs, ours.astype(np.float64))
        agreement = score.agreement.fraction if score.agreement else None
        # A model that gives only classes has no noise but its wrong decisions.
        ratio = noise.ratio or 1 - (1 if agreement is None else agreement)
        return Measured(target, ratio, Trial(decibels(ratio), agreement, len(target.content)))

    def retyped(self, target: Target) -> list[str]:
        """The inputs and outputs whose type the app would have to change."""
        job = self._survey.models.workload.job
        graph = on_same_samples(self._floating, target).job.graph
        return [
            f'"{job.graph.keys[ours]}" becomes {graph.tensors[theirs].dtype}'
            for ours, theirs in (
                paired_ends(job, target.model, "inputs") | paired_ends(job, target.model, "outputs")
            ).items()
            if job.graph.tensors[ours].dtype is not graph.tensors[theirs].dtype
        ]
