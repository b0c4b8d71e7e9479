"""Rules and kernels that a user adds. The oracle is Python's integer arithmetic."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Graph, Op, Quant
from kernels_ref import registry, rules
from kernels_ref.errors import Unsupported
from kernels_ref.rules import Rule, register_rule
from tests.support import judging


def truncate(acc, m):
    return (acc * m.fixed) >> m.right_shift


@pytest.fixture(autouse=True)
def _forget_additions():
    tables = [(table, set(table)) for table in (rules._registered, registry.kernels())]
    yield
    for table, before in tables:
        for name in set(table) - before:
            del table[name]


def times_five_sixteenths(rows):
    g = GraphBuilder()
    x = g.input("x", "int8", [rows, 1], Quant.of(1.0))
    w = g.constant("w", np.full([1, 1], 5, np.int8), Quant.of(1 / 16))
    y = g.tensor("y", "int8", [rows, 1], Quant.of(1.0))
    g.op("FULLY_CONNECTED", [x, w], [y])
    return g.model([y])


@pytest.mark.parametrize("rows", [100, 5000])
def test_a_truncating_rule_is_right_and_is_found_at_any_size(rows):
    register_rule(Rule("truncate", rescale=truncate, nearest=False))
    model = times_five_sixteenths(rows)
    given = judging.tensors(model, "ref:truncate", samples=1)
    assert given["y"].ravel().tolist() == [5 * x // 16 for x in given["x"].ravel().tolist()]
    (row,) = judging.judge(model, "ref:truncate", samples=1)
    assert (row.verdict, row.rules) == ("explained", ["truncate"])


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        (Rule("truncate", truncate, nearest=True), "too far from the nearest"),
        (Rule("single", truncate), "already"),
        (Rule("a+b", truncate), "cannot name a rule"),
        (Rule("real", lambda acc, m: acc * m.real), "one integer for each"),
    ],
)
def test_a_rule_that_would_mislead_is_refused(rule, complaint):
    with pytest.raises(ValueError, match=complaint):
        register_rule(rule)


def test_a_custom_operator_finds_its_kernel_by_name():
    graph, op = Graph((), (), (), ()), Op("CUSTOM", (), (), custom_code="Twice")
    with pytest.raises(Unsupported, match='custom operator "Twice"'):
        registry.find_kernel(graph, op)
    twice = registry.kernel("CUSTOM:Twice")(lambda call, x: 2 * x.values)
    assert registry.find_kernel(graph, op).function is twice
