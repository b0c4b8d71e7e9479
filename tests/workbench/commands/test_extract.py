"""The oracle is LiteRT, driven by the reproducer's own script."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from flatbuf.tflite.writer import write_model
from tests.support import judging
from tests.support.cli import workbench
from tests.support.needs import corpus
from workbench.inputs.library import SHIPPED
from workbench.inputs.targets import load_target
from workbench.reduce.extraction import isolate

MAIN = "Quant_DepthwiseConv2D_I8_000"


def reproduce(folder, site):
    """Run the script where only LiteRT and NumPy can be imported."""
    site.mkdir()
    for name in ("numpy", "ai_edge_litert"):
        package = Path(find_spec(name).origin).parent
        for path in package.parent.glob(f"{name}*"):
            (site / path.name).symlink_to(path)
    command = [sys.executable, "-S", folder / "reproduce.py"]
    return subprocess.run(
        command, env={"PYTHONPATH": site}, capture_output=True, text=True, cwd=site
    )


def test_xnnpacks_difference_in_resnet_shrinks_and_reproduces_without_the_workbench(tmp_path):
    model, folder = corpus("models/mlperf-tiny/pretrainedResnet_quant.tflite"), tmp_path / "a b"
    workbench("extract", model, "--operand", "#23", "--runtime", "litert", "-o", folder)

    graph = load_target(folder / "model.tflite").model.graphs[0]
    assert [op.code for op in graph.ops] == ["CONV_2D"]
    assert graph.tensors[graph.ops[0].inputs[1]].size <= 64
    assert load_target(folder).content == (folder / "model.tflite").read_bytes()
    done = reproduce(folder, tmp_path / "site")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert "equals the one that was observed" in done.stdout
    (expected,) = np.load(folder / "expected.npz").values()
    options = "--input", "input.npz", "--runtime", "litert-ref", "-o", tmp_path / "ref.npz"
    workbench("run", ".", *options, cwd=folder)
    assert (next(iter(np.load(tmp_path / "ref.npz").values())) == expected).all()


def test_a_dump_is_extracted_with_its_real_inputs(tmp_path):
    arrays = {key: x.copy() for key, x in judging.tensors(MAIN, samples=3).items()}
    arrays["Identity"][1, 0, 2, 3, 4] ^= 16
    np.savez(tmp_path / "dump.npz", **arrays)
    options = "--operand", "Identity", "--runtime", "dump:dump.npz", "-o", "repro"
    workbench("extract", MAIN, *options, cwd=tmp_path)

    folder = tmp_path / "repro"
    assert (np.load(folder / "input.npz")["x"] == arrays["x"][1]).all()
    wrong = (
        np.load(folder / "observed.npz")["Identity"] != np.load(folder / "expected.npz")["Identity"]
    )
    assert np.argwhere(wrong).tolist() == [[0, 0, 2, 3, 4]]
    assert json.loads((folder / "case.json").read_text())["verdict"] == "unexplained"
    assert reproduce(folder, tmp_path / "site").returncode == 0


def test_a_wrap_around_shrinks_to_one_vector_and_stays_a_wrap_around():
    builder = GraphBuilder()
    inputs = [builder.input(name, "int8", (3, 5, 19), Quant.of(0.1)) for name in "ab"]
    y = builder.tensor("y", "int8", (3, 5, 19), Quant.of(0.0005))
    builder.op("ADD", inputs, [y], version=2)
    done = isolate(judging.workload(builder.model([y])), "y", judging.runtime("litert-builtin"))
    row = done.evidence.row
    assert (row.verdict, row.introduced.max_steps) == ("unexplained", 255)
    assert row.introduced.elements <= 20


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe", sorted(SHIPPED.glob("*/test.recipe")), ids=lambda p: p.parent.name
)
def test_any_difference_on_xnnpack_survives_shrinking(recipe):
    work = judging.workload(recipe, samples=3, sequence=True)
    rows = judging.judge(recipe, "litert", samples=3, sequence=True)
    row = next((row for row in rows if row.differs), rows[-1])
    done = isolate(work, row.key, judging.runtime("litert"))
    assert done.evidence.row.differs == row.differs
    assert done.evidence.row.op == row.op


def test_nothing_is_overwritten_unasked(tmp_path):
    command = "extract", MAIN, "--operand", "Identity", "--samples", 1, "-o"
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes").write_text("keep")
    workbench(*command, "mine", "--force", cwd=tmp_path, expect=2)
    workbench(*command, "repro", cwd=tmp_path)
    assert "--force" in workbench(*command, "repro", cwd=tmp_path, expect=2).stderr
    workbench(*command, "repro", "--force", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine", "repro"]
    assert (tmp_path / "mine" / "notes").read_text() == "keep"


def test_a_faulty_float_reproducer_passes_on_a_correct_runtime(tmp_path):
    name = "Quant_Conv2D_F16_000"
    arrays = {key: x.copy() for key, x in judging.tensors(name, "litert", samples=2).items()}
    arrays["y"].reshape(-1)[5] += 0.01
    np.savez(tmp_path / "dump.npz", **arrays)
    options = "--operand", "y", "--runtime", "dump:dump.npz", "-o", "repro"
    workbench("extract", name, *options, cwd=tmp_path)

    folder = tmp_path / "repro"
    expected, observed, allowed = (
        np.load(folder / f"{file}.npz")["y"] for file in ("expected", "observed", "allowed")
    )
    assert np.flatnonzero(abs(observed - expected) > allowed).tolist() == [5]
    assert reproduce(folder, tmp_path / "site").returncode == 0
    (folder / "allowed.npz").unlink()
    assert reproduce(folder, tmp_path / "bit for bit").returncode == 1


def test_the_reproducer_takes_names_that_are_not_utf8(tmp_path):
    builder = GraphBuilder()
    x = builder.input("caf\udce9", "int8", (1, 4), Quant.of(0.1))
    y = builder.tensor("y\udcff", "int8", (1, 4), Quant.of(0.1))
    builder.op("RELU", [x], [y], version=2)
    (tmp_path / "m.tflite").write_bytes(write_model(builder.model([y])))
    workbench("extract", "m.tflite", "--operand=#1", "-o", "repro", cwd=tmp_path)
    done = reproduce(tmp_path / "repro", tmp_path / "site")
    assert (done.returncode, done.stderr.count("Traceback")) == (0, 0), done.stderr
