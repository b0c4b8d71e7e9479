"""Reaches the verdict on one produced operand of one run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from flatbuf.dtype import Array, Shape
from kernels_ref.arithmetic import Arithmetic, length
from kernels_ref.outcome import Outcome
from kernels_ref.rounding import BASELINE
from workbench.causes.scene import Scene
from workbench.compare.differences import DifferenceTally, LocatedTally
from workbench.compare.gate import Tolerance
from workbench.compare.requantization import ErrorTally
from workbench.compare.rule_search import RuleSearch
from workbench.report import Split, Verdict

if TYPE_CHECKING:
    from workbench.causes.diagnosis import Diagnosis

MAX_CHANNELS = 16384
"""A longer last axis gets no per-channel figures."""
_ROUGH_FROM = 65536
"""From this many elements on, the error figures may be worked out in float32, at half the cost."""


@dataclass
class Ruling:
    verdict: Verdict
    fits: list[Arithmetic] = field(default_factory=list)
    reason: str | None = None
    cause: str | None = None


class OperandJudge:
    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self.unchecked: str | None = None
        self.fault: str | None = None
        """Set when something other than a value makes it `unexplained`."""
        self.search: RuleSearch | None = None
        self.is_bounded = False
        self._samples = 0
        self._diagnosis: Diagnosis | None = None
        self._introduced: LocatedTally | None = None
        self._accumulated = DifferenceTally()
        self._error: ErrorTally | None = None

    def explain(self, outcome: Outcome, observed: Array) -> bool:
        """Narrow down the rules. False if the two cannot be compared at all."""
        shape = observed.shape[1:]
        if shape != outcome.shape:
            self.fault = f"its shape is {list(shape)}, but should be {list(outcome.shape)}"
            return False
        if self.search is None:
            self.is_bounded = outcome.is_bounded
            self.search = RuleSearch(outcome)
        elif shape != self.search.shape:
            self.unchecked = "its shape changes from sample to sample; run with --samples 1"
            return False
        self.search.add(outcome, observed)
        if observed.size and observed.dtype.kind in "iufb":
            self._error = self._error or ErrorTally(
                _channels(shape), roughly=observed[0].size >= _ROUGH_FROM
            )
            for result, part in outcome.parts(observed):
                self._error.add(result, part)
        return True

    def diagnose(self, scene: Scene) -> None:
        """Once no rule is left, look for a cause."""
        if self._diagnosis or self.fault or (self.search and not self.search.fits()):
            from workbench.causes.diagnosis import Diagnosis

            self._diagnosis = self._diagnosis or Diagnosis(self._samples)
            self._diagnosis.add(scene)
        self._samples += len(scene.observed)

    def add_introduced(self, expected: Array, observed: Array, outcome: Outcome | None) -> None:
        self._introduced = self._introduced or LocatedTally(observed.shape[1:])
        if expected.shape == observed.shape and observed.shape[1:] == self._introduced.shape:
            known = (
                outcome.differences(observed) if outcome and expected is outcome.baseline else None
            )
            self._introduced.add(expected, observed, known)

    def add_accumulated(self, expected: Array, observed: Array) -> None:
        if expected.shape == observed.shape:
            self._accumulated.add(expected, observed)

    @property
    def is_identical(self) -> bool:
        return self._introduced is not None and not self._introduced.mismatches

    @property
    def is_same_throughout(self) -> bool:
        """Whether it equals the other whole run, and not merely this operator on equal inputs."""
        return bool(self._accumulated.elements) and not self._accumulated.mismatches

    def ruling(self) -> Ruling:
        fits = self.search.fits() if self.search else []
        if self.fault or (self.search and not fits and not self._is_tolerated()):
            cause, account = self._diagnosis.conclusion() if self._diagnosis else (None, None)
            reason = "; ".join(filter(None, (self.fault, account))) or None
            return Ruling(Verdict.UNEXPLAINED, reason=reason, cause=cause)
        if self.unchecked or not self.search:
            return Ruling(Verdict.UNCHECKED, reason=self.unchecked or "it had no samples")
        if not fits:
            return Ruling(Verdict.WITHIN, reason="no rule fits, but it is inside the tolerance")
        if self.is_identical and Arithmetic(BASELINE) in fits:
            return Ruling(Verdict.EXACT, fits)
        return Ruling(Verdict.WITHIN if self.is_bounded else Verdict.EXPLAINED, fits)

    def figures(self, ruling: Ruling) -> Mapping[str, Any]:
        """The fields of a `ProducedRow` that describe the values."""
        figures: dict[str, Any] = {"rules": [fit.name for fit in ruling.fits]}
        if self._accumulated.elements:
            figures["accumulated"] = self._accumulated.result()
        if (introduced := self._introduced) is None:
            return figures
        figures |= {
            "splits": [_split(fit, introduced.shape) for fit in ruling.fits if fit.leftover],
            "introduced": introduced.result(),
            "worst": introduced.worst,
            "mismatch_map": introduced.map(),
        }
        if self._error:
            figures["error"] = self._error.overall(introduced.step)
            figures["histogram"] = self._error.histogram(introduced.step)
            if introduced.per_channel.size <= MAX_CHANNELS:
                figures["channels"] = self._error.channels(introduced.per_channel, introduced.step)
        return figures

    def _is_tolerated(self) -> bool:
        tally = self._introduced
        if tally is None or tally.non_finite or self._tolerance == Tolerance():
            return False
        is_float = tally.step != 1.0 or tally.peak > 0
        allowed = self._tolerance.share * tally.peak if is_float else self._tolerance.steps
        return tally.largest <= allowed


def _channels(shape: Shape) -> int:
    channels = length(shape, "channels")
    return channels if channels <= MAX_CHANNELS else 1


def _split(fit: Arithmetic, shape: Shape) -> Split:
    cut = fit.cut(shape)
    return Split(fit.name, fit.axis, fit.width, [0, cut], [cut, length(shape, fit.axis)])
