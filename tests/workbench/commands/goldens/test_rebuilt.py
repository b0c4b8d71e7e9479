"""`verify --model`, on the keyword spotter. The oracle is what was done to the copy."""

from dataclasses import replace

import pytest

from flatbuf.model import Quant
from flatbuf.tflite.writer import write_model
from tests.support.needs import corpus
from workbench import InputError, Scenario
from workbench.commands.goldens.recording import record
from workbench.commands.goldens.verifying import verify
from workbench.inputs.targets import load_target

KWS = "models/mlperf-tiny/kws_ref_model.tflite"


@pytest.fixture(scope="module")
def goldens(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rebuilt") / "goldens"
    record(corpus(KWS), folder, "ref", Scenario(samples=2))
    return folder


def rebuilt(change=lambda graph: {}):
    """With other names throughout, and the tensors that `change` gives by index."""
    model = load_target(corpus(KWS)).model
    changed = change(graph := model.graphs[0])
    tensors = (replace(changed.get(i, t), name=f"t{i}") for i, t in enumerate(graph.tensors))
    return write_model(replace(model, graphs=(replace(graph, tensors=tuple(tensors)),)))


def test_a_build_with_other_names_is_identical(goldens):
    report = verify(goldens, ["ref"], model=rebuilt())
    assert report.passed and [row.verdict for row in report.runs[0].produced] == ["exact"] * 13


def test_one_changed_weight_fails_at_its_operator(goldens):
    def one_weight(graph):
        weights = graph.tensors[index := graph.ops[4].inputs[1]]
        data = weights.data.copy()
        data.flat[70] ^= 32
        return {index: replace(weights, data=data)}

    report = verify(goldens, ["ref"], model=rebuilt(one_weight))
    assert not report.passed and report.runs[0].first_fault.op_index == 4


def test_another_input_scale_is_refused(goldens):
    def rescaled(graph):
        (index,) = graph.inputs
        return {index: replace(graph.tensors[index], quant=Quant.of(0.3, 83))}

    with pytest.raises(InputError, match="workbench compare"):
        verify(goldens, ["ref"], model=rebuilt(rescaled))
