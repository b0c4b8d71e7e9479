"""Seeded random operators. LiteRT is the oracle."""

import pytest

from tests.support import judging
from tests.support.runtimes import need_runtime
from workbench.inputs.scenario import LITERT_PATHS
from workbench.synthetic.case import draw_case, generators

MODULES = (".composite", ".movement", ".recurrent", ".reductions")
NAMES = [
    name
    for name, (draw, _) in generators().items()
    if getattr(draw, "func", draw).__module__.endswith(MODULES)
]


def check(name, runtime, numbers):
    for number in numbers:
        for row in judging.judge(draw_case(name, 0, number), runtime):
            allowed = ("exact", "within") if row.dtype == "float32" else ("exact", "explained")
            assert row.verdict in allowed, (number, row.op, row.reason)


@pytest.mark.parametrize("runtime", LITERT_PATHS)
@pytest.mark.parametrize("name", NAMES)
def test_litert_is_accounted_for(name, runtime):
    check(name, runtime, range(10))


@pytest.mark.slow
@pytest.mark.parametrize("runtime", LITERT_PATHS)
@pytest.mark.parametrize("name", NAMES)
def test_litert_is_accounted_for_at_length(name, runtime):
    check(name, runtime, range(10, 70))


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["litert-builtin@qemu:pi4", "litert@qemu:pi4"])
@pytest.mark.parametrize("name", ["mean", "sum", "resize_bilinear", "lstm", "svdf"])
def test_litert_on_an_emulated_pi_is_accounted_for(name, runtime):
    check(name, need_runtime(runtime), range(25))
