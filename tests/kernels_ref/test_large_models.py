"""Large models, with the limits scaled down. The oracles are LiteRT and the whole layer."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from kernels_ref import cache
from tests.support import judging
from tests.support.needs import ROOT
from workbench import InputError, diff
from workbench.inputs.library import named_recipes

LAYERS = ("Conv", "FullyConnected", "BatchMatMul")
TARGETS = [name for name in named_recipes() if any(layer in name for layer in LAYERS)]


def as_if_large(monkeypatch):
    monkeypatch.setattr("kernels_ref.linear.layer._TILE", 50)
    monkeypatch.setattr("kernels_ref.cache._TRIFLE", 0)
    monkeypatch.setattr("kernels_ref.cache.BUDGET", 1000)
    monkeypatch.setattr("workbench.inputs.job._LARGE", 0)


@pytest.mark.parametrize("target", [*TARGETS, str(ROOT / "examples/blockwise_int4")])
def test_tiles_give_what_the_whole_layer_gives(target, monkeypatch):
    whole = judging.tensors(target, "ref", samples=2)
    as_if_large(monkeypatch)
    tiled = judging.tensors(target, "ref", samples=2)
    assert all(np.array_equal(tiled[key], values) for key, values in whole.items())


def test_runtimes_that_take_turns_give_the_same_report(monkeypatch):
    target = "Net_Decoder_Dynamic_000"
    whole = diff(target)
    as_if_large(monkeypatch)
    for ours, theirs in zip(diff(target).runs, whole.runs, strict=True):
        assert ours.passed and ours.produced
        for row, other in zip(ours.produced, theirs.produced, strict=True):
            assert (row.verdict, row.rules, row.range) == (other.verdict, other.rules, other.range)


def test_the_copies_stay_within_the_budget_and_the_latest_are_kept(monkeypatch):
    monkeypatch.setattr(cache, "BUDGET", 3 << 20)
    made, caches = [], [cache.Cached() for _ in range(4)]
    for number in (0, 1, 2, 0, 3, 0, 2, 1):
        caches[number].get(lambda n=number: made.append(n) or np.zeros(1 << 20, np.uint8))
    assert made == [0, 1, 2, 3, 1]


def test_a_model_that_plainly_cannot_fit_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.inputs.workload.memory_limit", lambda: 1 << 30)
    with (tmp_path / "big.tflite").open("wb") as file:
        file.truncate(650 << 20)
    with pytest.raises(InputError, match=r"650 MiB needs about 2,200 MiB .* 1,024 MiB here"):
        diff(tmp_path / "big.tflite")


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("taps", [3, 5, 39])
def test_strips_and_bands_of_a_convolution_match_litert(taps, padding, monkeypatch):
    monkeypatch.setattr("kernels_ref.ops.convolution._STRIP", 1)
    monkeypatch.setattr("kernels_ref.ops.convolution._LEAST_PATCHES", 70)
    builder, rng = GraphBuilder(), np.random.default_rng(0)
    x = builder.input("x", "int8", (1, 9, 61, 3), Quant.of(0.1, 7))
    weights = rng.integers(-127, 128, (4, 3, taps, 3), np.int8)
    inputs = [
        x,
        builder.constant("w", weights, Quant.of(0.01)),
        builder.constant("b", np.zeros(4, np.int32), Quant.of(0.001)),
    ]
    size = (5, 61) if padding == "SAME" else (4, 62 - taps)
    y = builder.tensor("y", "int8", (1, *size, 4), Quant.of(0.4 * taps**0.5))
    builder.op("CONV_2D", inputs, [y], padding=padding, stride_h=2, version=3)
    model = builder.model([y])
    ours, theirs = (judging.tensors(model, name)["y"] for name in ("ref", "litert-ref"))
    assert (ours == theirs).all() and len(np.unique(theirs)) > 100
