"""Every rule on both sides of its threshold, with real LiteRT as the oracle of what it claims."""

import pytest

from tests.support.lint_cases import PAIRS
from tests.support.linting import Q, edited, found, linted, on_litert, operator
from workbench.linting.registry import rules
from workbench.linting.run import known_faults


def each(pairs):
    return pytest.mark.parametrize("pair", pairs, ids=lambda pair: pair.rule)


def test_every_rule_has_a_case():
    assert {pair.rule for pair in PAIRS} == set(rules())


@each(PAIRS)
def test_rule_fires_and_spares_the_near_miss(pair):
    assert pair.operand in [finding.operand for finding in found(pair.fires, pair.rule)]
    assert found(pair.near_miss, pair.rule) == []


@each([pair for pair in PAIRS if pair.litert])
def test_litert_changes_its_behaviour_where_the_rule_does(pair):
    runtime, outcome = pair.litert
    assert on_litert(pair.fires, runtime) == outcome
    assert on_litert(pair.near_miss, runtime) == "right"


@each([pair for pair in PAIRS if pair.litert and pair.litert[1] == "wrong"])
def test_what_litert_gets_wrong_is_a_known_fault(pair):
    assert known_faults(pair.fires) == [pair.rule]
    assert known_faults(pair.near_miss) == []


def test_a_size_that_is_found_at_run_time_is_not_taken_for_1():
    grid, shapes = Q(0.1), {"shape": (1, 1, 1, 3), "out": (1, 224, 224, 3)}
    pixel = operator("RESIZE_BILINEAR", [grid, [224, 224]], grid, **shapes)
    report = linted(edited(pixel, "x0", shape_signature=(1, -1, -1, 3)))

    assert not linted(pixel).passed
    assert (report.passed, [entry.rule for entry in report.unchecked]) == (True, ["resize-overrun"])
