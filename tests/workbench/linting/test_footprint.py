"""The expected figures are worked out by hand, or taken from the log of Micro itself."""

import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.errors import InputError
from tests.support.linting import found, layer, linted
from tests.support.needs import corpus
from workbench.linting.run import lint
from workbench.linting.terminal import render


def skipping():
    """x is kept for the last operator, across a wide intermediate."""
    graph = GraphBuilder()
    x = graph.input("x", "float32", [1, 16])
    sizes = {"wide": 256, "narrow": 16, "y": 16}
    wide, narrow, y = (graph.tensor(name, "float32", [1, size]) for name, size in sizes.items())
    graph.op("FULLY_CONNECTED", [x, graph.constant("up", [[1.0] * 16] * 256)], [wide])
    graph.op("FULLY_CONNECTED", [wide, graph.constant("down", [[2.0] * 256] * 16)], [narrow])
    graph.op("ADD", [x, narrow], [y])
    return graph.model([y])


def test_the_peak_counts_what_a_later_operator_still_needs():
    size = linted(skipping()).footprint
    assert [(row.live_bytes, row.flash_bytes, row.macs) for row in size.operators] == [
        *((64 + 1024, 16384, 4096), (64 + 1024 + 64, 16384, 4096), (3 * 64, 0, 0))
    ]
    assert (size.peak.op_index, size.planned_bytes, size.macs) == (1, 1152, 8192)
    assert [(v.operand, v.bytes) for v in size.alive_at_peak] == [
        *(("wide", 1024), ("x", 64), ("narrow", 64))
    ]
    assert size.planned_bytes < size.arena_bytes_32 < size.arena_bytes


def test_the_keyword_spotter_has_the_figures_of_micros_own_log():
    file = corpus("models/mlperf-tiny/kws_ref_model.tflite")
    size = lint(file).footprint
    assert (size.planned_bytes, size.flash_bytes) == (16_000, file.stat().st_size)
    assert size.arena_bytes == pytest.approx(24_272, rel=0.02)
    assert size.macs == 125 * 64 * (40 + 4 * (9 + 64)) + 64 * 12


@pytest.mark.parametrize("devices", [(), ["micro"], ["tflite"]])
@pytest.mark.parametrize("what", ["arena", "flash"])
def test_a_budget_fails_from_one_byte_over(what, devices):
    needed = getattr(linted(layer()).footprint, f"{what}_bytes")
    fitting = linted(layer(), devices=devices, **{f"max_{what}": needed})
    assert fitting.passed
    assert "footprint on TFLite Micro" in render(fitting)
    (finding,) = found(layer(), "device-fit", devices=devices, **{f"max_{what}": needed - 1})
    assert finding.severity == "error"
    assert finding.figures == {f"{what}_bytes": needed, "limit": needed - 1}


def test_a_budget_of_nothing_is_bad_usage():
    with pytest.raises(InputError, match="above 0"):
        linted(layer(), max_arena=0)


def test_an_operator_that_micro_lacks_is_said_not_to_be_counted():
    graph = GraphBuilder()
    graph.op("GELU", [graph.input("x", "float32", [4])], [graph.tensor("y", "float32", [4])])
    assert linted(graph.model([1])).footprint.caveats == [
        "The working memory of GELU is not counted."
    ]
