"""Seeded random operators. LiteRT is the oracle."""

import pytest

from tests.kernels_ref.linear.test_runtimes import ALL as LAYERS
from tests.support import judging
from tests.support.generators import ELEMENTWISE
from tests.support.runtimes import need_runtime
from workbench.inputs.scenario import LITERT_PATHS
from workbench.synthetic import draw
from workbench.synthetic.case import draw_case, generators

NAMES = [
    *("arg_max", "average_pool_2d", "cumsum", "l2_pool_2d", "max_pool_2d", "mean", "reduce", "sum"),
    *("reduce_integers", "reduce_prod", "resize_bilinear", "resize_nearest_neighbor"),
    *("blocks", "concatenation", "gather", "make", "pad", "reorder", "repeat", "reshape"),
    *("scatter", "search", "slice", "split", "strided_slice"),
    *("composite", "detection", "lstm", "streaming", "svdf"),
]


def check(name, runtime, numbers):
    for number in numbers:
        rows = judging.judge(draw_case(name, 0, number), runtime)
        assert rows
        for row in rows:
            allowed = ("exact", "within") if row.dtype == "float32" else ("exact", "explained")
            # LiteRT then reads whatever lies behind the input.
            overruns = name == "resize_bilinear" and "resize-overrun" in (row.reason or "")
            assert row.verdict in allowed or overruns, (number, row.op, row.reason)


def test_every_generator_is_held_against_litert_somewhere():
    assert sorted([*NAMES, *ELEMENTWISE, *LAYERS, "graph"]) == sorted(generators())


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


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("average_pool_2d", "l2_pool_2d", "mean", "sum", "cumsum", "softmax", "log_softmax"),
        *("l2_normalization", "resize_bilinear", "resize_nearest_neighbor", "detection"),
        *("conv_int8", "depthwise_conv_float", "fully_connected_float", "batch_matmul_int8"),
    ],
)
def test_litert_is_accounted_for_at_the_sizes_of_real_models(name, monkeypatch):
    monkeypatch.setattr(draw, "_LARGE_SHARE", 1)

    assert max(t.size for t in draw_case(name, 0, 0).graph.tensors) > 1000
    for runtime in LITERT_PATHS:
        check(name, runtime, range(4))
