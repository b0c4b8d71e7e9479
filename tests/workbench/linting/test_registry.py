"""A rule from another module comes through the same door as ours."""

import pytest

from flatbuf.errors import InputError
from kernels_ref.errors import Unsupported
from tests.support.linting import found, layer, linted
from workbench.linting import registry
from workbench.linting.registry import Hit, rule, rules
from workbench.linting.sites import Node
from workbench.linting.terminal import render


@pytest.fixture(autouse=True)
def own_table(monkeypatch):
    monkeypatch.setattr(registry, "_rules", dict(rules()))
    yield
    registry._in_order.cache_clear()


def register(check, name="npu-depth"):
    rule(name, "error", Node, "FULLY_CONNECTED", remedy="Pad it.")(check)


def test_a_rule_that_registers_after_a_run_takes_part_in_the_next():
    assert linted(layer()).passed
    register(lambda node: [Hit("is too shallow", depth=node.input().tensor.shape[-1])])
    (finding,) = found(layer(), "npu-depth")
    assert (finding.operand, finding.figures, list(rules())[-1]) == ("y", {"depth": 4}, "npu-depth")
    assert "error: npu-depth" in render(linted(layer()))
    assert linted(layer(), disable="npu-depth").passed
    assert linted(layer("CONV_2D")).passed


def test_a_rule_that_raises_is_an_error_that_names_it():
    register(lambda node: [Hit(node.inputs[9].key)])
    with pytest.raises(
        InputError, match=r'"npu-depth" of the plugin .*test_registry failed: Index'
    ):
        linted(layer())


def test_a_rule_may_decline():
    def declining(node):
        raise Unsupported("it is odd")

    register(declining)
    assert [(u.rule, u.reason) for u in linted(layer()).unchecked] == [("npu-depth", "it is odd")]


@pytest.mark.parametrize("name", ["zero-scale", "device-fit", "Two Words"])
def test_a_taken_or_odd_name_is_refused(name):
    with pytest.raises(ValueError, match=name):
        register(lambda node: [], name)
