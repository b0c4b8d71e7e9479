"""Finds the member of a family of rules that reproduces an operand which no named rule does."""

from collections import defaultdict

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.families import FEWEST_BITS, Scaling, members
from kernels_ref.outcome import Outcome
from kernels_ref.rules import Rule

_WITNESSES = 8
"""The distinct values on which each named rule must fail. Of so many members, one may well
match a stray wrong element by chance."""
_REMEMBERED = 1 << 14
"""Elements that are kept while a named rule still fits, since a member must fit those too."""
_GLANCE = 256
_FOLLOWED = 6


class FamilySearch:
    def __init__(self) -> None:
        self._earlier: list[tuple[Scaling, Array]] = []
        self._elements = 0
        self._alive: list[Rule] | None = None
        self._witnesses: defaultdict[str, set[float]] = defaultdict(set)

    def remember(self, outcome: Outcome, observed: Array) -> None:
        """A batch that a named rule fits."""
        self._elements += observed.size
        if self._elements > _REMEMBERED:
            self._alive, self._earlier = [], []
        elif self._alive is None:
            self._earlier += _scalings(outcome, observed.copy())

    def add(self, outcome: Outcome, observed: Array) -> None:
        if self._alive == []:
            return
        parts, self._earlier = [*_scalings(outcome, observed), *self._earlier], []
        if self._alive is None:
            family = parts[0][0].family if parts else None
            is_worth_it = family and all(_is_rounded(*part) for part in parts)
            self._alive = list(members(family).values()) if family and is_worth_it else []
        self._alive = _survivors(self._alive, parts)
        for rule in outcome.rules if self._alive else ():
            if len(self._witnesses[rule]) < _WITNESSES:
                wrong = outcome.mismatches(rule, observed)[:_GLANCE]
                self._witnesses[rule].update(outcome.ideal().reshape(-1)[wrong].tolist())

    def fits(self) -> list[Rule]:
        """The likeliest member, with those that differ from it only in a mode."""
        if not self._alive or min(map(len, self._witnesses.values())) < _WITNESSES:
            return []
        return [rule for rule in self._alive if rule.parameters == self._alive[0].parameters]


def _scalings(outcome: Outcome, observed: Array) -> list[tuple[Scaling, Array]]:
    found = ((result.scaling(), part) for result, part in outcome.parts(observed))
    return [(scaling, part) for scaling, part in found if scaling and scaling.family and part.size]


def _is_rounded(scaling: Scaling, observed: Array) -> bool:
    """Whether the coarsest member could get this far from the ideal value."""
    steps = scaling.acc * scaling.multiplier.real
    gaps = np.abs(observed - np.clip(steps + scaling.zero, *scaling.limits))
    return bool((gaps <= 1.5 + np.abs(steps) * 2.0 ** (1 - FEWEST_BITS)).all())


def _survivors(rules: list[Rule], parts: list[tuple[Scaling, Array]]) -> list[Rule]:
    """The first few that fit everything. Where one fails, the others are tried there first."""
    kept: list[Rule] = []
    hard: list[tuple[Scaling, Array]] = []
    for rule in rules:
        if any((scaling.under(rule) != observed).any() for scaling, observed in reversed(hard)):
            continue
        for scaling, observed in parts:
            if (wrong := np.flatnonzero(scaling.under(rule) != observed)).size:
                spread = wrong[:: -(-wrong.size // _GLANCE)]
                hard.append((scaling.at(spread), observed.reshape(-1)[spread]))
                break
        else:
            kept.append(rule)
            if len(kept) == _FOLLOWED:
                break
    return kept
