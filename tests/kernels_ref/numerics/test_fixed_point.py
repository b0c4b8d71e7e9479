"""The fixed-point functions and tables. The oracle is the real function, in float64.

That they are bit-exact is shown by the operators that use them, against LiteRT.
"""

import numpy as np
import pytest

from kernels_ref.numerics.fixed_point import WORD16, WORD32, inverse_sqrt, logarithm, reciprocal
from kernels_ref.numerics.libm import EXACT, FUSED, Libm
from kernels_ref.numerics.sigmoid_table import table_logistic, table_tanh
from kernels_ref.numerics.tables import int16_table, interpolate

INT16 = np.arange(-32768, 32768)
POSITIVE = np.unique(np.geomspace(1, 2**31 - 1, 20_000).astype(np.int64))


def logistic(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize(("word", "error"), [(WORD16, 6e-4), (WORD32, 3e-7)])
@pytest.mark.parametrize("integer_bits", [0, 3, 4, 6])
def test_gemmlowp_functions_are_close_to_the_real_ones(word, error, integer_bits):
    raw, one = INT16 << word.bits - 16, 2 ** (word.bits - 1)
    x = raw / one * 2**integer_bits

    assert np.abs(word.tanh(raw, integer_bits) / one - np.tanh(x)).max() < error
    assert np.abs(word.logistic(raw, integer_bits) / one - logistic(x)).max() < error
    assert np.abs(word.exp(raw[x <= 0], integer_bits) / one - np.exp(x[x <= 0])).max() < error


def test_the_reciprocal_is_close_to_the_real_one():
    r, n = reciprocal(POSITIVE, 31)

    np.testing.assert_allclose(np.ldexp(r, -31 - n), 1 / POSITIVE, rtol=1e-8)


def test_the_inverse_square_root_is_close_to_the_real_one():
    m, shift = inverse_sqrt(POSITIVE)

    np.testing.assert_allclose(np.ldexp(m, shift - 31), POSITIVE**-0.5, rtol=1e-5)


def test_the_logarithm_is_close_to_the_real_one():
    x = POSITIVE[POSITIVE >= 2**19]

    np.testing.assert_allclose(logarithm(x, 12) / 2**26, np.log(x / 2**19), atol=1e-6)


def test_the_sigmoid_table_is_within_two_steps_of_the_real_functions():
    assert np.abs(table_logistic(INT16, 0, 0) - 32768 * logistic(INT16 / 4096)).max() < 2
    assert np.abs(table_tanh(INT16, 0, 0) - 32768 * np.tanh(INT16 / 4096)).max() < 2


def test_an_interpolated_table_is_within_three_steps_of_the_real_function():
    ends = np.array([-32768.0, 32767.0])
    table = int16_table(np.sin, ends / 32768, ends / 32768)

    assert np.abs(interpolate(table, INT16) - 32768 * np.sin(INT16 / 32768)).max() < 3


def test_a_fused_multiply_add_keeps_the_bits_that_the_product_would_lose():
    x = np.array([1 + 2.0**-12], np.float32)

    assert EXACT.multiply_add(x, x, -1) == 2.0**-11
    assert FUSED.multiply_add(x, x, -1) == 2.0**-11 + 2.0**-24


@pytest.mark.parametrize("name", ["exp", "expm1", "tanh", "erfc", "log"])
def test_correct_rounding_is_within_a_few_last_bits_of_the_c_library(name):
    x = np.linspace(0.01, 4, 500, dtype=np.float32)

    np.testing.assert_array_max_ulp(EXACT.apply(name, x), Libm(local=True).apply(name, x), 4)
