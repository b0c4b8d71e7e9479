"""How far correct float32 arithmetic can end up from the real result.

The model is Higham's (Accuracy and Stability of Numerical Algorithms, chapters 2 to 4): each
operation is exact but for a factor 1 + δ with |δ| ≤ UNIT, unless it underflows.
"""

import numpy as np

from flatbuf.dtype import Array, DType

UNIT = 2.0**-24
"""The unit roundoff of float32."""

TINY = 2.0**-126
"""The smallest normal float32. Runtimes may flush anything smaller to zero."""

PROVED_TERMS = 1025
"""The longest sum that is held to its worst case: a layer 1,024 deep, and its bias."""


def relative_bound(roundings: float | Array) -> Array:
    """The relative error after so many roundings in a row: (1 + UNIT)^n − 1."""
    return np.asarray(np.expm1(roundings * UNIT))


def rounding_bound(value: Array, roundings: float | Array = 1) -> Array:
    """For a value that products, quotients and other well-conditioned steps lead to."""
    bound: Array = np.abs(value) * relative_bound(roundings) + TINY
    return bound


def sum_bound(magnitude: Array, terms: float | Array, extra: int = 0) -> Array:
    """For a sum or dot product in any order, where `magnitude` is Σ|term|.

    A term meets one rounding of its own, at most `terms − 1` additions, and `extra` roundings
    for whatever else is done to it, such as scaling.
    """
    steps = terms + extra
    bound: Array = magnitude * relative_bound(steps)
    bound += 2 * steps * TINY
    return bound


def likely(roundings: int | Array) -> Array:
    """As many roundings as so many independent ones add up to, at most (Higham and Mary, 2019).

    Each is spread evenly over ±1, so this is seven deviations: a likelihood and no proof.
    """
    return np.asarray(4 * np.sqrt(roundings))


def deep_sum_bound(magnitude: Array, total: Array, terms: int | Array, extra: int = 0) -> Array:
    """`sum_bound`, narrowed where so many terms of both signs cancel that it would hide one.

    `total` is |Σ term|. The partial sums' drift toward it keeps its worst case, since equal terms
    round the same way each time. The other roundings are taken to be independent.
    """
    proved = sum_bound(magnitude, terms, extra)
    if np.all(terms <= PROVED_TERMS):
        return proved
    narrow = sum_bound(magnitude, likely(terms), extra) + rounding_bound(total, terms)
    return np.asarray(np.minimum(proved, narrow))


def bound_for(dtype: DType, bound: Array) -> Array:
    """A float32 bound, for the same steps in `dtype`. float16 has 13 bits fewer."""
    return bound * 2**13 + 2.0**-14 if dtype is DType.FLOAT16 else bound
