"""The devices are LiteRT on a model that is spoilt behind the workbench's back."""

import json
import shlex
import sys
from dataclasses import replace

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.errors import InputError
from flatbuf.model import Quant
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from tests.support import judging
from tests.support.cli import workbench
from workbench.commands.bisection import command
from workbench.commands.bisection.command import bisect
from workbench.commands.bisection.terminal import render
from workbench.inputs.job import Job
from workbench.inputs.scenario import Scenario
from workbench.runtimes.base import Runtime
from workbench.runtimes.failures import Refusal

OPERATORS = 16


def network():
    """Dense layers, and every fourth operator adds the value from four operators before."""
    rng, graph, quant = np.random.default_rng(0), GraphBuilder(), Quant.of(0.0517, -3)
    x = skip = graph.input("x", "int8", (4, 16), quant)
    for at in range(OPERATORS):
        y = graph.tensor(f"t{at}", "int8", (4, 16), quant)
        if at % 4 == 3:
            graph.op("ADD", [x, skip], [y])
            skip = y
        else:
            w = graph.constant(f"w{at}", rng.integers(-127, 128, (16, 16), "i1"), Quant.of(0.00283))
            b = rng.integers(-9000, 9000, 16, "i4")
            graph.op(
                "FULLY_CONNECTED",
                [x, w, graph.constant(f"b{at}", b, Quant.of(0.0517 * 0.00283))],
                [y],
            )
        x = y
    return write_model(graph.model([x]))


def without_bias(model, *names):
    graph = model.graphs[0]
    tensors = [replace(t, data=t.data * 0) if t.name in names else t for t in graph.tensors]
    return replace(model, graphs=(replace(graph, tensors=tuple(tensors)),))


class Spoilt(Runtime):
    name = "spoilt"

    def __init__(self, spoil):
        self._spoil = spoil

    def open(self, job):
        assert not job.every_operand
        model = self._spoil(job.model)
        return judging.runtime("litert").open(Job(model, write_model(model), every_operand=False))


@pytest.fixture
def bisected(monkeypatch):
    def bisected(spoil, **options):
        monkeypatch.setattr(command, "open_runtime", lambda name, timeout: Spoilt(spoil))
        return bisect(network(), "spoilt", **options)

    return bisected


def outputs(model):
    return {model.graphs[0].keys[index] for index in model.graphs[0].outputs}


@pytest.mark.parametrize(
    "wrong", [[2, 9], *(pytest.param([at], marks=pytest.mark.slow) for at in (0, 5, 14))]
)
def test_the_first_wrong_operator_is_found_in_about_log_n_runs(bisected, wrong):
    found = bisected(lambda model: without_bias(model, *(f"b{at}" for at in wrong)))
    assert (found.status, found.op_index, found.wrong_alone) == ("wrong", wrong[0], True)
    assert (found.culprit.cause, found.culprit.operand) == ("dropped-bias", f"t{wrong[0]}")
    assert found.runs <= 6


def test_a_sound_runtime_takes_one_run(bisected):
    found = bisected(lambda model: model)
    assert (found.passed, found.runs, found.op_index) == (True, 1, None)


def test_a_fault_that_tapping_hides_is_found_and_said_to_need_its_neighbour(bisected):
    def fused(model):
        graph = model.graphs[0]
        is_inner = "t8" in {graph.keys[i] for i in graph.producers} - outputs(model)
        return without_bias(model, "b9") if is_inner else model

    found = bisected(fused)
    assert (found.op_index, found.wrong_alone) == (9, False)
    assert "suspect a fusion" in " ".join(" ".join(render(found)).split())


@pytest.mark.slow
def test_a_cut_that_is_refused_is_passed_over(bisected):
    def choosy(model):
        if "t7" in outputs(model):
            raise Refusal("no such output")
        return without_bias(model, "b2")

    found = bisected(choosy)
    assert found.op_index == 2
    assert "Cut after operator 7: no such output" in found.warnings


def test_a_search_that_is_cut_short_gives_the_stretch(bisected):
    found = bisected(lambda model: without_bias(model, "b9"), max_runs=2)
    assert (found.status, found.op_index, found.runs) == ("wrong", None, 2)
    assert "8 to 15 is wrong" in next(render(found))


@pytest.mark.slow
def test_by_hand_each_step_writes_a_model_and_takes_its_dump(tmp_path):
    for step in range(7):
        found = bisect(network(), by_hand=tmp_path)
        if found.status != "waiting":
            break
        assert not found.passed
        folder = tmp_path / found.next_folder
        model = without_bias(read_model((folder / "model.tflite").read_bytes(), "m"), "b6")
        graph, x = model.graphs[0], np.fromfile(folder / "inputs.bin", "i1").reshape(-1, 4, 16)
        assert (np.load(folder / "inputs.npz")["x"] == x).all()
        values = judging.tensors(model, "litert", {graph.inputs[0]: x})
        answer = {graph.keys[index]: values[graph.keys[index]] for index in graph.outputs}
        if step % 2:
            np.savez(folder / "outputs.npz", **answer)
        else:
            np.stack(list(answer.values()), axis=1).tofile(folder / "outputs.bin")
    assert (found.op_index, found.runs) == (6, 5)
    (tmp_path / "whole/outputs.bin").write_bytes(b"short")
    with pytest.raises(InputError, match="5 bytes, but the outputs take 64 for each of 8"):
        bisect(network(), by_hand=tmp_path)
    with pytest.raises(InputError, match="another model or other samples"):
        bisect(network(), scenario=judging.Scenario(seed=1), by_hand=tmp_path)


@pytest.mark.parametrize(("runtime", "message"), [(None, "either"), ("dump:a.npz", "--by-hand")])
def test_a_runtime_that_cannot_be_run_again_is_refused(runtime, message):
    with pytest.raises(InputError, match=message):
        bisect(network(), runtime)


@pytest.mark.slow
def test_a_program_behind_exec_from_the_command_line(tmp_path):
    (tmp_path / "net.tflite").write_bytes(network())
    graph = read_model(network(), "m").graphs[0]
    bias = graph.tensors[graph.keys.index("b10")].data.tobytes()
    (tmp_path / "board.py").write_text(
        "import pathlib, runpy, sys\n"
        "model = pathlib.Path(sys.argv[1])\n"
        f"model.write_bytes(model.read_bytes().replace({bias!r}, bytes({len(bias)})))\n"
        "runpy.run_path('examples/exec/run_litert.py')\n"
    )
    board = f"exec:{shlex.join([sys.executable, str(tmp_path / 'board.py')])}"
    done = workbench(
        "bisect",
        tmp_path / "net.tflite",
        "--runtime",
        board,
        "--json",
        tmp_path / "b.json",
        expect=1,
    )
    assert "The first wrong operator is 10 FULLY_CONNECTED" in done.stdout
    saved = json.loads((tmp_path / "b.json").read_text())
    assert (saved["schema"], saved["op_index"], saved["runs"]) == (1, 10, 6)


def test_a_pass_on_a_constant_output_comes_with_a_warning():
    found = bisect(network(), "ref", Scenario(inputs=np.zeros((2, 4, 16), "i1")))
    assert found.passed and any("constant output" in text for text in found.warnings)
