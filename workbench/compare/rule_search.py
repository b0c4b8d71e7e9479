"""Finds the arithmetic that reproduces a whole operand over all samples.

An explanation must be hard to get: one rule for everything, or one for a vector loop and one for
its leftover. A rule per element or per arbitrary channel would explain real faults away.
"""

from itertools import permutations

from flatbuf.dtype import Array, Shape
from kernels_ref.arithmetic import VECTOR_WIDTHS, Arithmetic, Axis, length
from kernels_ref.outcome import Outcome

_AXES: tuple[Axis, ...] = ("channels", "elements")


class RuleSearch:
    def __init__(self, first: Outcome) -> None:
        self.shape, rules = first.shape, first.rules
        self._whole = list(rules)
        self._cuts = [] if first.is_bounded else _cuts(self.shape)
        # For each cut, the rules that still fit everything before it, and everything from it on.
        self._loops = [list(rules) for _ in self._cuts]
        self._leftovers = [list(rules) for _ in self._cuts]
        self._rules = rules

    def add(self, outcome: Outcome, observed: Array) -> None:
        for rule in self._rules:
            if self._is_alive(rule):
                wrong = outcome.mismatches(rule, observed)
                if wrong.size:
                    self._exclude(rule, wrong)

    def drop_splits(self) -> None:
        """For an operand that changes its shape, and with it the place of each cut."""
        self._cuts, self._loops, self._leftovers = [], [], []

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

    def _exclude(self, rule: str, wrong: Array) -> None:
        _discard(self._whole, rule)
        positions = {
            axis: wrong % length(self.shape, axis) for axis in {c.axis for c in self._cuts}
        }
        for cut, loops, leftovers in zip(self._cuts, self._loops, self._leftovers, strict=True):
            at = cut.cut(self.shape)
            if positions[cut.axis].min() < at:
                _discard(loops, rule)
            if positions[cut.axis].max() >= at:
                _discard(leftovers, rule)


def _cuts(shape: Shape) -> list[Arithmetic]:
    """The distinct places at which a vector loop can end short of the operand's end."""
    cuts: dict[tuple[int, int], Arithmetic] = {}
    for axis in _AXES:
        for width in VECTOR_WIDTHS:
            cut = Arithmetic(width=width, axis=axis)
            if 0 < cut.cut(shape) < length(shape, axis):
                cuts.setdefault((length(shape, axis), cut.cut(shape)), cut)
    return list(cuts.values())


def _discard(rules: list[str], rule: str) -> None:
    if rule in rules:
        rules.remove(rule)
