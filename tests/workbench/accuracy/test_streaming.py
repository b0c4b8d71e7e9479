"""Models whose state is in resource variables."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Model, Quant
from tests.support.float_models import dequantized
from tests.support.shipped import shipped
from workbench.commands.compare.comparing import compare
from workbench.commands.diff import diff
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target, load_target

STEP = 1 / 16


def delay(dtype, name):
    """Gives the input of the sample before."""
    quant, graphs = Quant.of(STEP) if dtype == "int8" else None, (GraphBuilder(), GraphBuilder())
    main, first = graphs
    main.op("CALL_ONCE", [], [], init_subgraph_index=1)
    for graph in graphs:
        graph.op("VAR_HANDLE", [], [graph.tensor("", "resource", ())], shared_name=name)
    first.op("ASSIGN_VARIABLE", [0, first.constant("", np.zeros((1, 8), dtype), quant)], [])
    x, y = main.input("x", dtype, (1, 8), quant), main.tensor(name, dtype, (1, 8), quant)
    main.op("READ_VARIABLE", [0], [y])
    main.op("ASSIGN_VARIABLE", [0, x], [])
    return Model((main.model([y]).graphs[0], replace(first.model([]).graphs[0], name="first")))


def test_an_error_that_reaches_the_output_only_through_the_state_is_ranked_as_numpy_has_it():
    x = np.random.default_rng(0).standard_normal((20, 1, 8), np.float32)
    ours, theirs = Target.of(delay("int8", "a"), "q"), Target.of(delay("float32", "b"), "f")
    scenario = Scenario(inputs=x, sequence=True)
    accuracy = diff(ours, "ref", scenario, float_model=theirs, try_advice=False).accuracy

    error = np.rint(x[:-1] / STEP) * STEP - x[:-1]
    snr = pytest.approx(10 * np.log10(np.square(x[:-1]).sum() / np.square(error).sum()), abs=1e-3)
    assert accuracy.unpaired == []
    assert [(culprit.key, culprit.effect_snr_db) for culprit in accuracy.ranking] == [("x", snr)]
    assert accuracy.outputs[0].accumulated.snr_db == snr


@pytest.mark.slow
def test_every_operand_of_a_wake_word_pairs_with_its_float_form_and_with_itself():
    model = load_target(shipped("pymicro-wakeword/okay_nabu"))
    x = np.random.default_rng(0).uniform(0, 20, (12, 1, 3, 40)).astype(np.float32)
    floating, scenario = Target.of(dequantized(model.model), "f"), Scenario(inputs=x, sequence=True)
    accuracy = diff(model, "ref", scenario, float_model=floating, try_advice=False).accuracy

    reads = [row for row in accuracy.operands if row.op == "READ_VARIABLE"]
    assert accuracy.unpaired == []
    assert [finding for finding in accuracy.findings if finding.is_breakage] == []
    assert len(reads) == 6
    assert all(row.key == row.float_key and row.accumulated.snr_db > 10 for row in reads)
    assert compare(model, model, scenario).changes == []
