"""LSTM and SVDF against LiteRT and TFLite Micro, and the sharpness of their float bounds."""

import re

import pytest

from flatbuf.recipe.compiler import compile_text
from kernels_ref.executor import Executor
from tests.support import judging
from tests.support.needs import ROOT, corpus
from tests.support.one_operator import fits, nudged
from tests.support.runtimes import need_runtime
from workbench.commands.run import run_batches
from workbench.inputs.scenario import LITERT_PATHS

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
INTEGER_LSTMS = ("dtln_noise_suppression", "trained_lstm_int8")


def edited(recipe, *changes, extra=""):
    """A shipped recipe with each (pattern, replacement) applied."""
    text = (ROOT / "recipes" / recipe / "test.recipe").read_text()
    for pattern, replacement in changes:
        text, count = re.subn(pattern, replacement, text)
        assert count, pattern
    return compile_text(text + extra).model


def rows(name, code, runtime, **scenario):
    model = corpus(f"models/tflite-micro/{name}.tflite")
    found = [row for row in judging.judge(model, runtime, **scenario) if row.op == code]
    assert found
    return found


@pytest.mark.parametrize("sequence", [False, True])
@pytest.mark.parametrize("runtime", LITERT_PATHS)
@pytest.mark.parametrize(
    ("name", "verdict"), [*((name, "exact") for name in INTEGER_LSTMS), ("trained_lstm", "within")]
)
def test_trained_lstms_match_litert(name, verdict, runtime, sequence):
    found = rows(name, LSTM, runtime, samples=3, sequence=sequence)

    assert {row.verdict for row in found} == {verdict}


@pytest.mark.slow
@pytest.mark.parametrize("name", INTEGER_LSTMS)
def test_trained_lstms_on_tflite_micro_need_its_tables(name):
    found = rows(name, LSTM, need_runtime("micro"), sequence=True)

    assert all(row.rules == ["table_gates"] for row in found)


@pytest.mark.parametrize("sequence", [False, True])
def test_the_overflow_in_keyword_scrambled_is_named_on_litert(sequence):
    for row in rows("keyword_scrambled", "SVDF", "litert", sequence=sequence):
        assert row.verdict == "explained" and row.rules[0] == "wrap32"


def test_an_svdf_that_cannot_overflow_has_no_such_rule_on_litert():
    (row,) = judging.judge("Quant_SVDF_I8_000", sequence=True)

    assert row.verdict == "exact" and "wrap32" not in row.rules


def test_the_peephole_of_litert_has_ties_upward_in_its_vector_loop():
    peephole = """operand {
      name: "peep" type: INT16 shape { dim: 19 }
      filler { tag: "uniform" arg: [-5, 5] } quant { scale: 0.125 zero_point: 0 }
    }"""
    changes = (r"\b12\b", "19"), (r'\["", "", ""\]', '["peep", "peep", "peep"]')
    model = edited("Quant_UnidirectionalSequenceLSTM_I8_000", *changes, extra=peephole)

    assert judging.judge(model, samples=32)[0].rules == ["peephole_up"]


@pytest.mark.slow
def test_a_16x8_lstm_matches_tflite_micro():
    model = edited(
        "Quant_UnidirectionalSequenceLSTM_I8_000",
        (r'(name: "(?:x|y|hidden|inner)" type:) INT8', r"\1 INT16"),
        ("INT32", "INT64"),
        ("0.0213 zero_point: -4", "0.000083 zero_point: 0"),
        ("0.0078125", "0.000031"),
    )

    (row,) = judging.judge(model, need_runtime("micro"), sequence=True)

    assert row.verdict == "exact" and row.error.clipped < 0.1


@pytest.mark.slow
def test_an_svdf_with_an_int8_memory_matches_tflite_micro():
    changes = (
        ("INT16", "INT8"),
        ("0.002 ", "0.02 "),
        ("0.00021 zero_point: 0", "0.05 zero_point: 3"),
    )
    model = edited("Quant_SVDF_I8_000", *changes)

    (row,) = judging.judge(model, need_runtime("micro"), sequence=True)

    assert "double_m32" in row.rules and row.error.clipped < 0.5


@pytest.mark.parametrize(
    "position", [1, 3, 6, 8, 13], ids=["input", "cell", "forget_h", "out_h", "bias"]
)
def test_one_weight_off_by_a_thousandth_is_caught_over_28_steps_on_litert(position):
    model = judging.workload(corpus("models/tflite-micro/trained_lstm.tflite")).job.model
    weights = model.graphs[0].ops[0].inputs[position]

    assert fits(model, model)
    assert not fits(model, nudged(model, weights, 0.001))


@pytest.mark.parametrize(
    ("recipe", "position"),
    [
        *(("Quant_UnidirectionalSequenceLSTM_Dynamic_000", position) for position in (2, 7)),
        ("Quant_SVDF_Dynamic_000", 1),
    ],
)
def test_one_dynamic_range_weight_off_by_a_step_is_caught_on_litert(recipe, position):
    model = edited(recipe)

    assert fits(model, model)
    assert not fits(model, nudged(model, model.graphs[0].ops[0].inputs[position], 1))


def test_the_other_input_quantization_of_litert_does_not_fit():
    recipe = "Quant_UnidirectionalSequenceLSTM_Dynamic_000"

    assert not fits(edited(recipe), edited(recipe, ("inputs: true", "inputs: false")))


def test_a_wrong_cell_state_after_28_steps_on_litert_is_caught():
    path = corpus("models/tflite-micro/trained_lstm.tflite")
    model = judging.workload(path).job.model
    graph, step = model.graphs[0], Executor(model).steps[0]
    two = judging.workload(path, samples=2, sequence=True)
    first, second = (batch.arrays for batch in run_batches(two, judging.runtime("litert")))
    outcomes = step.evaluate({index: first[graph.keys[index]] for index in step.needs}, 1)
    output, cell = step.op.outputs[0], step.op.inputs[19]
    left = second[graph.keys[cell]]

    assert not outcomes[output].mismatches("double", first[graph.keys[output]]).size
    assert not outcomes[cell].mismatches("double", left).size
    assert outcomes[cell].mismatches("double", left + 0.001).size == left.size
