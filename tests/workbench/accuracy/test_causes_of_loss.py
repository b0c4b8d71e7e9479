"""Faults are planted in a quantized network; the ranking must find each, with its cause."""

import json
import tracemalloc
from dataclasses import replace

import jsonschema
import numpy as np
import pytest
from markdown_it import MarkdownIt

from flatbuf.builder import GraphBuilder
from flatbuf.dtype import DType
from flatbuf.model import Op, Quant, Tensor
from flatbuf.tflite.writer import write_model
from tests.support import judging
from tests.support.cli import workbench
from tests.support.float_models import F32, in_int8, perceptron, samples
from tests.support.needs import ROOT, corpus
from workbench.commands.diff import diff
from workbench.inputs.samples.generated import GeneratedSamples
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target, load_target
from workbench.reports import html, markdown
from workbench.support.errors import InputError

X = samples()
MARKDOWN = MarkdownIt().enable("table")


def report(quantized, floating, x=X, **options):
    scenario = Scenario(inputs={"x": x}) if x is not None else Scenario()
    targets = Target.of(quantized, "int8"), Target.of(floating, "float")
    return diff(targets[0], "ref", scenario, float_model=targets[1], try_advice=False, **options)


def float_keys(accuracy):
    return {row.index: row.float_key for row in accuracy.operands}


@pytest.mark.parametrize("name", ["h0", "h1", "h2", "h3"])
def test_a_narrow_range_ranks_first_as_clipping_and_its_reader_is_not_blamed(name):
    model = perceptron()
    accuracy = report(in_int8(model, X, narrowed={name: 0.3}), model).accuracy

    worst = accuracy.ranking[0]
    assert (float_keys(accuracy)[worst.index], worst.cause) == (name, "clipping")
    assert worst.share > 0.9
    assert "too narrow" in worst.advice


def test_an_outlier_channel_ranks_first_and_is_named():
    model = perceptron(outlier=60)
    accuracy = report(in_int8(model, X), model).accuracy

    worst = accuracy.ranking[0]
    assert (worst.op_index, worst.cause, worst.outliers) == (1, "outlier_channel", [5])
    assert "output channel 5" in worst.advice


def test_a_sound_model_has_no_outlier_and_no_clipping():
    model = perceptron()
    accuracy = report(in_int8(model, X), model).accuracy

    assert {c.cause for c in accuracy.ranking[:5]} <= {"output_rounding", "weight_rounding"}
    assert sum(culprit.share for culprit in accuracy.ranking) == pytest.approx(1)
    assert accuracy.outputs[0].accumulated.snr_db > 25


def with_int8_weights(model, name, per_channel):
    """Dynamic range, in one layer."""
    (graph,) = model.graphs
    index = graph.keys.index(name)
    data = graph.tensors[index].data
    scales = np.abs(data).max(1 if per_channel else None, keepdims=True) / 127
    stored = np.rint(data / scales).astype(np.int8)
    weights = replace(graph.tensors[index], dtype=DType.INT8, data=stored, quant=Quant.of(scales))
    tensors = (*graph.tensors[:index], weights, *graph.tensors[index + 1 :])
    return replace(model, graphs=(replace(graph, tensors=tensors),))


def test_an_outlier_among_weights_with_one_scale_is_named():
    model = perceptron(outlier=60)
    (worst,) = report(with_int8_weights(model, "w1", per_channel=False), model).accuracy.ranking

    assert (worst.op_index, worst.cause, worst.outliers) == (1, "outlier_channel", [5])
    assert "a scale of its own" in worst.advice


def test_a_dynamic_layer_owns_its_input_rounding_as_numpy_works_it_out():
    model = perceptron()
    quantized = with_int8_weights(model, "w0", per_channel=True)
    row = report(quantized, model).accuracy.operands[1]

    tensors = {tensor.name: tensor for tensor in model.graphs[0].tensors}
    stored = next(tensor for tensor in quantized.graphs[0].tensors if tensor.name == "w0")
    step = np.abs(X).max(-1, keepdims=True) / 127
    rounded_x, rounded_w = np.rint(X / step) * step, stored.data * stored.quant.scale[:, None]
    clean, with_weights, with_both = (
        np.maximum(x @ w.T.astype(np.float64) + tensors["b0"].data, 0)
        for x, w in ((X, tensors["w0"].data), (X, rounded_w), (rounded_x, rounded_w))
    )
    assert row.parts.weight_rounding.rms == pytest.approx(rms(with_weights - clean), rel=1e-3)
    assert row.parts.input_rounding.rms == pytest.approx(rms(with_both - with_weights), rel=1e-3)
    assert row.parts.output_rounding.rms == 0


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_the_rank_follows_the_effect_and_not_the_local_error():
    model = perceptron()
    (graph,) = model.graphs
    # Channel 5 of h1 is the only one that clips, and nothing reads it.
    tensors = {tensor.name: tensor for tensor in graph.tensors}
    tensors["w1"].data[5] *= 30
    tensors["w2"].data[:, 5] = 0
    accuracy = report(in_int8(model, X, narrowed={"h1": 0.1, "h2": 0.6}), model).accuracy

    noisiest = min((row for row in accuracy.operands if row.local), key=lambda r: r.local.snr_db)
    assert (noisiest.float_key, noisiest.worst_channels[0].channel) == ("h1", 5)
    assert float_keys(accuracy)[accuracy.ranking[0].index] == "h2"


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("float_fused", [True, False])
def test_activations_pair_whether_or_not_they_are_fused(fused, float_fused):
    quantized = in_int8(perceptron(fused=fused), X)
    accuracy = report(quantized, perceptron(fused=float_fused)).accuracy

    assert accuracy.unpaired == []
    assert len(accuracy.operands) == len(quantized.graphs[0].ops) + 1
    assert min(row.local.snr_db for row in accuracy.operands) > 25


def test_an_activation_that_the_output_range_stands_in_for_is_paired():
    quantized = in_int8(perceptron(), X)
    (graph,) = quantized.graphs
    plain = {"fused_activation_function": "NONE"}
    ops = [replace(op, options={**op.options, **plain}) for op in graph.ops[:-1]]
    quantized = replace(quantized, graphs=(replace(graph, ops=(*ops, graph.ops[-1])),))
    accuracy = report(quantized, perceptron(fused=False)).accuracy

    assert accuracy.unpaired == []
    assert max(row.clipped for row in accuracy.operands[:-1]) < 0.01


def branches(order, *, extra=None):
    """Three projections of one input, alike but for their weights, in any order of execution."""
    graph = GraphBuilder()
    x = graph.input("x", F32, (1, 32))
    if extra:
        x, source = graph.tensor("extra", F32, (1, 32)), x
        graph.op(extra, [source], [x])
    outputs = {}
    for seed in order:
        weights = np.random.default_rng(seed).normal(0, 0.2, (8, 32)).astype(np.float32)
        inputs = [x, graph.constant(f"w{seed}", weights), graph.constant("", np.zeros(8, "f4"))]
        outputs[seed] = graph.tensor(f"p{seed}", F32, (1, 8))
        graph.op("FULLY_CONNECTED", inputs, [outputs[seed]])
    return graph.model([outputs[seed] for seed in sorted(order)])


def test_parallel_layers_are_told_apart_by_their_weights():
    accuracy = report(in_int8(branches([2, 0, 1]), X), branches([0, 1, 2])).accuracy

    assert [row.float_key for row in accuracy.operands] == ["x", "p2", "p0", "p1"]


def test_what_has_no_partner_is_listed_and_pairing_resumes_after_it():
    quantized = in_int8(branches([0, 1], extra="RELU6"), X)
    found = report(quantized, branches([0, 1], extra="ABS"))

    unpaired = [(row.model, row.op) for row in found.accuracy.unpaired]
    assert unpaired == [("quantized", "RELU6"), ("float", "ABS")]
    assert [row.float_key for row in found.accuracy.operands] == ["x", "p0", "p1"]
    assert any("2 operands could not be paired" in text for text in found.warnings)


def test_another_models_weights_are_noticed():
    found = report(in_int8(perceptron(), X), perceptron(seed=1))

    assert any("further from those of float than rounding" in text for text in found.warnings)


def test_stored_samples_have_no_input_rounding_and_the_users_floats_do():
    model = perceptron()
    quantized = in_int8(model, X)

    stored = np.random.default_rng(0).integers(-128, 128, X.shape, np.int8)
    assert report(quantized, model, stored).accuracy.operands[0].local.rms == 0
    assert report(quantized, model).accuracy.operands[0].local.rms_steps == pytest.approx(
        12**-0.5, rel=0.05
    )


@pytest.mark.slow
def test_memory_does_not_grow_with_the_samples():
    model = perceptron()
    targets = Target.of(in_int8(model, X), "int8"), Target.of(model, "float")

    def peak(count):
        tracemalloc.start()
        diff(targets[0], "ref", Scenario(samples=count), float_model=targets[1], try_advice=False)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)  # Imports and caches are not the samples' doing.
    # The search for a rule keeps an operand's first 16,384 elements.
    assert peak(4096) < 1.2 * peak(2048)


def test_top1_is_taken_from_the_scores_behind_an_arg_max_as_litert_decides_it():
    def with_arg_max(model):
        (graph,) = model.graphs
        at = len(graph.tensors)
        axis = Tensor("axis", DType.INT32, (), np.array(1, np.int32))
        tensors = (*graph.tensors, axis, Tensor("class", DType.INT32, (1,)))
        last = Op(
            "ARG_MAX", (*graph.outputs, at), (at + 1,), {"output_type": "INT32"}, "ArgMaxOptions"
        )
        graph = replace(graph, tensors=tensors, ops=(*graph.ops, last), outputs=(at + 1,))
        return replace(model, graphs=(graph,))

    model = perceptron()
    models = with_arg_max(in_int8(model, X, narrowed={"h2": 0.2})), with_arg_max(model)
    (output,) = report(*models).accuracy.outputs

    quant = models[0].graphs[0].tensors[0].quant
    stored = np.clip(np.rint(X / quant.scale) + quant.zero_point, -128, 127).astype(np.int8)
    ours, theirs = (
        judging.tensors(each, inputs={0: x})["class"]
        for each, x in zip(models, (stored, X), strict=True)
    )
    assert 0.2 < output.top1_agreement == np.mean(ours == theirs) < 0.95


@pytest.mark.parametrize("sequence", [False, True])
def test_a_recurrent_layer_is_paired_with_its_state(sequence):
    quantized, floating = (
        corpus(f"models/tflite-micro/trained_lstm{suffix}.tflite") for suffix in ("_int8", "")
    )
    scenario = Scenario(samples=2, sequence=sequence)
    accuracy = diff(quantized, "ref", scenario, float_model=floating, try_advice=False).accuracy

    (lstm,) = (row for row in accuracy.operands if row.op == "UNIDIRECTIONAL_SEQUENCE_LSTM")
    assert accuracy.unpaired == []
    assert lstm.local.snr_db > 10


def test_a_model_against_itself_has_no_error():
    model = load_target("Net_Decoder_Dynamic_000")
    found = diff(model, "ref", Scenario(samples=2), float_model=model)

    assert found.accuracy.unpaired == []
    assert found.accuracy.outputs[0].accumulated.rms == 0
    assert any("has quantized weights itself" in text for text in found.warnings)


@pytest.mark.parametrize(
    ("floating", "message"),
    [
        ("Quant_Add_I8_000", "its activations are quantized"),
        ("Quant_FullyConnected_Dynamic_001", r"is float32 \[4,64\], but"),
        ("Net_Decoder_Dynamic_000", "has 2 inputs, but"),
    ],
)
def test_a_float_model_that_cannot_be_the_source_is_refused(floating, message):
    with pytest.raises(InputError, match=message):
        diff(Target.of(in_int8(perceptron(), X), "int8"), "ref", float_model=floating)


def test_the_command_reports_by_block_and_its_json_can_be_reopened(tmp_path):
    model = perceptron()
    (tmp_path / "f.tflite").write_bytes(write_model(model))
    (tmp_path / "q.tflite").write_bytes(write_model(in_int8(model, X, narrowed={"h2": 0.3})))
    (tmp_path / "blocks.toml").write_text(
        'schema = 1\nrest = "head"\n[[blocks]]\nname = "body"\noperators = ["0-1"]\n'
    )
    np.save(tmp_path / "x.npy", X)
    command = "diff q.tflite --float f.tflite --input x.npy --runtime litert --blocks blocks.toml"
    command += " --no-trials"
    done = workbench(*command.split(), "--json", "r.json", "-v", cwd=tmp_path)

    saved = json.loads((tmp_path / "r.json").read_text())
    jsonschema.validate(saved, json.loads((ROOT / "docs/report.schema.json").read_text()))
    body, head = saved["accuracy"]["blocks"]
    assert body["share"] < 0.1 < 0.9 < head["share"]
    assert body["accumulated_snr_db"] > 30 > 15 > head["accumulated_snr_db"]
    assert "2 FULLY_CONNECTED: Its range" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 100
    assert workbench("report", "r.json", "-v", cwd=tmp_path).stdout == done.stdout


def test_without_samples_a_model_calibrated_on_random_data_gets_that_data():
    model = perceptron()
    (drawn,) = GeneratedSamples(model.graphs[0], 8, 0).read(0, 8).values()
    quantized = in_int8(model, drawn)

    generated, given = (report(quantized, model, x).accuracy for x in (None, drawn))
    assert (generated.operands, generated.ranking) == (given.operands, given.ranking)


def test_without_samples_an_input_with_another_range_is_uniform_over_its_type():
    model = perceptron()
    quantized = in_int8(model, X * 50)
    (drawn,) = GeneratedSamples(quantized.graphs[0], 8, 0).read(0, 8).values()

    generated, given = (report(quantized, model, x).accuracy for x in (None, drawn))
    assert (generated.operands, generated.ranking) == (given.operands, given.ranking)


@pytest.mark.parametrize("form", [html.render, lambda r: MARKDOWN.render(markdown.render([r]))])
def test_the_page_and_the_summary_have_the_figures_and_names_stay_text(form):
    model, name = perceptron(outlier=60), "<blink>|`x"
    found = report(in_int8(model, X), model)
    figures = found.accuracy
    hostile = replace(
        figures,
        float_model=name,
        outputs=[replace(output, key=name) for output in figures.outputs],
        ranking=[
            replace(c, key=name, op=name, advice=f"{c.advice} {name}") for c in figures.ranking
        ],
    )
    page = form(replace(found, accuracy=hostile))

    assert f"{figures.outputs[0].accumulated.snr_db:.1f} dB" in page
    assert f">{figures.ranking[0].effect_snr_db:.1f}</td>" in page
    assert "output channel 5" in page
    assert "&lt;blink&gt;|`x" in page
    assert "<blink" not in page


def test_a_model_too_large_to_rank_whole_still_has_its_leaders_ranked_on_32_samples(monkeypatch):
    model = perceptron(outlier=60)
    whole = report(in_int8(model, X), model).accuracy
    monkeypatch.setattr("workbench.accuracy.effects._MAX_ELEMENTS", 1)
    monkeypatch.setattr("workbench.accuracy.effects.DIAGNOSED", 1)
    sifted = report(in_int8(model, X), model).accuracy

    first, second = ([c.effect_snr_db for c in found.ranking] for found in (whole, sifted))
    assert sifted.effect_samples == 32
    assert second[:2] == first[:2]
    assert second != first
