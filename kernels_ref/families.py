"""Rules with parameters, for engines that fit none of the named ones.

A layer's member keeps some bits of the multiplier, and rounds once or twice. A pool's divides
exactly, or multiplies by a reciprocal of some bits. Each rounding has one of five modes.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import Literal

import numpy as np

from flatbuf.dtype import Array
from kernels_ref.rounding import Multiplier, clamp, divide
from kernels_ref.rules import Rule, by_name

Family = Literal["layer", "pool"]

_MODES = {
    "up": "ties upward",
    "away": "ties away from zero",
    "even": "ties to even",
    "floor": "downward",
    "zero": "toward zero",
}
_STEMS: Mapping[str, Family] = {
    "single": "layer",
    "double": "layer",
    "divide": "pool",
    "reciprocal": "pool",
}
_FULL = 31
_BITS = tuple(dict.fromkeys((_FULL, 15, 16, 24, 8, *range(30, 8, -1))))
"""The widths that hardware has come first."""
FEWEST_BITS = min(_BITS)


@dataclass(frozen=True, eq=False)
class Scaling:
    """An output's last stage: clamp(rule(acc, multiplier) + zero)."""

    acc: Array
    multiplier: Multiplier
    """It broadcasts against `acc`."""
    zero: int
    limits: tuple[int, int]
    family: Family | None = None

    def under(self, rule: Rule) -> Array:
        return clamp(rule(self.acc, self.multiplier) + self.zero, *self.limits)

    def at(self, indices: Array) -> "Scaling":
        """Of some elements only, by flat index."""
        real = np.broadcast_to(self.multiplier.real, self.acc.shape).flat[indices]
        return replace(self, acc=self.acc.reshape(-1)[indices], multiplier=Multiplier.of(real))


def _multiplied(
    bits: int, is_cut: bool, modes: tuple[str, ...], acc: Array, multiplier: Multiplier
) -> Array:
    fraction, exponent = np.frexp(multiplier.real)
    m = np.floor(np.ldexp(fraction, bits) + (0 if is_cut else 0.5)).astype(np.int64)
    shift = exponent.astype(np.int64)
    largest = int(np.abs(acc).max(initial=0)) << int(shift.max(initial=0))
    if largest >> 31 or np.abs(shift).max(initial=0) > 30:
        acc, m, shift = (np.asarray(x).astype(object) for x in (acc, m, shift))  # Past int64.
    if len(modes) == 1:
        right = bits - shift
        steps = divide(acc * m, 2 ** np.maximum(right, 0), modes[0]) * 2 ** np.maximum(-right, 0)
    else:
        high = divide(acc * 2 ** np.maximum(shift, 0) * m, np.asarray(2**bits), modes[0])
        steps = divide(high, 2 ** np.maximum(-shift, 0), modes[1])
    return clamp(steps, -(2**62), 2**62).astype(np.int64)


def _divided(mode: str, total: Array, reciprocal: Multiplier) -> Array:
    return divide(total, np.rint(1 / reciprocal.real).astype(np.int64), mode)


def _with_multipliers(stem: Callable[[int], str], noun: str, *roundings: int) -> Iterator[Rule]:
    for count, bits, is_cut in product(roundings, _BITS, (False, True)):
        for modes in product(_MODES, repeat=count):
            words = [stem(count), *modes, *[f"{bits}bit"] * (bits != _FULL), *["cut"] * is_cut]
            summary = (
                f"{'a truncated ' if is_cut else 'an ' if bits in (8, 11, 18) else 'a '}"
                f"{bits}-bit {noun}, rounded {'once' if count == 1 else 'twice'}; "
                + ", then ".join(_MODES[mode] for mode in modes)
            )
            parameters = {"bits": bits, "cut": is_cut, "roundings": count}
            rescale = partial(_multiplied, bits, is_cut, modes)
            yield Rule("_".join(words), rescale, summary, parameters=parameters)


@cache
def members(family: Family) -> Mapping[str, Rule]:
    """The likeliest first. Those with equal `parameters` differ only in their modes."""
    if family == "layer":
        stem = {1: "single", 2: "double"}.__getitem__
        return by_name(*_with_multipliers(stem, "multiplier", 1, 2))
    exact = (
        Rule(f"divide_{mode}", partial(_divided, mode), f"the sum over the count; {words}")
        for mode, words in _MODES.items()
    )
    return by_name(*exact, *_with_multipliers(lambda _: "reciprocal", "reciprocal of the count", 1))


def family_of(name: str) -> Family | None:
    stem, _, rest = name.partition("_")
    family = _STEMS.get(stem) if rest.partition("_")[0] in _MODES else None
    return family if family and name in members(family) else None
