"""The multipliers under which all rules agree. docs/reference/pinning.md says why they do."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flatbuf.dtype import Array

MARGIN = 2.0**-12
"""In steps. Float32 errs by less than a fifth of this over an 8-bit output."""

_ULP = 2.0**-24
_DIVISORS = np.arange(3600, 0, -2)
"""Descending, so that multipliers ascend. 1 / 3600 still exceeds the margin."""


class Fit(NamedTuple):
    """A gain as one weight times a multiplier."""

    weight: int
    multiplier: float
    remainder: int
    error: float
    """Relative to the gain."""


@dataclass(frozen=True, eq=False)
class Form:
    """Multipliers in ascending order, and what each asks of the weights and the bias."""

    multipliers: Array
    spacing: int = 1
    """The weights are multiples of this."""
    remainders: Array | int = 0
    """Of the bias, divided by the spacing."""

    def at_least(self, needed: ArrayLike) -> tuple[Array, Array]:
        """The next multipliers up, with their biases' remainders."""
        at = np.minimum(self.multipliers.searchsorted(needed), len(self.multipliers) - 1)
        return self.multipliers[at], np.broadcast_to(self.remainders, self.multipliers.shape)[at]

    def fit(self, gain: float) -> Fit:
        weights = np.arange(self.spacing, 128, self.spacing)
        errors = np.abs(weights[:, None] * self.multipliers / gain - 1)
        # Of fits that are all but exact, the smallest weight has the widest margin.
        row, column = np.unravel_index(np.maximum(errors, 2.0**-16).argmin(), errors.shape)
        multiplier, remainder = self.at_least(self.multipliers[column])
        return Fit(int(weights[row]), float(multiplier), int(remainder), errors[row, column])

    def followed_by(self, larger: "Form") -> "Form":
        multipliers = np.concatenate([self.multipliers, larger.multipliers])
        remainders = [form.at_least(form.multipliers)[1] for form in (self, larger)]
        return Form(multipliers, self.spacing, np.concatenate(remainders))

    def where(self, chosen: Array) -> "Form":
        remainders = np.broadcast_to(self.remainders, chosen.shape)
        return Form(self.multipliers[chosen], self.spacing, remainders[chosen])


def _clear_of_ties(form: Form, ulps: int) -> Form:
    """Keep each 1 / n for which double rounding cannot carry a tie's neighbour onto the tie."""
    window = np.ldexp(0.5, np.frexp(form.multipliers)[1])
    return form.where(1 / _DIVISORS - window > 256 * ulps * _ULP)


def _tie_free() -> Form:
    # Just under a power of two, the window of a double rounding is half as wide.
    is_power = _DIVISORS & (_DIVISORS - 1) == 0
    multipliers = np.where(is_power, 1 - 4 * _ULP, 1) / _DIVISORS
    return _clear_of_ties(Form(multipliers, 2, (_DIVISORS // 2 + 1) % 2), ulps=2)


def _short() -> Form:
    multipliers = np.ldexp(np.arange(16, 32), np.arange(-26, 3)[:, None]).ravel()
    return Form(multipliers, 2, 1).where(multipliers % 1 != 0.5)


TIE_FREE = _tie_free()
"""1 / n. A tie is a sum of n / 2 modulo n, and every sum has the other parity."""
UNBIASED = TIE_FREE.where(np.asarray(TIE_FREE.remainders) == 0)
"""The same for a product that has no bias."""
NUDGED = _clear_of_ties(Form((1 + 5 * _ULP) / _DIVISORS), ulps=7)
"""Just over 1 / n, which pushes each tie outward. `double_up` resists that below zero."""
WHOLE = Form(np.arange(1.0, 256))
"""Nothing is left to round."""
SHORT = _short()
"""For 16 bits: exact in a 16-bit multiplier, and with odd sums, which are never ties."""
