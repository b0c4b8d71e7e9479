"""Narrows down the arithmetic of one class of operator, over all the probes that fall into it."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import permutations
from typing import get_args

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.arithmetic import VECTOR_WIDTHS, Arithmetic, Axis, length
from kernels_ref.outcome import Outcome
from kernels_ref.results import differs
from workbench.runtimes.profiles.profile import Entry, OperatorClass


class Evidence:
    """As in `diff`, a candidate is one rule, or a vector loop's rule and its leftover's.

    Unlike there, it must fit operands of several shapes, so the loop's width is part of it.
    """

    def __init__(self, op_class: OperatorClass, first: Outcome) -> None:
        self.op_class = op_class
        self.failure: str | None = None
        self._rules = first.rules
        self._candidates = [*map(Arithmetic, first.rules), *_splits(first)]
        self._wrong: Counter[str] = Counter()
        self._elements = 0

    @property
    def is_settled(self) -> bool:
        return len(self._candidates) <= 1 or self.failure is not None

    def would_learn_from(self, outcome: Outcome) -> bool:
        """Whether two of the remaining candidates disagree on this probe."""
        tally = _Tally(outcome, outcome.under(self._candidates[0]))
        return any(tally.wrong(candidate) for candidate in self._candidates[1:])

    def add(self, outcome: Outcome, observed: Array) -> None:
        tally = _Tally(outcome, observed)
        self._candidates = [fit for fit in self._candidates if not tally.wrong(fit)]
        self._wrong.update({rule: tally.wrong(Arithmetic(rule)) for rule in self._rules})
        self._elements += observed.size

    def entry(self) -> Entry:
        whole = [fit for fit in self._candidates if fit.leftover is None]
        fits = (whole or self._candidates) if self._elements else []
        rivals = {rule: wrong for rule, wrong in self._wrong.items() if wrong}
        operator, types, traits = self.op_class
        return Entry(operator, types, list(traits), fits, self._elements, rivals, self.failure)


def _splits(outcome: Outcome) -> Iterator[Arithmetic]:
    for axis in get_args(Axis):
        for width in VECTOR_WIDTHS:
            for loop, leftover in permutations(outcome.rules, 2):
                yield Arithmetic(loop, leftover, width, axis)


class _Tally:
    """Counts the elements that a candidate gets wrong, computing each rule only once."""

    def __init__(self, outcome: Outcome, observed: Array) -> None:
        self._outcome, self._observed = outcome, observed
        self._differing = cache(self._differing_under)
        self._running = cache(self._running_count)

    def wrong(self, candidate: Arithmetic) -> int:
        loop = self._running(candidate.rule, candidate.axis)
        if candidate.leftover is None:
            return int(loop[-1])
        leftover = self._running(candidate.leftover, candidate.axis)
        cut = candidate.cut(self._outcome.shape)
        return int(loop[cut] + leftover[-1] - leftover[cut])

    def _differing_under(self, rule: str) -> Array:
        return differs(self._outcome.under(Arithmetic(rule)), self._observed)

    def _running_count(self, rule: str, axis: Axis) -> Array:
        """Entry n counts the wrong elements before position n."""
        counts = self._differing(rule).reshape(-1, length(self._outcome.shape, axis)).sum(0)
        return np.concatenate([[0], counts.cumsum()])
