"""One change is planted in a model without names. It, and nothing else, must be listed."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.support.cli import workbench
from tests.support.edits import (
    with_data,
    with_graph,
    with_options,
    with_scales_times,
    with_tensor,
)
from tests.support.float_models import in_int8, perceptron, samples
from tests.support.needs import corpus
from workbench.commands.compare.comparing import compare
from workbench.commands.run import run
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target, load_target

X = samples(32)
OLD = in_int8(perceptron(), X)
OPS = OLD.graphs[0].ops


def compared(new, old=OLD, **options):
    targets = Target.of(old, "old"), Target.of(new, "new")
    return compare(*targets, Scenario(inputs=X), runtime="ref", **options)


def listed(found):
    return [(change.kind, change.op_index) for change in found.changes]


def one_step(values):
    values.flat[0] -= np.sign(values.flat[0])
    return values


@pytest.mark.parametrize(
    ("new", "changes", "departs"),
    [
        (OLD, [], None),
        (with_data(OLD, OPS[2].inputs[1], np.negative), [("weights", 2)], 2),
        (with_data(OLD, OPS[1].inputs[2], np.zeros_like), [("weights", 1)], 1),
        (with_scales_times(OLD, OPS[3].outputs[0], 1.5), [("quantization", 3)], 3),
        (with_scales_times(OLD, OPS[0].inputs[1], 2), [("quantization", 0), ("weights", 0)], 0),
        (with_options(OLD, 4, beta=2.0), [("operator", 4)], 4),
        (with_tensor(OLD, 0, name="pixels"), [("interface", None)], None),
        (replace(OLD, metadata=(("min_runtime_version", b"2.0"),)), [("metadata", None)], None),
    ],
)
def test_the_change_is_listed_and_its_operator_departs_first(new, changes, departs):
    found = compared(new)

    assert listed(found) == changes
    assert (found.first_departure and found.first_departure.op_index) == departs


def test_one_step_in_one_weight_is_seen():
    (change,) = compared(with_data(OLD, OPS[1].inputs[1], one_step)).changes

    assert change.message.startswith("1 of 1,024 values differ")
    assert change.operand == OLD.graphs[0].keys[OPS[1].inputs[1]]


def test_another_numbering_of_the_tensors_is_no_change():
    (graph,) = OLD.graphs

    def turned(indices):
        return tuple(len(graph.tensors) - 1 - index for index in indices)

    ops = tuple(replace(op, inputs=turned(op.inputs), outputs=turned(op.outputs)) for op in OPS)
    ends = {"inputs": turned(graph.inputs), "outputs": turned(graph.outputs)}
    found = compared(with_graph(OLD, tensors=graph.tensors[::-1], ops=ops, **ends))

    assert (found.changes, found.agreement, found.first_departure) == ([], 1, None)


def test_quantizing_changes_no_weights_and_fusing_is_said():
    found = compared(OLD, perceptron(fused=False))

    assert "weights" not in {change.kind for change in found.changes}
    said = [change.message for change in found.changes if change.kind == "operator"]
    assert said == ["the RELU after it is fused"] * 3


def test_agreement_is_numpys_and_gates():
    new = in_int8(perceptron(), X, narrowed={"h2": 0.2})
    old_scores, new_scores = (
        next(iter(run(Target.of(model, "m"), "ref", Scenario(inputs=X)).values()))
        for model in (OLD, new)
    )
    differing = np.flatnonzero(old_scores.argmax(-1) != new_scores.argmax(-1)).tolist()
    found = compared(new, min_agreement=99, labels=old_scores.argmax(-1))

    assert [each.sample for each in found.disagreements] == differing != []
    assert found.agreement == found.new.scores.top1 == 1 - len(differing) / len(X)
    assert found.exit_code == 1


def test_models_that_cannot_be_run_alike_are_listed_and_fail_a_gate():
    shorter = with_graph(OLD, ops=OPS[:3], outputs=OPS[2].outputs)

    assert listed(compared(shorter)) == [("interface", None), *[("operator", None)] * 2]
    assert (compared(shorter).exit_code, compared(shorter, min_agreement=50).exit_code) == (0, 1)


def test_two_builds_fit_on_a_screen_and_their_json_has_every_change(tmp_path):
    for name, model in (("old", OLD), ("new", in_int8(perceptron(seed=1), X))):
        (tmp_path / f"{name}.tflite").write_bytes(Target.of(model, name).content)
    done = workbench("compare", "old.tflite", "new.tflite", "--json=c.json", cwd=tmp_path)

    saved = json.loads((tmp_path / "c.json").read_text())
    assert sum(change["kind"] == "weights" for change in saved["changes"]) == 8
    assert len(done.stdout.splitlines()) <= 24
    assert max(map(len, done.stdout.splitlines())) <= 100


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "mlperf-tiny/vww_96_int8",
        "tflite-micro/dtln_noise_suppression",
        "tflite-micro/keyword_scrambled",
    ],
)
def test_a_real_model_is_itself_but_for_one_planted_step(name):
    old = load_target(corpus(f"models/{name}.tflite"))
    graph = old.model.graphs[0]
    index = max(graph.constants, key=lambda index: graph.tensors[index].size)
    new = Target.of(
        with_data(old.model, index, lambda values: values ^ (values == values.max())), "new"
    )
    found = compare(old, new, Scenario(samples=2))

    assert [(change.kind, change.operand) for change in found.changes] == [
        ("weights", graph.keys[index])
    ]
