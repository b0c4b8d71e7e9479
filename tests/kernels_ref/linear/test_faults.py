"""Wrong arithmetic stays unexplained: faults that are planted here, and LiteRT's own."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.dtype import DType
from flatbuf.model import Quant
from kernels_ref.layout.windows import Span
from tests.support import judging
from tests.support.linear import GEOMETRIES, ports, result
from tests.support.needs import ROOT
from tests.support.runtimes import need_runtime
from workbench.commands.diff import diff
from workbench.inputs.targets import Target
from workbench.synthetic.layers import layer_model

FAULTS = ROOT / "examples" / "faults"
SEEDS = range(5)


@pytest.fixture
def verdict(tmp_path):
    """The verdict on a dump of one sample."""

    def judged(model, x, y):
        np.savez(tmp_path / "dump.npz", ifm=x[np.newaxis], ofm=y[np.newaxis])
        report = diff(Target.of(model, "layer"), f"dump:{tmp_path / 'dump.npz'}")
        return report.runs[0].produced[-1].verdict

    return judged


def on_litert(geometry, operands, x, runtime="litert-ref"):
    return judging.tensors(layer_model(geometry, *operands), runtime, {0: x[np.newaxis]})["ofm"][0]


def swapped_scales(geometry, x):
    ifm, weights, bias, ofm = ports(geometry)
    order = [0, 1, 3, 2, 4, 5]
    weights, bias = (
        replace(port, quant=replace(port.quant, scale=port.quant.scale[order]))
        for port in (weights, bias)
    )
    return on_litert(geometry, (ifm, weights, bias, ofm), x)


def dropped_zero_point(geometry, x):
    ifm, *others = ports(geometry)
    return on_litert(geometry, (replace(ifm, quant=Quant.of(ifm.quant.scale)), *others), x)


def truncation(geometry, x):
    found = result(layer_model(geometry, *ports(geometry)), {0: x})
    steps = np.trunc(found.accumulator * found.multiplier.real)
    return np.clip(steps + found.output.zero, -128, 127).astype(np.int8)


def padding_with_zero(geometry, x):
    top, bottom = Span(3, padding="SAME").margins(x.shape[1])
    padded = np.pad(x, [(0, 0), (top, bottom), (top, bottom), (0, 0)])
    inside = replace(geometry, input=padded.shape).with_options(padding="VALID")
    return on_litert(inside, ports(geometry), padded)


@pytest.mark.parametrize(
    ("code", "broken"),
    [
        *((code, swapped_scales) for code in GEOMETRIES if code != "BATCH_MATMUL"),
        *((code, dropped_zero_point) for code in GEOMETRIES),
        *((code, truncation) for code in GEOMETRIES),
        *((code, padding_with_zero) for code in ("CONV_2D", "DEPTHWISE_CONV_2D")),
    ],
)
def test_broken_arithmetic_is_unexplained_where_literts_is_not(verdict, code, broken):
    geometry = GEOMETRIES[code]
    model = layer_model(geometry, *ports(geometry))
    for seed in SEEDS:
        x = np.random.default_rng(seed).integers(-128, 128, geometry.input, np.int8)

        assert verdict(model, x, on_litert(geometry, ports(geometry), x)) in ("exact", "explained")
        # Truncation is coarse, but it is some engines' arithmetic, and a family has it.
    expected = "explained" if broken is truncation else "unexplained"
    assert verdict(model, x, broken(geometry, x)) == expected


@pytest.mark.parametrize("code", GEOMETRIES)
@pytest.mark.parametrize(("held_as", "error"), [(DType.FLOAT32, 0.001), (DType.INT8, 1)])
@pytest.mark.parametrize("runtime", ["litert", "litert-ref"])
def test_one_slightly_wrong_weight_is_caught_in_a_float_output(
    verdict, code, held_as, error, runtime
):
    geometry = GEOMETRIES[code]
    ifm, weights, bias, ofm = operands = ports(geometry, DType.FLOAT32, held_as)
    model = layer_model(geometry, *operands)
    for rng in map(np.random.default_rng, SEEDS):
        x = rng.standard_normal(geometry.input, np.float32)
        wrong = weights.data.copy()
        wrong.flat[rng.integers(wrong.size)] += error
        faulty = (ifm, replace(weights, data=wrong), bias, ofm)

        assert verdict(model, x, on_litert(geometry, operands, x, runtime)) in ("exact", "within")
        assert verdict(model, x, on_litert(geometry, faulty, x, runtime)) == "unexplained"


@pytest.mark.parametrize("held_as", [DType.FLOAT32, DType.INT8])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_nan_and_infinity_are_not_masked(verdict, held_as, poison):
    geometry = GEOMETRIES["FULLY_CONNECTED"]
    operands = ports(geometry, DType.FLOAT32, held_as)
    x = np.random.default_rng(0).standard_normal(geometry.input, np.float32)
    y = on_litert(geometry, operands, x).copy()
    y[2, 3] = poison

    assert verdict(layer_model(geometry, *operands), x, y) == "unexplained"


@pytest.mark.parametrize("runtime", ["litert-builtin", "litert-ref"])
@pytest.mark.parametrize(
    "name",
    [
        "batch_matmul_dynamic_stack",
        "batch_matmul_per_channel",
        "conv_multiplier_wrap",
        "depthwise_int16_int4",
        "depthwise_weight_zero_point",
        "dynamic_weight_minimum",
        "embedding_int4_odd_rows",
    ],
)
def test_a_fault_of_literts_own_is_unexplained(name, runtime):
    assert [row.verdict for row in judging.judge(FAULTS / name, runtime)] == ["unexplained"]


@pytest.mark.parametrize("name", ["batch_matmul_dynamic_stack", "dynamic_weight_minimum"])
def test_xnnpack_agrees_with_us_where_the_builtin_kernel_is_at_fault(name):
    assert [row.verdict for row in judging.judge(FAULTS / name, "litert")] == ["within"]


@pytest.mark.slow
def test_the_overflow_of_ruys_neon_kernel_is_unexplained_on_a_pi_4_only():
    folder = FAULTS / "neon_weight_minimum"
    x = {0: np.loadtxt(folder / "input.csv", np.int8, delimiter=",").reshape(1, 1, -1)}
    runtimes = need_runtime("litert-builtin@qemu:pi4"), "litert-builtin"

    verdicts = [judging.judge(folder, runtime, x)[0].verdict for runtime in runtimes]

    assert verdicts == ["unexplained", "exact"]
