"""Holds each hypothesis to every batch, under the same strict search as a healthy operator."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.results import differs
from workbench.judging.causes import addressing, arithmetic, lowering, windows
from workbench.judging.causes.hypothesis import Hypothesis, RuledOut
from workbench.judging.causes.mismatch import Mismatch
from workbench.judging.causes.pattern import Pattern
from workbench.judging.rule_search import RuleSearch

_FAMILIES = (
    *(windows.windows, arithmetic.zero_points, arithmetic.bias, arithmetic.scales),
    *(arithmetic.clamp, arithmetic.wrapping, arithmetic.truncation),
    *(lowering.float16, lowering.hard_swish),
    *(addressing.layout, addressing.misalignment, addressing.short_loops),
)
_TOO_SLOW = ("WHILE", "CUSTOM:TFLite_Detection_PostProcess")
"""To be run a hundred times. Their misses are only described."""
_CONVINCING_BITS = 24
"""A smaller difference could be reproduced by chance, by one of some hundred hypotheses."""


@dataclass
class _Trial:
    hypothesis: Hypothesis
    search: RuleSearch | None = None

    def survives(self, mismatch: Mismatch) -> bool:
        # An altered operator may make no sense, and that only rules the hypothesis out.
        with suppress(RuledOut, InvalidOperator, Unsupported):
            outcome, observed = self.hypothesis.enact(mismatch)
            if outcome.shape == observed.shape[1:]:
                self.search = self.search or RuleSearch(outcome)
                self.search.add(outcome, observed)
                return bool(self.search.fits())
        return False


def _opening_trials(mismatch: Mismatch) -> Iterator[_Trial]:
    """One sample rules out nearly every hypothesis, at a fraction of a batch's cost."""
    if mismatch.step.op.label in _TOO_SLOW:
        return
    worst, healthy = mismatch.worst_sample(), replace(mismatch, observed=mismatch.outcome.baseline)
    for family in _FAMILIES:
        for hypothesis in family(worst):
            # One that would fit the right output too explains nothing: its bounds are too wide.
            if _Trial(hypothesis).survives(worst) and not _Trial(hypothesis).survives(healthy):
                yield _Trial(hypothesis)


class Diagnosis:
    def __init__(self, first_sample: int) -> None:
        self._first_sample = first_sample
        self._trials: list[_Trial] | None = None
        self._pattern: Pattern | None = None
        self._stuck = _Stuck()

    def add(self, mismatch: Mismatch) -> None:
        if mismatch.observed.size != mismatch.outcome.baseline.size:
            self._trials, self._stuck.is_constant = [], False  # No fault here changes the size.
            return
        trials = _opening_trials(mismatch) if self._trials is None else self._trials
        self._trials = [trial for trial in trials if trial.survives(mismatch)]
        self._stuck.add(mismatch)
        if mismatch.outcome.shape == mismatch.observed.shape[1:]:
            self._pattern = self._pattern or Pattern(mismatch, self._first_sample)
            if mismatch.outcome.shape == self._pattern.shape:
                self._pattern.add(mismatch)

    def conclusion(self) -> tuple[str | None, str]:
        """The cause's name, if exactly one reproduces the output, and a sentence."""
        since = f" from sample {self._first_sample} on" if self._first_sample else ""
        pattern = self._pattern.describe(since) if self._pattern else ""
        if self._pattern and self._pattern.bits < _CONVINCING_BITS:
            return None, pattern
        if self._stuck.is_constant:
            # Too many faults end in a constant for any of them to be named.
            account = self._stuck.account
            return ("stuck-output", account + since) if account else (None, pattern)
        accounts: dict[str, str] = {}
        for trial in self._trials or ():
            accounts.setdefault(trial.hypothesis.cause, trial.hypothesis.account)
        if len(accounts) > 1:
            return None, f"each of these reproduces it{since}: {'; '.join(accounts.values())}"
        for cause, account in accounts.items():
            return cause, f"{account} reproduces it{since}"
        return None, pattern


class _Stuck:
    """Whether the output has had one value so far, where it should have had several."""

    def __init__(self) -> None:
        self.is_constant = True
        self.account: str | None = None
        self._firsts: tuple[Array, Array] | None = None

    def add(self, mismatch: Mismatch) -> None:
        observed, expected = mismatch.observed.ravel(), mismatch.outcome.baseline.ravel()
        if not (self.is_constant and observed.size and expected.size):
            return
        self._firsts = value, meant = self._firsts or (observed[:1].copy(), expected[:1].copy())
        self.is_constant = not differs(value, observed).any()
        if differs(meant, expected).any():
            tensor = mismatch.step.graph.tensors[mismatch.output]
            is_zero = (
                tensor.is_quantized and tensor.quant and np.isin(value, tensor.quant.zero_point)
            )
            self.account = (
                f"the output is stuck at {'its zero point, ' if is_zero else ''}{value[0]}"
            )
