"""Holds each suspect to every batch, under the same strict search as a healthy operator."""

from contextlib import suppress
from dataclasses import dataclass

from kernels_ref.errors import InvalidOperator, Unsupported
from workbench.judging.causes.pattern import Pattern
from workbench.judging.causes.scene import Scene
from workbench.judging.causes.suspects import Suspect, suspects
from workbench.judging.rule_search import RuleSearch


@dataclass
class _Trial:
    suspect: Suspect
    search: RuleSearch | None = None

    def survives(self, scene: Scene) -> bool:
        # An altered operator may make no sense, and that only clears the suspect.
        with suppress(InvalidOperator, Unsupported, ValueError, LookupError, OverflowError):
            outcome, observed = self.suspect.enact(scene)
            if outcome.shape == observed.shape[1:]:
                self.search = self.search or RuleSearch(outcome)
                self.search.add(outcome, observed)
                return bool(self.search.fits())
        return False


def _opening_trials(scene: Scene) -> list[_Trial]:
    """One sample clears nearly every suspect, at a fraction of a batch's cost."""
    if len(scene.observed) == 1:
        return list(map(_Trial, suspects(scene)))
    first = scene.first_sample()
    return [_Trial(suspect) for suspect in suspects(scene) if _Trial(suspect).survives(first)]


class Diagnosis:
    def __init__(self, first_sample: int) -> None:
        self._first_sample = first_sample
        self._trials: list[_Trial] | None = None
        self._pattern: Pattern | None = None

    def add(self, scene: Scene) -> None:
        trials = _opening_trials(scene) if self._trials is None else self._trials
        self._trials = [trial for trial in trials if trial.survives(scene)]
        if scene.outcome.shape == scene.observed.shape[1:]:
            self._pattern = self._pattern or Pattern(scene, self._first_sample)
            if scene.outcome.shape == self._pattern.shape:
                self._pattern.add(scene)

    def conclusion(self) -> tuple[str | None, str]:
        """The cause's name, if one reproduces the output, and a sentence."""
        if not self._trials:
            return None, self._pattern.describe() if self._pattern else ""
        suspect = self._trials[0].suspect
        since = f" from sample {self._first_sample} on" if self._first_sample else ""
        return suspect.cause, f"{suspect.account} reproduces it{since}"
