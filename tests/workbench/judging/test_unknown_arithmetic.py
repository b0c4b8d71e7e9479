"""Engines that fit no named rule. Each is written out here in plain NumPy or exact fractions."""

from fractions import Fraction
from math import floor, trunc

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from kernels_ref.families import members
from kernels_ref.rounding import Multiplier
from tests.support import judging
from tests.support.layers import replay_of
from workbench.inputs import workload
from workbench.judging.comparison import compare

RNG = np.random.default_rng(0)
WEIGHTS = RNG.integers(-127, 128, (16, 8), np.int8)
SCALES = RNG.uniform(0.0006, 0.0024, 16).astype(np.float32)
FRACTION, SHIFT = np.frexp(SCALES.astype(float))


def layer(rows):
    g = GraphBuilder()
    x = g.input("x", "int8", [rows, 8], Quant.of(1.0))
    y = g.tensor("y", "int8", [rows, 16], Quant.of(1.0))
    g.op("FULLY_CONNECTED", [x, g.constant("w", WEIGHTS, Quant.of(SCALES))], [y], version=4)
    return g.model([y])


def judged(model, engine, samples=8):
    work = judging.workload(model, samples=samples)
    y = engine(work.samples.read(0, samples)[0].astype(np.int64))
    runtime = replay_of({"y": np.clip(y, -128, 127).astype(np.int8)}, work.job.graph)
    return compare(work, [runtime]).runs[0].produced[0]


def ideal(x):
    return x @ WEIGHTS.T * SCALES.astype(float)


def short_multiplier(bits, x):
    return np.floor(x @ WEIGHTS.T * np.ldexp(np.rint(FRACTION * 2**bits), SHIFT - bits) + 0.5)


@pytest.mark.parametrize(
    ("engine", "name"),
    [
        (lambda x: short_multiplier(15, x), "single_up_15bit"),
        (lambda x: short_multiplier(9, x), "single_up_9bit"),
        (lambda x: np.floor(ideal(x)), "single_floor"),
        (lambda x: np.trunc(ideal(x)), "single_zero"),
        (lambda x: np.floor(np.ldexp(np.rint(x @ WEIGHTS.T * FRACTION), SHIFT)), "double_up_floor"),
    ],
)
def test_the_member_of_a_family_is_named(engine, name):
    row = judged(layer(1024), engine)
    assert (row.verdict, row.rules[0], row.passed) == ("explained", name, True)


def test_a_member_must_also_fit_the_batches_that_a_named_rule_did(monkeypatch):
    monkeypatch.setattr(workload, "_BATCH_SAMPLES", 2)

    def changes_its_mind(x):
        return np.concatenate([np.rint(ideal(x[:2])), np.floor(ideal(x[2:]))])

    assert judged(layer(16), changes_its_mind).verdict == "unexplained"


@pytest.mark.parametrize(
    ("low", "high", "verdict", "rules"),
    [(0.006, 1 / 65, "within", ["near-tie"]), (1 / 63, 0.03, "unexplained", [])],
)
def test_one_step_is_harmless_only_next_to_a_tie(low, high, verdict, rules):
    def engine(x):
        y, past_tie = np.rint(ideal(x)), ideal(x) % 1 - 0.5
        y.reshape(-1)[np.flatnonzero((low < past_tie) & (past_tie < high))[:2]] -= 1
        return y

    row = judged(layer(1024), engine)
    assert (row.verdict, row.rules, row.passed) == (verdict, rules, verdict == "within")


@pytest.mark.parametrize("element", range(16))
def test_no_member_explains_away_one_wrong_element_of_a_small_operand(element):
    def engine(x):
        y = np.rint(ideal(x))
        y[0, 0, element] += np.sign(ideal(x) - y)[0, 0, element]
        return y

    assert judged(layer(1), engine, samples=1).verdict != "explained"


@pytest.mark.parametrize(("cut", "name"), [(np.trunc, "divide_zero"), (np.floor, "divide_floor")])
def test_a_pool_that_truncates_is_named(cut, name):
    g = GraphBuilder()
    x = g.input("x", "int8", [1, 12, 12, 4], Quant.of(0.1, -9))
    y = g.tensor("y", "int8", [1, 4, 4, 4], Quant.of(0.1, -9))
    window = {"filter_height": 3, "filter_width": 3, "stride_h": 3, "stride_w": 3}
    g.op("AVERAGE_POOL_2D", [x], [y], padding="VALID", **window)
    model = g.model([y])
    row = judged(model, lambda x: cut(x.reshape(-1, 1, 4, 3, 4, 3, 4).sum((3, 5)) / 9))
    assert (row.verdict, row.rules) == ("explained", [name])
    assert judging.judge(model, f"ref:{name}")[0].rules == [name]


MODES = {
    "up": lambda x: floor(x + Fraction(1, 2)),
    "away": lambda x: trunc(x + Fraction(1 if x > 0 else -1, 2)),
    "even": round,
    "floor": floor,
    "zero": trunc,
}


@pytest.mark.parametrize("first", MODES)
@pytest.mark.parametrize("second", MODES)
def test_members_equal_exact_fractions(first, second):
    acc = np.array([*range(-40, 40), 2**40 + 4, -(2**40) - 4])
    three_32nds = Multiplier.of(3 / 32)
    once = members("layer")[f"single_{first}"](acc, three_32nds)
    twice = members("layer")[f"double_{first}_{second}"](acc, three_32nds)
    assert once.tolist() == [MODES[first](Fraction(3 * n, 32)) for n in acc.tolist()]
    highs = (MODES[first](Fraction(3 * n, 4)) for n in acc.tolist())
    assert twice.tolist() == [MODES[second](Fraction(high, 8)) for high in highs]


def test_a_wrong_last_digit_of_a_64_bit_integer_is_not_next_to_a_tie():
    g = GraphBuilder()
    x, y = g.input("x", "int64", [1]), g.tensor("y", "int64", [1])
    g.op("NEG", [x], [y])
    work = judging.workload(g.model([y]), {x: np.array([[2**60]])})
    report = compare(work, [replay_of({"y": np.array([[1 - 2**60]])}, work.job.graph)])
    assert report.runs[0].verdict == "unexplained"


def test_what_a_large_layer_teaches_explains_a_small_one():
    g = GraphBuilder()
    weights = g.constant("w", WEIGHTS, Quant.of(SCALES))
    for rows in (1024, 1):
        x = g.input(f"x{rows}", "int8", [rows, 8], Quant.of(1.0))
        y = g.tensor(f"y{rows}", "int8", [rows, 16], Quant.of(1.0))
        g.op("FULLY_CONNECTED", [x, weights], [y], version=4)
    (alone,) = judging.judge(layer(1), "ref:single_up_8bit", samples=8)
    large, small = judging.judge(g.model([y - 2, y]), "ref:single_up_8bit", samples=8)
    assert alone.verdict != "explained"
    assert large.rules[0] == small.rules[0] == "single_up_8bit"
