"""Reaches the verdict on one produced operand of one run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from flatbuf.dtype import Array, Shape
from kernels_ref.arithmetic import Arithmetic, length
from kernels_ref.outcome import Outcome
from kernels_ref.rounding import BASELINE
from kernels_ref.rules import Rule, by_name
from workbench.judging.causes.mismatch import Mismatch
from workbench.judging.deviation import SATURATED, DeviationTally
from workbench.judging.differences import DifferenceTally, LocatedTally
from workbench.judging.family_search import FamilySearch
from workbench.judging.gate import Tolerance
from workbench.judging.requantization import ErrorTally
from workbench.judging.rule_search import RuleSearch
from workbench.judging.ruling import NEXT_TO_TIES, TOLERATED, Ruling
from workbench.reports.report import Deviation, Split, Verdict

if TYPE_CHECKING:
    from workbench.judging.causes.diagnosis import Diagnosis

MAX_CHANNELS = 16384
"""A longer last axis gets no per-channel figures."""
_ROUGH_FROM = 65536
"""From this many elements on, the error figures may be worked out in float32, at half the cost."""
_NEAR_TIE = 0.5 + 1 / 64


class OperandJudge:
    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self.unchecked: str | None = None
        self.flaw: str | None = None
        """Set when something other than a value makes it `unexplained`."""
        self.rules: Mapping[str, Rule] = {}
        """Those of its operator's kernel."""
        self._search: RuleSearch | None = None
        self.family = FamilySearch()
        self._deviation = DeviationTally()
        self._breach: str | None = None
        """Of Android's limits, if those are the tolerance."""
        self.is_bounded = self._is_integer = False
        self._untried: str | None = None
        self._samples = 0
        self._is_measured = True
        """Whether every introduced difference has a size, which true for false has not."""
        self._diagnosis: Diagnosis | None = None
        self._introduced: LocatedTally | None = None
        self._accumulated = DifferenceTally()
        self._error: ErrorTally | None = None

    def explain(self, outcome: Outcome, observed: Array) -> bool:
        """Narrow down the rules. False if the two cannot be compared at all."""
        shape = observed.shape[1:]
        if shape != outcome.shape:
            self.flaw = f"its shape is {list(shape)}, but should be {list(outcome.shape)}"
            return False
        if self._search is None:
            self.is_bounded = outcome.is_bounded
            # In float64, the ideal of a 64-bit integer could hide a wrong last digit.
            self._is_integer = observed.dtype.kind in "iub" and observed.itemsize <= 4
            self._search = RuleSearch(outcome)
        self._search.add(outcome, observed)
        self._untried = self._untried or outcome.untried
        has_channels = _channels(shape) == _channels(self._search.shape)
        is_tallied = bool(observed.size) and observed.dtype.kind in "iufb" and has_channels
        if is_tallied:
            self._error = self._error or ErrorTally(
                _channels(shape), roughly=observed[0].size >= _ROUGH_FROM
            )
            for result, part in outcome.parts(observed):
                self._error.add(result, part)
        is_named = bool(self._search.fits())
        self.family.add(outcome, observed, is_named=is_named)
        # The error figures leave out what is clipped, which seldom needs a second look.
        is_plain = is_named and is_tallied and self._largest_error <= 1
        for result, part in outcome.parts(observed):
            if not (is_plain and result.stays_near):
                self._deviation.add(result, part)
        return True

    def diagnose(self, mismatch: Mismatch) -> None:
        """Once no rule and no tolerance is left, look for a cause."""
        if self._diagnosis or self.flaw or self._is_unaccounted():
            from workbench.judging.causes.diagnosis import Diagnosis

            self._diagnosis = self._diagnosis or Diagnosis(self._samples)
            self._diagnosis.add(mismatch)
        self._samples += len(mismatch.observed)

    def add_introduced(self, expected: Array, observed: Array, outcome: Outcome | None) -> None:
        self._introduced = tally = self._introduced or LocatedTally(observed.shape[1:])
        if expected.shape != observed.shape:
            self._is_measured = False
            return
        self._is_measured &= observed.dtype.kind in "iuf"
        is_baseline = outcome and expected is outcome.baseline and not outcome.is_bounded
        known = outcome.differences(observed) if outcome and is_baseline else None
        tally.add(expected, observed, known)
        if self._tolerance.android and self._is_measured and not self._breach:
            self._breach = self._tolerance.android.breach(expected, observed)

    def add_accumulated(self, expected: Array, observed: Array) -> None:
        if expected.shape == observed.shape:
            self._accumulated.add(expected, observed)

    @property
    def is_identical(self) -> bool:
        return self._introduced is not None and not self._introduced.mismatches

    @property
    def is_tolerated(self) -> bool:
        tally = self._introduced
        if tally is None or tally.non_finite or not self._is_measured:
            return False
        if self._tolerance.android:
            return not self._breach
        allowed = self._tolerance.share * tally.peak if tally.is_float else self._tolerance.steps
        return allowed > 0 and tally.largest <= allowed

    def fits(self) -> list[Arithmetic]:
        named = self._search.fits() if self._search else []
        return named or [Arithmetic(rule.name) for rule in self.family.fits()]

    def ruling(self) -> Ruling:
        fits = self.fits()
        if self.flaw or self._is_unaccounted():
            if self._untried and not self.flaw:
                return Ruling(Verdict.UNCHECKED, reason=f"no rule fits, but {self._untried}")
            cause, account = self._diagnosis.conclusion() if self._diagnosis else (None, None)
            reason = "; ".join(filter(None, (self.flaw, account, self._breach))) or None
            return Ruling(Verdict.UNEXPLAINED, reason=reason, cause=cause)
        if self.unchecked or not self._search:
            return Ruling(Verdict.UNCHECKED, reason=self.unchecked or "it had no samples")
        if not fits:
            return NEXT_TO_TIES if self._is_near_ties else TOLERATED
        is_baseline = Arithmetic(BASELINE) in fits
        verdict = Verdict.WITHIN if self.is_bounded else Verdict.EXPLAINED
        fault, reason = self._fault(fits)
        return Ruling(
            Verdict.EXACT if self.is_identical and is_baseline else verdict,
            fits,
            reason or next((rule.summary for rule in self.family.fits()), None),
            fault=fault,
            other_arithmetic=self.is_bounded and not is_baseline,
        )

    def figures(self, ruling: Ruling) -> Mapping[str, Any]:
        """The fields of a `ProducedRow` that describe the values."""
        figures: dict[str, Any] = {"rules": [fit.name for fit in ruling.fits]}
        figures["deviation"] = self._far_from_ideal(ruling)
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

    def _is_unaccounted(self) -> bool:
        return bool(self._search) and not (self.fits() or self._is_near_ties or self.is_tolerated)

    @property
    def _largest_error(self) -> float:
        return max(self._error.largest if self._error else 0, self._deviation.largest)

    @property
    def _is_near_ties(self) -> bool:
        return self._is_integer and self._largest_error <= _NEAR_TIE

    def _fault(self, fits: list[Arithmetic]) -> tuple[str | None, str | None]:
        """Its name and what it is, if every arithmetic that fits has one."""
        faults = {name for name, rule in self.rules.items() if rule.fault}
        if all(faults & {fit.rule, fit.leftover} for fit in fits):
            name = min(faults & {fits[0].rule, fits[0].leftover})
            return name, self.rules[name].summary or None
        if self._deviation.saturates:
            return SATURATED, "a sum stops at the end of its 32-bit accumulator"
        return None, None

    def _far_from_ideal(self, ruling: Ruling) -> Deviation | None:
        rules = {**self.rules, **by_name(*self.family.fits())}
        rule = rules.get(ruling.fits[0].rule) if ruling.fits else None
        return self._deviation.result(rule.summary if rule else None)


def _channels(shape: Shape) -> int:
    channels = length(shape, "channels")
    return channels if channels <= MAX_CHANNELS else 1


def _split(fit: Arithmetic, shape: Shape) -> Split:
    cut = fit.cut(shape)
    return Split(fit.name, fit.axis, fit.width, [0, cut], [cut, length(shape, fit.axis)])
