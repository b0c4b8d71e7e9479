"""The fast output stage. Its oracle is each rule's plain integer form."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flatbuf.dtype import DType
from flatbuf.model import Quant, Tensor
from kernels_ref.accumulated import Accumulated
from kernels_ref.fast import tie_window
from kernels_ref.fast.pieces import pieces_of
from kernels_ref.operand import Format
from kernels_ref.outcome import Outcome
from kernels_ref.rounding import Multiplier
from kernels_ref.rules import USUAL_RULES

CHANNELS = 24


def layer_at_the_edges(seed, dtype=DType.INT8, exponents=(-22, 3), bias_bits=12):
    """Sums on both sides of ties, of the windows' edges and of the clamp."""
    rng = np.random.default_rng(seed)
    weights = 2.0 ** rng.uniform(*exponents, CHANNELS)
    weights[:4] = 2.0 ** np.round(np.log2(weights[:4]))
    multiplier = Multiplier.between(0.25 if seed % 2 else 0.3, weights, 0.25)
    low, high = dtype.limits
    zero = 0 if dtype is DType.INT16 else int(rng.integers(low, high + 1))
    bias = rng.integers(-(2**bias_bits), 2**bias_bits, CHANNELS)
    ties = rng.integers(low - zero - 2, high - zero + 2, (40, 1, 1, CHANNELS)) + 0.5
    window = np.array([-1, 0, 1]).reshape(3, 1, 1) * np.ldexp(0.5, multiplier.fixed_point[1])
    nudges = np.arange(-2, 3).reshape(5, 1)
    sums = np.clip(np.rint((ties + window) / multiplier.real) + nudges - bias, -(2**24), 2**24)
    output = Format(Tensor("y", dtype, sums.shape, quant=Quant.of(0.25, zero)))
    return Accumulated(output, sums.astype(np.float32), multiplier, bias)


def plain(result, rule):
    rescaled = USUAL_RULES[rule](result.sums.astype(np.int64) + result.bias, result.multiplier)
    return np.clip(rescaled + result.output.zero, *result.output.dtype.limits)


@settings(max_examples=120)
@given(
    st.integers(0, 2**32),
    st.sampled_from([DType.INT8, DType.UINT8, DType.INT16]),
    st.sampled_from([(-22, 3), (-40, -20), (-3, 12)]),
    st.sampled_from([4, 16, 25, 31]),
)
def test_screened_results_equal_the_plain_rules(seed, dtype, exponents, bias_bits):
    result = layer_at_the_edges(seed, dtype, exponents, bias_bits)
    for rule in USUAL_RULES:
        assert (result.under(rule) == plain(result, rule)).all(), rule


@pytest.mark.parametrize("seed", range(5))
def test_mismatches_found_through_the_windows_are_those_of_the_plain_rules(seed):
    result = layer_at_the_edges(seed)
    observed = plain(result, "single").astype(np.int8)[np.newaxis]
    observed.reshape(-1)[seed::97] ^= 1
    outcome = Outcome([result], 1)
    for rule in USUAL_RULES:
        expected = np.flatnonzero(plain(result, rule) != observed)
        assert sorted(outcome.mismatches(rule, observed)) == expected.tolist(), rule


@given(st.integers(0, 2**32), st.sampled_from([4, 16, 25, 31]))
def test_the_rough_ideal_is_within_a_ten_thousandth_of_a_step(seed, bias_bits):
    result = layer_at_the_edges(seed, bias_bits=bias_bits)
    pieces = pieces_of(result.sums.size, CHANNELS)
    rough = np.concatenate(list(result.ideal_pieces(pieces, roughly=True))).ravel()
    ideal = result.ideal().ravel()
    assert rough.dtype == np.float32 or bias_bits > 24
    assert np.abs(rough - ideal)[np.abs(ideal) < 129].max(initial=0) < 1e-4


@pytest.mark.parametrize(
    ("rule", "narrowed"),
    [
        ("double", lambda width: width * 0.8),
        ("single", lambda width: np.where(width < 1e-3, -1e-3, width)),
    ],
)
def test_a_narrower_window_would_be_caught(monkeypatch, rule, narrowed):
    true_width = tie_window.half_width
    monkeypatch.setattr(tie_window, "half_width", lambda *given: narrowed(true_width(*given)))
    results = [layer_at_the_edges(seed) for seed in range(4)]
    assert any((result.under(rule) != plain(result, rule)).any() for result in results)


def test_few_elements_of_an_ordinary_layer_are_in_doubt():
    sums = np.random.default_rng(0).integers(-60000, 60000, (500, 8)).astype(np.float32)
    screen = tie_window.screen_for(Multiplier.of(0.0021), np.zeros(1, np.int64), 0, (-128, 127))
    _, in_doubt = screen.apply(sums, np.dtype(np.int8))
    assert 0 < in_doubt.size < 0.01 * sums.size


def test_the_ideal_in_pieces_equals_the_ideal():
    result = layer_at_the_edges(1)
    pieces = list(result.ideal_pieces(pieces_of(result.sums.size, CHANNELS)))
    assert (np.concatenate(pieces).ravel() == result.ideal().ravel()).all()
