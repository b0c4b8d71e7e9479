from fractions import Fraction
from math import floor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels_ref.rounding import Multiplier, round_half_away
from kernels_ref.rules import USUAL_RULES

WORKED_ROWS = [
    # accumulator, multiplier, then double, double_up, single, fp32, fp64
    (5, Multiplier.of(0.25), (2, 2, 1, 1, 1)),
    (-7, Multiplier.of(0.25), (-2, -1, -2, -2, -2)),
    (10, Multiplier.of(0.25), (3, 3, 3, 2, 3)),
    (-10, Multiplier.of(0.25), (-3, -2, -2, -2, -3)),
    (7984, Multiplier.of(1583594044 * 2.0**-40), (12, 12, 11, 11, 11)),
    (
        585,
        Multiplier.between(0.05296124517917633, 0.024093778803944588, 0.11484327912330627),
        (7, 7, 7, 6, 7),
    ),
]


@pytest.mark.parametrize(("accumulator", "multiplier", "expected"), WORKED_ROWS)
def test_rules_give_the_rows_worked_by_hand(accumulator, multiplier, expected):
    assert (
        tuple(rule(np.array(accumulator), multiplier) for rule in USUAL_RULES.values()) == expected
    )


def ties_up(x):
    return floor(x + Fraction(1, 2))


def ties_away(x):
    return ties_up(x) if x >= 0 else -ties_up(-x)


@given(st.integers(-(2**24), 2**24), st.integers(2**30, 2**31 - 1), st.integers(-31, 6))
def test_fixed_point_rules_match_exact_fractions(accumulator, m, shift):
    multiplier = Multiplier.of(m * 2.0 ** (shift - 31))
    high = ties_up(Fraction(accumulator * 2 ** max(shift, 0) * m, 2**31))
    second = Fraction(high, 2 ** max(-shift, 0))

    got = {name: rule(np.array(accumulator), multiplier) for name, rule in USUAL_RULES.items()}

    assert multiplier.fixed_point == (m, shift)
    assert got["double"] == ties_away(second)
    assert got["double_up"] == ties_up(second)
    assert got["single"] == ties_up(Fraction(accumulator * m, 2 ** (31 - shift)))


@pytest.mark.parametrize(
    ("real", "fixed"), [(1 - 2.0**-33, (2**30, 1)), (2.0**-33, (0, 0)), (2.0**-32, (2**30, -31))]
)
def test_the_fixed_form_carries_and_underflows_as_litert_documents(real, fixed):
    assert Multiplier.of(real).fixed_point == fixed


def test_a_value_just_under_a_tie_is_not_rounded_up():
    values = np.array([np.nextafter(0.5, 0), 0.5, -0.5, -2.5])
    assert round_half_away(values).tolist() == [0, 1, -1, -3]
