"""Pinned models on real LiteRT: the same bits on every path, and still the same function."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from flatbuf.builder import GraphBuilder
from flatbuf.edit import MEMORY_PLAN
from flatbuf.model import Signature
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from kernels_ref.operand import Operand
from tests.support.judging import tensors
from tests.support.linting import edited, layer, linted, operator
from tests.support.needs import corpus
from tests.support.pinning import (
    Q,
    codes,
    dense,
    differing,
    output_of,
    pinned,
    proof_of,
    random_inputs,
)
from tests.support.runtimes import need_runtime
from tests.support.shipped import shipped
from workbench.inputs.scenario import LITERT_PATHS
from workbench.inputs.targets import load_target
from workbench.pinning.rewriting.multipliers import MARGIN

NETWORKS = ("Net_SpeechDepthwise_I8_000", "Net_TextDetector_I8_000", "Net_TextRecognizer_I8_000")
TINY = ("ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8")
IMAGE, GRID, SQUARE = (1, 12, 10, 6), Q(0.05, -9), (2, 64, 64)
POOL = {"filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2, "padding": "VALID"}


def ints(*values):
    return np.array(values, np.int32)


def on_image(code, inputs, y, out, shape=IMAGE, **options):
    return operator(code, inputs, y, shape=shape, out=out, **options)


def interface(model):
    (graph,) = model.graphs
    ends = (graph.tensors[index] for index in graph.inputs + graph.outputs)
    return [
        (
            t.name,
            t.dtype,
            t.shape,
            t.quant and (t.quant.scale.tolist(), t.quant.zero_point.tolist()),
        )
        for t in ends
    ]


def check(model, inputs=None, **options):
    """What every pinned model owes."""
    result = pinned(model, **options)
    assert [entry.reason for entry in proof_of(result.model).unproved] == []
    assert differing(result.model, inputs) == []
    assert interface(result.model) == interface(model)
    again = read_model(write_model(result.model), "pinned")
    assert pinned(again, **options).model is again
    return result


# With how many steps each may lie from the original, on LiteRT's reference kernels.
CASES = {
    "layer": (dense(), 3),
    "layer, activation ends on a tie": (dense(y=Q(0.8, -3), activation="RELU6"), 2),
    "16x8 layer": (dense(4, wide=True), 3 * 256),
    "add": (operator("ADD", [Q(0.5), Q(0.5)], Q(1), shape=SQUARE), 1),
    "sub": (operator("SUB", [Q(0.5, 3), Q(0.25)], Q(1), shape=SQUARE), 1),
    "int16 add": (operator("ADD", [Q(0.3), Q(0.0007)], Q(0.5), dtype="int16", shape=SQUARE), 2),
    "mul": (operator("MUL", [Q(0.05, 4), Q(0.03, -7)], Q(0.11, 2), shape=SQUARE), 1),
    "matmul": (operator("BATCH_MATMUL", [Q(0.05, 4), Q(0.03, -7)], Q(1.9), shape=SQUARE), 3),
    "leaky": (operator("LEAKY_RELU", [Q(0.31)], Q(0.23), alpha=0.1, shape=SQUARE), 1),
    "table": (operator("LEAKY_RELU", [Q(0.31)], Q(0.23), alpha=-0.1, shape=SQUARE), 0),
    "requantize": (operator("QUANTIZE", [Q(0.31, 5)], Q(0.47, -2), shape=SQUARE), 1),
    "to uint8": (operator("QUANTIZE", [Q(0.31)], Q(0.47, 99), y_type="uint8", shape=SQUARE), 1),
    "dequantize": (operator("DEQUANTIZE", [Q(0.1, 7)], None, y_type="float32", shape=SQUARE), 0.01),
    "mean": (on_image("MEAN", [GRID, ints(1, 2)], Q(0.004, 3), (9, 6), (9, 12, 10, 6)), 1),
    "mean apart": (on_image("MEAN", [GRID, ints(1, 3)], Q(0.011), (9, 10), (9, 12, 10, 6)), 1),
    "large mean": (on_image("MEAN", [GRID, ints(1, 2)], GRID, (1, 3), (1, 112, 112, 3)), 1),
    "sum": (on_image("SUM", [GRID, ints(3)], Q(0.23, 3), IMAGE[:3]), 1),
    "pool": (on_image("AVERAGE_POOL_2D", [GRID], GRID, (1, 6, 5, 6), **POOL), 1),
    "bilinear": (
        on_image(
            "RESIZE_BILINEAR", [GRID, ints(24, 40)], GRID, (1, 24, 40, 6), half_pixel_centers=True
        ),
        1,
    ),
    "nearest": (
        on_image(
            "RESIZE_NEAREST_NEIGHBOR", [GRID, ints(999, 2)], GRID, (1, 999, 2, 1), (1, 700, 3, 1)
        ),
        0,
    ),
    "concatenation": (
        operator(
            "CONCATENATION",
            [Q(0.2, 9), Q(0.5, 128)],
            Q(0.4, 99),
            dtype="uint8",
            shape=(1, 999),
            out=(2, 999),
        ),
        1,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_is_pinned_and_keeps_its_function(name):
    model, steps = CASES[name]
    inputs = random_inputs(model)
    assert name == "pool" or not proof_of(model).proved

    result = check(model, inputs)

    before, after = output_of(model, inputs), output_of(result.model, inputs)
    assert np.abs(after - before).max() <= steps
    assert np.unique(before).size > 1


@pytest.mark.parametrize(("depth", "scale"), [(3, 0.3), (12, 0.14), (100, 0.02), (1000, 0.11)])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_softmax_stays_near_the_real_function(depth, scale, dtype):
    low, rows = np.iinfo(dtype).min, 24000 // depth
    model = operator("SOFTMAX", [Q(scale, 9)], Q(1 / 256, low), dtype=dtype, shape=(rows, depth))
    spreads = np.geomspace(1, 60, rows)[:, None]
    logits = np.random.default_rng(0).normal(low + 128, spreads, (1, rows, depth))
    inputs = {0: np.clip(logits, low, low + 255).astype(dtype)}

    result = check(model, inputs)

    real = np.exp((inputs[0] - inputs[0].max(-1, keepdims=True).astype(float)) * scale)
    ideal = np.minimum(256 * real / real.sum(-1, keepdims=True), 255) + low
    assert np.abs(output_of(result.model, inputs) - ideal).max() < 2
    assert min(entry.margin or 1 for entry in result.proof.operators) >= MARGIN


def test_a_float_input_is_pinned_on_the_ties_themselves():
    scale = np.float32(1 / 127.5)
    model = operator(
        "QUANTIZE", [None], Q(scale, -1), dtype="float32", y_type="int8", shape=(9, 300)
    )
    ties = (np.arange(-150, 150, dtype=np.float32) + 0.5) * scale
    inputs = {0: (ties.view(np.int32) + ints(*range(-4, 5))[:, None]).view(np.float32)[None]}
    assert differing(model, inputs) == ["y"]

    result = check(model, inputs)

    ideal = np.clip(inputs[0] / np.float64(scale) - 1, -128, 127)
    assert np.abs(output_of(result.model, inputs) - ideal).max() < 0.5001


def test_a_function_left_in_float_becomes_a_table():
    graph = GraphBuilder()
    x = graph.input("x", "int8", [4, 256], Q(0.02, 7))
    y = graph.tensor("y", "int8", [4, 256], Q(0.008, -1))
    floats = [graph.tensor(f"f{k}", "float32", [4, 256]) for k in range(3)]
    chain = "DEQUANTIZE", "SQUARE", "SIN", "QUANTIZE"
    for code, source, target in zip(chain, [x, *floats], [*floats, y], strict=True):
        graph.op(code, [source], [target])
    model = graph.model([y])
    inputs = random_inputs(model)

    result = check(model, inputs)

    assert "SIN" not in codes(result.model)
    assert (output_of(result.model, inputs) == output_of(model, inputs)).all()
    assert [f.rule for f in linted(result.model).findings if f.severity != "note"] == []


@pytest.mark.parametrize("code", ["FULLY_CONNECTED", "CONV_2D", "BATCH_MATMUL"])
def test_a_layer_whose_input_is_sized_at_run_time_is_linted_and_pinned(code):
    fixed = layer(code, **({"bias": None} if code == "BATCH_MATMUL" else {}))
    rank = len(fixed.graphs[0].tensors[0].shape)
    model = edited(fixed, "x", shape=(1,) * rank, shape_signature=(-1,) * rank)

    report = linted(model)

    assert (report.passed, report.unchecked, report.findings) == (True, [], linted(fixed).findings)
    assert pinned(model).proof.proved


def test_what_replaces_an_operator_is_eligible_for_nnapi():
    for model in [CASES[name][0] for name in ("leaky", "table", "mean", "bilinear", "nearest")] + [
        operator("SOFTMAX", [GRID], Q(1 / 256, -128))
    ]:
        findings = linted(pinned(model).model, nnapi=30).findings
        assert [finding.message for finding in findings if "nnapi" in finding.rule] == []


def test_the_margin_costs_a_bit_that_a_relu_layer_can_keep():
    model = dense(activation="RELU")
    wide, full = check(model), check(model, margin=False)
    weights = [result.model.graphs[0].tensors[1].data for result in (wide, full)]
    assert [bool((w % 2).any()) for w in weights] == [False, True]
    assert wide.proof.operators[0].margin >= MARGIN > full.proof.operators[0].margin


def test_an_add_between_layers_gets_a_margin():
    model = load_target("Net_TextDetector_I8_000").model
    margins = [e.margin for e in pinned(model).proof.operators if e.op == "ADD"]
    assert min(margins) > 1 / 1000


def test_halved_weights_keep_each_channels_gain_and_sum():
    model = dense(depth=900)
    weights = (each.graphs[0].tensors[1] for each in (model, pinned(model).model))
    before, after = (Operand(tensor, tensor.data).real() for tensor in weights)
    errors, step = after - before, np.abs(after).max(axis=1) / 110
    assert np.abs((errors * before).sum(axis=1) / (before**2).sum(axis=1)).max() < 0.001
    assert (np.abs(errors.sum(axis=1)) < 1.1 * step).all()


def test_shared_per_tensor_weights_are_pinned_for_each_layer():
    rng, graph = np.random.default_rng(0), GraphBuilder()
    x = graph.input("x", "int8", [300, 8], Q(0.05))
    weights = graph.constant("w", rng.integers(-127, 128, (8, 8)), Q(0.004), "int8")
    bias = graph.constant("b", rng.integers(-999, 999, 8), Q(0.05 * 0.004), "int32")
    outputs = [graph.tensor(f"y{k}", "int8", [300, 8], Q(s)) for k, s in enumerate((0.07, 0.11))]
    for y in outputs:
        graph.op("FULLY_CONNECTED", [x, weights, bias], [y], version=4)
    model = graph.model(outputs)

    result = check(model)

    before, after = tensors(model), tensors(result.model)
    assert max(np.abs(after[y].astype(int) - before[y]).max() for y in ("y0", "y1")) <= 2
    assert {tensor.quant.scale.size for tensor in result.model.graphs[0].tensors} == {1}
    assert [f.rule for f in linted(result.model).findings if f.severity != "note"] == []


def test_weights_that_two_subgraphs_share_are_still_stored_once():
    model = dense(channels=64, depth=400, rows=1)
    twice = replace(model, graphs=model.graphs * 2)
    assert len(write_model(pinned(twice).model)) < len(write_model(twice)) + 1000


def test_signatures_metadata_and_attached_files_survive():
    model = replace(
        CASES["mean"][0],
        signatures=(Signature("serve", 0, (("image", 0),), (("mean", 2),)),),
        metadata=(("TFLITE_METADATA", b"kept"), (MEMORY_PLAN, bytes(12))),
        attachments=(("labels.txt", b"cat\ndog\n"),),
    )
    result = pinned(model)
    read = read_model(write_model(result.model), "pinned")
    (signature,) = read.signatures
    assert [read.graphs[0].keys[i] for _, i in signature.inputs + signature.outputs] == ["x0", "y"]
    assert dict(read.metadata) == {"TFLITE_METADATA": b"kept", "workbench.pinned": b"1"}
    assert read.attachments == model.attachments
    assert "memory plan" in result.notes[0]


def test_a_pool_that_changes_its_scale_keeps_what_litert_makes_of_it():
    model = on_image("AVERAGE_POOL_2D", [GRID], Q(0.02, 3), (1, 6, 5, 6), **POOL)
    result, inputs = pinned(model), random_inputs(model)
    assert not result.proof.proved
    assert (output_of(result.model, inputs) == output_of(model, inputs)).all()


def test_a_concatenation_is_proved_though_its_declared_sizes_are_placeholders():
    model = on_image("CONCATENATION", [GRID, GRID], GRID, (1, 12, 10, 12), axis=3)
    assert pinned(
        edited(model, "x1", shape=(1, 1, 10, 6), shape_signature=(1, -1, 10, 6))
    ).proof.proved


def test_a_softmax_over_an_image_of_any_size_can_still_be_resized():
    model = operator("SOFTMAX", [GRID], Q(1 / 256, -128), shape=(1, 1, 1, 5))
    for name in ("x0", "y"):
        model = edited(model, name, shape_signature=(1, -1, -1, 5))
    result = pinned(model)

    before, after = (tensors(m, shapes={"x0": (1, 4, 3, 5)})["y"] for m in (model, result.model))

    assert result.proof.proved
    assert before.shape[1:] == after.shape[1:] == (1, 4, 3, 5)
    assert np.abs(after.astype(int) - before).max() <= 2


def test_a_softmax_of_any_length_is_not_tied_to_the_declared_one():
    model = operator("SOFTMAX", [GRID], Q(1 / 256, -128), shape=(5,))
    assert codes(pinned(edited(model, "x0", shape_signature=(-1,))).model) == ["SOFTMAX"]


@pytest.mark.parametrize(
    "model",
    [
        on_image("SPACE_TO_BATCH_ND", [GRID, ints(2, 2), ints((1, 1), (0, 2))], GRID, (4, 7, 6, 6)),
        on_image("SPACE_TO_BATCH_ND", [GRID, ints(2), ints((3, 0))], GRID, (2, 6, 4), (1, 9, 4)),
    ],
    ids=["image", "sequence"],
)
def test_the_padding_of_a_dilated_convolution_is_the_same_on_micro(model):
    runtimes, inputs = ["litert", need_runtime("micro")], random_inputs(model)
    assert differing(model, inputs, runtimes) == ["y"]

    result = check(model, inputs)

    assert (output_of(result.model, inputs, "micro") == output_of(model, inputs)).all()


def test_a_batch_that_micro_takes_from_a_placeholder_is_an_obstacle_and_not_proved():
    model = on_image("SPACE_TO_BATCH_ND", [GRID, ints(2), ints((0, 0))], GRID, (1, 4, 4), (1, 8, 4))
    model = edited(model, "y", shape_signature=(-1, 4, 4))

    assert differing(model, random_inputs(model), ["litert", need_runtime("micro")]) == ["y"]
    assert not linted(model, devices=["micro"]).passed
    assert pinned(model).proof.unproved[0].reason.count("placeholder") == 1


def test_constants_after_the_flatbuffer_are_brought_inside_for_micro():
    result = pinned(replace(pinned(dense()).model, external_data=True))
    weights = result.model.graphs[0].tensors[1].data
    root = schema.Model.GetRootAs(write_model(result.model))
    assert weights.size in [root.Buffers(at).DataLength() for at in range(root.BuffersLength())]
    assert "inside the flatbuffer" in result.notes[0]


def test_a_kept_operator_is_left_unproved_with_the_reason():
    result = pinned(CASES["mean"][0], keep={"MEAN"})
    assert codes(result.model) == ["MEAN"]
    assert result.proof.unproved[0].reason.endswith("it was to be kept")


@pytest.mark.parametrize(
    "changes",
    [{"w": Q([0.1, 0.2, 0.3])}, {"bias": (1, 2, 3)}, {"w": Q(np.nan)}, {"y": Q(0)}],
    ids=["scales", "biases", "nan", "zero"],
)
def test_a_malformed_layer_is_left_as_it_is(changes):
    model = layer(b=None, **changes)
    result = pinned(model)
    assert (result.proof.proved, result.model.graphs[0].tensors) == (False, model.graphs[0].tensors)


def test_int4_weights_are_widened_and_that_is_reported():
    result = check(load_target("Quant_FullyConnected_I4_000").model)
    assert "int4" in result.changes[0].description


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_gives_one_answer(name):
    model = load_target(name).model
    assert differing(model) != []
    result = check(model)
    assert [f.rule for f in linted(result.model).findings if f.severity != "note"] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", [*TINY, *NETWORKS])
def test_a_network_gives_that_answer_on_micro_and_on_arm(name):
    target = corpus(f"models/mlperf-tiny/{name}.tflite") if name in TINY else name
    others = ["litert@qemu:pi4"] + ["micro"] * (name != "Net_TextDetector_I8_000")
    result = check(load_target(target).model)
    assert differing(result.model, None, ["litert", *map(need_runtime, others)], samples=2) == []


@pytest.mark.slow
def test_a_streaming_model_keeps_its_state_on_one_grid():
    model = load_target(shipped("pymicro-wakeword/okay_nabu")).model
    result = pinned(model)
    assert result.proof.proved
    assert differing(model, None, LITERT_PATHS, sequence=True, samples=40) != []
    assert differing(result.model, None, LITERT_PATHS, sequence=True, samples=40) == []
    assert [t.quant and t.quant.scale.tolist() for t in result.model.graphs[1].tensors] == [
        t.quant and t.quant.scale.tolist() for t in model.graphs[1].tensors
    ]
