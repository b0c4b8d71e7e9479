"""Holds each hypothesis to every batch, under the same strict search as a healthy operator."""

from contextlib import suppress
from dataclasses import dataclass

from kernels_ref.errors import InvalidOperator, Unsupported
from workbench.judging.causes.hypotheses import Hypothesis, hypotheses
from workbench.judging.causes.mismatch import Mismatch
from workbench.judging.causes.pattern import Pattern
from workbench.judging.rule_search import RuleSearch


@dataclass
class _Trial:
    hypothesis: Hypothesis
    search: RuleSearch | None = None

    def survives(self, mismatch: Mismatch) -> bool:
        # An altered operator may make no sense, and that only rules the hypothesis out.
        with suppress(InvalidOperator, Unsupported, ValueError, LookupError, OverflowError):
            outcome, observed = self.hypothesis.enact(mismatch)
            if outcome.shape == observed.shape[1:]:
                self.search = self.search or RuleSearch(outcome)
                self.search.add(outcome, observed)
                return bool(self.search.fits())
        return False


def _opening_trials(mismatch: Mismatch) -> list[_Trial]:
    """One sample rules out nearly every hypothesis, at a fraction of a batch's cost."""
    if len(mismatch.observed) == 1:
        return list(map(_Trial, hypotheses(mismatch)))
    first = mismatch.first_sample()
    return [
        _Trial(hypothesis)
        for hypothesis in hypotheses(mismatch)
        if _Trial(hypothesis).survives(first)
    ]


class Diagnosis:
    def __init__(self, first_sample: int) -> None:
        self._first_sample = first_sample
        self._trials: list[_Trial] | None = None
        self._pattern: Pattern | None = None

    def add(self, mismatch: Mismatch) -> None:
        trials = _opening_trials(mismatch) if self._trials is None else self._trials
        self._trials = [trial for trial in trials if trial.survives(mismatch)]
        if mismatch.outcome.shape == mismatch.observed.shape[1:]:
            self._pattern = self._pattern or Pattern(mismatch, self._first_sample)
            if mismatch.outcome.shape == self._pattern.shape:
                self._pattern.add(mismatch)

    def conclusion(self) -> tuple[str | None, str]:
        """The cause's name, if one reproduces the output, and a sentence."""
        if not self._trials:
            return None, self._pattern.describe() if self._pattern else ""
        hypothesis = self._trials[0].hypothesis
        since = f" from sample {self._first_sample} on" if self._first_sample else ""
        return hypothesis.cause, f"{hypothesis.account} reproduces it{since}"
