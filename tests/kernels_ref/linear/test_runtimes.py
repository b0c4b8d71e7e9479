"""Random layers and published vectors. The oracles are LiteRT and TFLite Micro's goldens."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from flatbuf.tflite.reader import read_model
from kernels_ref.arithmetic import Arithmetic
from kernels_ref.executor import Executor
from tests.support import judging
from tests.support.needs import ROOT, corpus, corpus_files
from tests.support.runtimes import need_runtime
from workbench.judging.comparison import compare
from workbench.runtimes.replay import Replay
from workbench.synthetic.case import draw_case, generators

OPERATORS = ("conv", "depthwise_conv", "transpose_conv", "fully_connected", "batch_matmul")
INTEGER = [
    name
    for name in map("_".join, product(OPERATORS, ("int8", "uint8", "int16")))
    if name in generators()
]
DYNAMIC = [f"{operator}_dynamic" for operator in OPERATORS]
FLOAT = [f"{operator}_float" for operator in OPERATORS]
ALL = [*INTEGER, *DYNAMIC, *FLOAT, "embedding_lookup", "fully_connected_blockwise"]


def cases(name, count, seed=0):
    return (draw_case(name, seed, number) for number in range(count))


@pytest.mark.parametrize("name", [*INTEGER, "embedding_lookup"])
def test_random_layers_are_bit_exact_against_litert_reference_kernels(name):
    telling = 0
    for case in cases(name, 25):
        # LiteRT's reference FULLY_CONNECTED rescales in float64, but for int16 weights.
        is_dense = name.startswith("fully") and case.model.graphs[0].tensors[1].dtype != "int16"
        (outcome,) = Executor(case.model).steps[0].evaluate(case.inputs, 3).values()

        ours = outcome.under(Arithmetic("fp64" if is_dense else "double"))

        assert np.array_equal(ours, judging.tensors(case)["ofm"])
        telling += np.unique(ours).size > 8
    assert telling >= 15


@pytest.mark.parametrize("name", [*DYNAMIC, *FLOAT])
def test_float_outputs_of_litert_reference_kernels_are_within_the_baselines_bound(name):
    for case in cases(name, 15):
        assert "double" in judging.judge(case)[-1].rules


def assert_explained(name, runtime, count, seed):
    for number, case in enumerate(cases(name, count, seed)):
        row = judging.judge(case, runtime)[-1]
        allowed = ("exact", "within") if row.is_float else ("exact", "explained")
        assert row.verdict in allowed, number


@pytest.mark.parametrize("runtime", ["litert", "litert-builtin"])
@pytest.mark.parametrize("name", ALL)
def test_random_layers_are_explained_on_litert(name, runtime):
    assert_explained(name, runtime, 8, seed=1)


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["litert", "litert-builtin"])
def test_many_random_layers_are_explained_on_litert(runtime):
    for name in ALL:
        assert_explained(name, runtime, 40, seed=2)


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["litert-builtin@qemu:pi4", "litert@qemu:pi5"])
def test_random_layers_are_explained_on_an_emulated_pi(runtime):
    for name in ALL:
        assert_explained(name, need_runtime(runtime), 10, seed=3)


def test_block_scales_are_float16_in_the_builtin_kernel_and_bfloat16_in_xnnpack():
    builtin, xnnpack = (
        judging.judge(ROOT / "examples" / "blockwise_int4", runtime)[0].rules
        for runtime in ("litert-builtin", "litert")
    )

    assert "double" in builtin and not any(rule.endswith("_bf16") for rule in builtin)
    assert xnnpack and all(rule.endswith("_bf16") for rule in xnnpack)


def test_truncated_block_scales_are_named():
    """LiteRT stands in for TFLite 2.21, on scales that were truncated for it."""
    case = draw_case("fully_connected_blockwise", 0, 0)
    cut = [
        # Of float16's ten fraction bits, bfloat16 keeps seven.
        replace(t, data=(t.data.view("u2") & 0xFFF8).view("f2")) if t.dtype == "float16" else t
        for t in case.graph.tensors
    ]
    model = replace(case.model, graphs=(replace(case.graph, tensors=tuple(cut)),))
    shown = judging.tensors(replace(case, model=model), "litert")
    dump = Replay("2.21", {case.graph.keys.index(key): x for key, x in shown.items()})

    (row,) = compare(case.workload(), [dump]).runs[0].produced

    assert row.rules and all(rule.endswith("_bf16_cut") for rule in row.rules)


@pytest.mark.parametrize(
    "name", ["FullyConnected_004", "FullyConnected_U8_000"], ids=["sparse", "uint8_as_int8"]
)
def test_unusual_weights_of_the_corpus_are_within_on_litert_reference_kernels(name):
    (row,) = judging.judge(corpus(f"recipes/{name}/tflchef.tflite"))

    assert row.verdict in ("exact", "within")


@pytest.mark.parametrize("name", corpus_files("vectors/*conv/*.tflite"))
def test_16x8_convolutions_match_tflite_micros_goldens(name):
    path = corpus(name)
    model = read_model(path.read_bytes(), name)
    graph = model.graphs[0]

    def stored(role, index):
        tensor = graph.tensors[index]
        text = path.with_name(f"{path.stem}_{role}_{tensor.dtype}.csv").read_text()
        return np.array(text.split(","), tensor.dtype.numpy).reshape(1, *tensor.shape)

    inputs = {index: stored(f"input{at}", index) for at, index in enumerate(graph.inputs)}
    (output,) = graph.outputs

    assert np.array_equal(Executor(model).run(inputs, 1).values[output], stored("golden", output))
