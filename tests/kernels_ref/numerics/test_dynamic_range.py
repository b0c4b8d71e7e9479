import numpy as np
import pytest

from kernels_ref.numerics.dynamic_range import QUANTIZERS

SYMMETRIC_TIES = [-127, 127, 0.5, -0.5, 2.5]
ASYMMETRIC_TIES = [-100, 155, 0.5, -0.5, 2.5]  # Scale 1, zero point −28.


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("symmetric", SYMMETRIC_TIES, [-127, 127, 1, -1, 3]),
        ("asymmetric", ASYMMETRIC_TIES, [-100, 155, 0, -1, 2]),
        ("asymmetric_away", ASYMMETRIC_TIES, [-100, 155, 1, -1, 3]),
        ("asymmetric_even", ASYMMETRIC_TIES, [-100, 155, 0, 0, 2]),
        ("asymmetric_fp32", ASYMMETRIC_TIES, [-100, 155, 1, -1, 3]),
    ],
)
def test_ties_match_worked_examples(name, x, expected):
    quantized = QUANTIZERS[name](np.float32(x), -1)

    assert (quantized.centred.tolist(), quantized.scale.tolist()) == (expected, [1])


@pytest.mark.parametrize("name", QUANTIZERS)
def test_each_row_is_within_half_of_its_own_step(name):
    x = np.float32(np.random.default_rng(0).normal(1, 1, (4, 50)) * [[1e-3], [1], [1e3], [0]])

    quantized = QUANTIZERS[name](x, -1)

    assert (quantized.scale <= np.abs(x).max(axis=1, keepdims=True) / 126).all()
    assert (np.abs(quantized.real() - x) <= 0.5001 * quantized.scale).all()
