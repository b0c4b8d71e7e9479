"""Finds the member of a family of rules that reproduces an operand which no named rule does."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.families import FEWEST_BITS, Scaling, family_of, members
from kernels_ref.outcome import Outcome
from kernels_ref.rules import Rule

WITNESSES = 8
"""The distinct values on which each named rule must fail. Of so many members, one may well
match a stray wrong element by chance."""
_REMEMBERED = 1 << 14
"""An operand is kept up to this many elements, for the members that are tried on it later."""
_GLANCE = 256
_FOLLOWED = 6


_Part = tuple[Scaling, Array]


class FamilySearch:
    def __init__(self) -> None:
        self._kept: list[_Part] | None = []
        """Every batch so far, unless that has become too much."""
        self._elements = 0
        self._alive: list[Rule] | None = None
        """None while a named rule fits."""
        self._adopted: list[Rule] = []
        self._witnesses: defaultdict[str, set[float]] = defaultdict(set)

    def add(self, outcome: Outcome, observed: Array, *, is_named: bool) -> None:
        """`is_named` says that a named rule fits all the batches up to and with this one."""
        if self._alive == []:
            return
        if not is_named:
            self._narrow(outcome, observed)
        self._elements += observed.size
        if self._kept is not None and self._elements <= _REMEMBERED:
            self._kept += _scalings(outcome, observed.copy())
        else:
            self._kept = None

    def adopt(self, learnt: Iterable[Rule]) -> None:
        """Members that other operands have established need no witnesses here."""
        if not self._alive or self.fits():
            return
        family, kept = family_of(self._alive[0].name), self._kept
        related = [rule for rule in learnt if family_of(rule.name) == family]
        self._adopted = (
            _survivors(related, kept) if kept else [r for r in related if r in self._alive]
        )

    def fits(self) -> list[Rule]:
        """The likeliest member, with those that differ from it only in a mode."""
        if not self._alive or min(map(len, self._witnesses.values())) < WITNESSES:
            return self._adopted
        return [rule for rule in self._alive if rule.parameters == self._alive[0].parameters]

    def _narrow(self, outcome: Outcome, observed: Array) -> None:
        parts = _scalings(outcome, observed)
        if self._alive is None:
            family = parts[0][0].family if parts and self._kept is not None else None
            is_worth_it = family and all(_is_rounded(*part) for part in parts)
            self._alive = list(members(family).values()) if family and is_worth_it else []
            parts += self._kept or []
        self._alive = _survivors(self._alive, parts)
        for rule in outcome.rules if self._alive else ():
            if len(self._witnesses[rule]) < WITNESSES:
                wrong = outcome.mismatches(rule, observed)[:_GLANCE]
                self._witnesses[rule].update(outcome.ideal().reshape(-1)[wrong].tolist())


def _scalings(outcome: Outcome, observed: Array) -> list[_Part]:
    found = ((result.scaling(), part) for result, part in outcome.parts(observed))
    return [(scaling, part) for scaling, part in found if scaling and scaling.family and part.size]


def _is_rounded(scaling: Scaling, observed: Array) -> bool:
    """Whether the coarsest member could get this far from the ideal value."""
    steps = scaling.acc * scaling.multiplier.real
    gaps = np.abs(observed - np.clip(steps + scaling.zero, *scaling.limits))
    return bool((gaps <= 1.5 + np.abs(steps) * 2.0 ** (1 - FEWEST_BITS)).all())


def _survivors(rules: list[Rule], parts: list[_Part]) -> list[Rule]:
    """The first few that fit everything. Where one fails, the others are tried there first."""
    kept: list[Rule] = []
    hard: list[_Part] = []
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
