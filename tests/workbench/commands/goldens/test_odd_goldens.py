"""Replays that go wrong in part, and recordings of unusual targets. The oracle is LiteRT."""

import json
from dataclasses import replace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from tests.support import judging
from tests.support.layers import two_layers
from workbench.commands.goldens.recording import record
from workbench.commands.goldens.verifying import verify
from workbench.inputs.recipe_saving import save_recipe
from workbench.inputs.targets import Target, load_target
from workbench.judging.gate import Gate
from workbench.reports import html, junit, markdown, terminal
from workbench.support.errors import InputError


def in_two_blocks(model, folder):
    manifest = {"schema": 1, "blocks": [{"name": n, "operators": [i]} for i, n in enumerate("ab")]}
    (folder / "blocks.json").write_text(json.dumps(manifest))
    record(Target.of(model, "model"), folder / "g", blocks=folder / "blocks.json")
    return folder / "g"


def test_a_block_that_the_runtime_refuses_does_not_cost_the_others(tmp_path):
    graph = GraphBuilder()
    x, y, z = (
        add(name, "int8", [6], Quant.of(0.1))
        for add, name in ((graph.input, "x"), (graph.tensor, "y"), (graph.tensor, "z"))
    )
    graph.op("ADD", [x, x], [y])
    graph.op("MUL", [y, x], [z])
    graph.ops[0] = replace(graph.ops[0], version=99)

    report = verify(in_two_blocks(graph.model([z]), tmp_path), ["litert-ref"], blocks=["*"])

    results, failure = report.runs
    assert [row.verdict for row in results.produced] == ["unchecked", "exact"]
    assert failure.message.startswith('Blocks that failed: "a".')
    assert report.exit_code == 3
    forms = terminal.render(report), html.render(report), markdown.render([report])
    assert all("failed in part" in form for form in forms)
    assert 'errors="1"' in junit.render([report])


def test_a_tolerance_for_one_block_is_no_stranger_to_the_others(tmp_path):
    gate = Gate(tolerances=["1", "hidden=2", "nowhere=3"])
    report = verify(in_two_blocks(two_layers(), tmp_path), ["ref"], gate, blocks=["*"])
    assert ["nowhere" in text for text in report.warnings if "tolerance" in text] == [True]


def test_a_dump_is_verified_whole_since_a_block_has_other_indices(tmp_path):
    goldens = in_two_blocks(two_layers(), tmp_path)
    np.savez(tmp_path / "d.npz", **{"6": judging.tensors(two_layers())["y"]})
    dump = [f"dump:{tmp_path / 'd.npz'}"]
    hidden, y = verify(goldens, dump).runs[0].produced
    assert (hidden.verdict, y.name, y.accumulated.elements) == ("unchecked", "y", 8 * 24 * 19)
    with pytest.raises(InputError, match="cannot run a block alone"):
        verify(goldens, dump, blocks=["b"])


def test_a_model_without_operators_has_no_block_to_replay(tmp_path):
    graph = GraphBuilder()
    record(Target.of(graph.model([graph.input("x", "int8", [3])]), "empty"), tmp_path / "g")
    assert verify(tmp_path / "g", ["litert"], blocks=["*"]).passed


def test_the_recorded_recipe_compiles_to_the_recorded_model(tmp_path):
    model = load_target("Quant_Conv2D_I8_000").model
    saved = save_recipe(model, tmp_path / "source" / "samples.recipe")
    assert saved.files
    goldens = tmp_path / "g"

    receipt = record(tmp_path / "source" / "samples.recipe", goldens).receipt

    assert {f"recipe/{name}" for name in saved.files} < {link.file for link in receipt.chain}
    again = load_target(goldens / "recipe" / "samples.recipe")
    assert again.content == (goldens / "model.tflite").read_bytes()


def test_a_block_that_only_unpacks_weights_goes_with_their_reader(tmp_path):
    goldens = in_two_blocks(load_target("Quant_FullyConnected_WeightOnly_000").model, tmp_path)
    report = verify(goldens, ["litert"], blocks=["*"])
    assert (report.passed, [block.name for block in report.blocks]) == (True, ["b"])
    with pytest.raises(InputError, match="only unpacks"):
        verify(goldens, ["litert"], blocks=["a"])
