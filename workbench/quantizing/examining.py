"""Measures quantized models against the float one, on LiteRT."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from math import inf, sqrt

import numpy as np

from flatbuf.dtype import Array
from workbench.accuracy.evaluation import Exam
from workbench.accuracy.interface import on_same_samples
from workbench.accuracy.measures import Share
from workbench.accuracy.noise import decibels
from workbench.accuracy.scoring import Outputs, Score, batch_size, outputs_of
from workbench.inputs.targets import Target
from workbench.inputs.workload import Workload
from workbench.quantizing.built import Built
from workbench.quantizing.calibration import Calibration, Part, check_finite
from workbench.reports.quantization import Fidelity
from workbench.runtimes.base import Runtime
from workbench.runtimes.failures import Crash, Refusal

_Z_95 = 1.96
_PROBED_ELEMENTS, _FEWEST_PROBED = 50_000_000, 24
"""An effect is measured for every layer, so a large model gets fewer samples for it."""
_SHARPNESSES, _MOST_FITTED = np.geomspace(0.1, 100, 61), 2000


class Examiner:
    """`exam` is for all of the calibration's samples, held out or not."""

    def __init__(self, exam: Exam, calibration: Calibration, runtime: Runtime) -> None:
        self._calibration, self._runtime = calibration, runtime
        labels = None if exam.labels is None else exam.labels[calibration.is_held_out]
        self.exam = replace(exam, workload=calibration.held_out, labels=labels)

    def score(self, built: Built) -> tuple[Built, Score]:
        """On the held-out samples. If LiteRT cannot run it, it has failed, and has no figures."""
        sitting = self._held_out  # A failure of the float model is no fault of this one.
        try:
            return built, sitting.score(built.target)
        except (Refusal, Crash) as failure:
            return built.failing(str(failure)), self.exam.score()

    def fidelity(self, score: Score) -> Fidelity:
        baseline, labels = self.float_score, self.exam.labels
        drop = margin = expected = None
        if labels is not None and score.decided is not None and baseline.decided is not None:
            lost = (baseline.decided == labels).astype(int) - (score.decided == labels)
            # With one more sample's worth of doubt, so that no difference is no certainty.
            drop, margin = lost.mean(), _Z_95 * sqrt(np.count_nonzero(lost) + 1) / len(lost)
            if (odds := self._odds) is not None:
                theirs, ours = (odds[np.arange(len(odds)), x.decided] for x in (baseline, score))
                expected = 100 * float(np.mean(theirs - ours))
        elif agreement := score.agreement:
            departing = Share(agreement.total - agreement.hits, agreement.total)
            drop, margin = departing.fraction, np.ptp(departing.interval) / 2
        return Fidelity(
            top1=_fraction(score.top1),
            float_top1=_fraction(baseline.top1),
            agreement=_fraction(score.agreement),
            snr_db=decibels(score.noise_ratio),
            drop=None if drop is None else round(100 * float(drop), 9),
            drop_margin=None if margin is None else 100 * float(margin),
            expected_drop=expected,
        )

    def effect(self, target: Target) -> float:
        """Noise over signal at the outputs, on some of the calibration samples."""
        sitting = self._probed
        try:
            return sitting.score(target).noise_ratio
        except (Refusal, Crash):
            return inf

    @cached_property
    def float_score(self) -> Score:
        score = self.exam.score()
        for outputs in self._held_out.baseline:
            score.add(outputs)
        return score

    @cached_property
    def _odds(self) -> Array | None:
        classifier, labels = self.exam.classifier, self.exam.labels
        if labels is None or not classifier or classifier.gives == "class":
            return None
        scores = np.concatenate([batch[classifier.position] for batch in self._held_out.baseline])
        scores = scores.reshape(len(labels), -1)
        scores = np.hstack([1 - scores, scores]) if classifier.gives == "probability" else scores
        return class_odds(scores, labels) if np.isfinite(scores).all() else None

    @cached_property
    def _held_out(self) -> "_Sitting":
        return _Sitting(self.exam, self._runtime)

    @cached_property
    def _probed(self) -> "_Sitting":
        workload = self._calibration.workload
        graph, total = workload.job.graph, workload.samples.count
        elements = sum(graph.tensors[index].size for index in graph.producers)
        wanted = min(total, max(_PROBED_ELEMENTS // (elements + 1), _FEWEST_PROBED))
        order = np.arange(total) if workload.job.sequence else np.arange(total) * wanted % total
        workload = replace(workload, samples=Part(workload.samples, order < wanted))
        return _Sitting(Exam(workload, None), self._runtime)


class _Sitting:
    """One set of samples, and the float model's outputs on them."""

    def __init__(self, exam: Exam, runtime: Runtime) -> None:
        workload = exam.workload
        for values, _ in workload.batches():
            check_finite(workload, values)
        self._exam, self._runtime, self._batch = exam, runtime, batch_size(workload)
        self.baseline = list(self._outputs(workload))

    def score(self, target: Target) -> Score:
        score, theirs = self._exam.score(), on_same_samples(self._exam.workload, target)
        for outputs, baseline in zip(self._outputs(theirs), self.baseline, strict=True):
            score.add(outputs, baseline)
        return score

    def _outputs(self, workload: Workload) -> Iterator[Outputs]:
        return outputs_of(workload, self._runtime, self._batch, like=self._exam.workload.job)


def class_odds(scores: Array, labels: Array) -> Array:
    """How likely each class is to be right: a softmax at the temperature that fits the labels."""
    are_shares = scores.min() >= 0 and np.allclose(scores.sum(1), 1, atol=0.01)
    logits = np.log(scores.clip(1e-30, None)) if are_shares else scores
    logits = (logits - logits.max(1, keepdims=True)) / (logits.std() or 1)
    some = slice(None, None, len(labels) // _MOST_FITTED + 1)
    right = logits[np.arange(len(labels)), labels][some].sum()
    sharpness = min(
        _SHARPNESSES, key=lambda k: np.log(np.exp(k * logits[some]).sum(1)).sum() - k * right
    )
    odds = np.exp(sharpness * logits)
    return np.asarray(odds / odds.sum(1, keepdims=True))


def _fraction(share: Share | None) -> float | None:
    return share.fraction if share else None
