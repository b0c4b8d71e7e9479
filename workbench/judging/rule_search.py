"""Finds the arithmetic that reproduces a whole operand over all samples.

An explanation must be hard to get: one rule for everything, or one for a vector loop and one for
its leftover. A rule per element or per arbitrary channel would explain real faults away.
"""

from itertools import permutations

from flatbuf.dtype import Array, Shape
from kernels_ref.arithmetic import VECTOR_WIDTHS, Arithmetic, Axis, length
from kernels_ref.outcome import Outcome

_AXES: tuple[Axis, ...] = ("channels", "elements")
_EVERY_CUT = [Arithmetic(width=width, axis=axis) for axis in _AXES for width in VECTOR_WIDTHS]


class RuleSearch:
    def __init__(self, first: Outcome) -> None:
        self.shape, rules = first.shape, first.rules
        self._whole = list(rules)
        self._cuts = [] if first.is_bounded else _cuts(self.shape)
        # For each cut, the rules that still fit everything before it, and everything from it on.
        self._loops = [list(rules) for _ in self._cuts]
        self._leftovers = [list(rules) for _ in self._cuts]
        self._rules = rules
        self._has_every_cut = first.is_bounded

    def add(self, outcome: Outcome, observed: Array) -> None:
        if outcome.shape != self.shape and not self._has_every_cut:
            self._take_every_cut()
        for rule in self._rules:
            if self._is_alive(rule):
                wrong = outcome.mismatches(rule, observed)
                if wrong.size:
                    self._exclude(rule, wrong, outcome.shape)

    def fits(self) -> list[Arithmetic]:
        """Every single rule that fits or, if there is none, every split at its narrowest width."""
        if self._whole:
            return [Arithmetic(rule) for rule in self._whole]
        splits: dict[tuple[str, str], Arithmetic] = {}
        for cut, loops, leftovers in zip(self._cuts, self._loops, self._leftovers, strict=True):
            for loop, leftover in permutations(self._rules, 2):
                if loop in loops and leftover in leftovers:
                    split = Arithmetic(loop, leftover, cut.width, cut.axis)
                    splits.setdefault((loop, leftover), split)
        return list(splits.values())

    def _is_alive(self, rule: str) -> bool:
        return rule in self._whole or any(
            loops and leftovers and (rule in loops or rule in leftovers)
            for loops, leftovers in zip(self._loops, self._leftovers, strict=True)
        )

    def _take_every_cut(self) -> None:
        """Widths that ended at one place in the first shape, or at none, may now end apart."""
        states = zip(self._loops, self._leftovers, strict=True)
        known = {_place(cut, self.shape): x for cut, x in zip(self._cuts, states, strict=True)}
        self._cuts, self._loops, self._leftovers = list(_EVERY_CUT), [], []
        for cut in self._cuts:
            _, at = place = _place(cut, self.shape)
            # If it was all loop or all leftover so far, any rule still fits the other part.
            one_sided = (self._whole, self._rules) if at else (self._rules, self._whole)
            loops, leftovers = known.get(place, one_sided)
            self._loops.append(list(loops))
            self._leftovers.append(list(leftovers))
        self._has_every_cut = True

    def _exclude(self, rule: str, wrong: Array, shape: Shape) -> None:
        _discard(self._whole, rule)
        positions = {axis: wrong % length(shape, axis) for axis in {c.axis for c in self._cuts}}
        for cut, loops, leftovers in zip(self._cuts, self._loops, self._leftovers, strict=True):
            at = cut.cut(shape)
            if positions[cut.axis].min() < at:
                _discard(loops, rule)
            if positions[cut.axis].max() >= at:
                _discard(leftovers, rule)


def _cuts(shape: Shape) -> list[Arithmetic]:
    """The distinct places at which a vector loop can end short of the operand's end."""
    cuts: dict[tuple[int, int], Arithmetic] = {}
    for cut in _EVERY_CUT:
        count, at = place = _place(cut, shape)
        if 0 < at < count:
            cuts.setdefault(place, cut)
    return list(cuts.values())


def _place(cut: Arithmetic, shape: Shape) -> tuple[int, int]:
    return length(shape, cut.axis), cut.cut(shape)


def _discard(rules: list[str], rule: str) -> None:
    if rule in rules:
        rules.remove(rule)
