"""The oracles are hashlib, the safetensors library, LiteRT and a C compiler."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from tests.support import judging
from tests.support.cli import workbench
from tests.support.layers import two_layers
from tests.support.needs import corpus, need
from tests.support.runtimes import need_runtime
from workbench.commands.goldens import shards
from workbench.commands.goldens.recording import record
from workbench.commands.goldens.verifying import verify
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target
from workbench.judging.gate import Gate
from workbench.support.errors import InputError, RuntimeFailure

MAIN = "Quant_DepthwiseConv2D_I8_000"
RECIPE = "recipe/test.recipe"
TWO = Scenario(samples=2)
EXACT = Gate(require="exact")
LAYERS = Target.of(two_layers(), "layers")


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("goldens") / "main"
    workbench("record", MAIN, "--samples", 2, "--c-header", "Identity", "-o", folder)
    return folder


@pytest.fixture
def goldens(original, tmp_path):
    return shutil.copytree(original, tmp_path / "main")


def test_the_receipt_chains_recipe_model_and_fixtures(goldens):
    receipt = json.loads((goldens / "receipt.json").read_text())
    previous = ""
    for link in receipt["chain"]:
        assert link["sha256"] == hashlib.sha256((goldens / link["file"]).read_bytes()).hexdigest()
        text = f"{previous}\n{link['file']}\n{link['sha256']}\n"
        previous = hashlib.sha256(text.encode()).hexdigest()
        assert link["chained"] == previous
    assert [link["file"] for link in receipt["chain"][:2]] == [RECIPE, "model.tflite"]
    assert (receipt["seed"], receipt["cases"], receipt["runtime"]) == (0, 2, "ref")
    (operator,) = receipt["arithmetic"]
    assert "double" in operator["rules"]
    assert 100_000 < operator["accumulator_bound"] < 2**24
    recorded, litert = (
        load_file(goldens / "operands/00000.safetensors"),
        judging.tensors(MAIN, samples=2),
    )
    assert recorded.keys() == litert.keys()
    assert all((recorded[key] == litert[key]).all() for key in litert)


def test_recording_twice_gives_the_same_bytes(goldens, tmp_path):
    record(MAIN, tmp_path / "again", scenario=TWO, headers=["Identity"])
    assert contents(tmp_path / "again") == contents(goldens)


@pytest.mark.parametrize("damage", ["change", "remove"])
@pytest.mark.parametrize(
    "name",
    [RECIPE, "model.tflite", "blocks.json", "operands/00000.safetensors", "receipt.json"],
)
def test_a_changed_or_missing_file_is_named(goldens, name, damage):
    content = (goldens / name).read_bytes()
    (goldens / name).unlink()
    if damage == "change":
        edited = content.replace(b'"seed": 0', b'"seed": 1')
        (goldens / name).write_bytes(edited if name == "receipt.json" else content + b" ")
    with pytest.raises(InputError, match=name):
        verify(goldens, ["ref"])


def test_verify_on_the_command_line(goldens):
    exact = "verify", goldens, "--require", "exact", "--runtime"
    workbench(*exact, "litert-ref")
    done = workbench(*exact, "litert", expect=1)
    assert "DEPTHWISE_CONV_2D" in done.stdout
    assert "fp32" in done.stdout
    workbench("verify", goldens, "--runtime", "litert")
    (goldens / "model.tflite").unlink()
    assert "model.tflite is missing" in workbench(*exact, "litert", expect=2).stderr


def test_exact_means_identical_to_the_recording_and_not_to_the_reference(tmp_path):
    record(LAYERS, tmp_path / "g", "litert")
    report = verify(tmp_path / "g", ["litert", "ref"], EXACT)
    assert [run.verdict for run in report.runs] == ["exact", "explained"]


def test_a_block_starts_from_its_recorded_inputs(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_BYTES", 1)
    manifest = {"schema": 1, "blocks": [{"name": n, "operators": [i]} for i, n in enumerate("ab")]}
    (tmp_path / "blocks.json").write_text(json.dumps(manifest))
    done = record(
        LAYERS, tmp_path / "g", scenario=Scenario(samples=70), blocks=tmp_path / "blocks.json"
    )
    assert len(done.receipt.shards) == 2

    whole, apart, second = (
        verify(tmp_path / "g", ["litert"], blocks=names).runs[0] for names in ([], ["*"], ["b"])
    )

    assert [(r.index, r.role) for r in apart.operands] == [
        (r.index, r.role) for r in whole.operands
    ]
    assert whole.produced[1].accumulated.mismatches > whole.produced[1].introduced.mismatches
    assert apart.produced[1].accumulated == apart.produced[1].introduced
    assert second.produced == apart.produced[1:]
    with pytest.raises(InputError, match="no block"):
        verify(tmp_path / "g", ["ref"], blocks=["c"])


@pytest.mark.parametrize(
    ("name", "scenario"),
    [
        ("Quant_UnidirectionalSequenceLSTM_I8_000", Scenario(samples=3, sequence=True)),
        (MAIN, Scenario(samples=2, shapes={"": (2, 5, 6, 64)})),
    ],
)
def test_state_and_sizes_are_replayed_as_recorded(tmp_path, name, scenario):
    record(name, tmp_path / "g", scenario=scenario)
    assert verify(tmp_path / "g", ["litert-ref"], EXACT).passed
    assert verify(tmp_path / "g", ["litert-ref"], EXACT, blocks=["*"]).passed


def test_a_receipt_can_name_its_parent(goldens, tmp_path):
    child = record(LAYERS, tmp_path / "child", parent=goldens).receipt
    assert child.parent == json.loads((goldens / "receipt.json").read_text())["digest"]
    assert verify(tmp_path / "child", ["ref"], parent=goldens).passed
    with pytest.raises(InputError, match="as its parent"):
        verify(goldens, ["ref"], parent=tmp_path / "child")


def test_earlier_goldens_survive_whatever_stops_a_recording(goldens):
    def interrupt(done, total):
        raise KeyboardInterrupt

    before = contents(goldens.parent)
    with pytest.raises(InputError, match="--force"):
        record(LAYERS, goldens)
    with pytest.raises(KeyboardInterrupt):
        record(LAYERS, goldens, overwrite=True, progress=interrupt)
    with pytest.raises(RuntimeFailure):
        record(LAYERS, goldens, f"litert@venv:{goldens}", overwrite=True)
    assert contents(goldens.parent) == before
    assert record(LAYERS, goldens, overwrite=True).receipt.name == "layers"


def test_goldens_of_format_1_still_verify():
    assert verify(Path(__file__).with_name("format_1"), ["litert-ref"], EXACT).passed


FIRMWARE = """
#include "op0.h"
int main(void) {
    int wrong = 0;
    for (int k = 0; k < OP0_SAMPLES; k++)
        for (int i = 0; i < 26 * 26 * 64; i++) {
            int c = i % 64, column = i / 64 % 26, row = i / 64 / 26;
            int64_t acc = op0_input2[c];
            for (int t = 0; t < 9; t++) {
                int x = op0_input0[k][((row + t / 3) * 28 + column + t % 3) * 64 + c];
                acc += (x - op0_input0_zero_point[0]) * op0_input1[t * 64 + c];
            }
            int64_t high = (acc * op0_multiplier[c] + (1 << 30)) >> 31;
            int bits = -op0_shift[c];
            int64_t y = (high - (high < 0) + (1 << (bits - 1))) >> bits;
            y += op0_output0_zero_point[0];
            y = y < op0_clamp[0] ? op0_clamp[0] : y > op0_clamp[1] ? op0_clamp[1] : y;
            wrong += y != op0_output0[k][i];
        }
    return wrong != 0 || OP0_STRIDE_W != 1;
}
"""


def compiled(folder, source):
    need(shutil.which("cc"), "a C compiler")
    (folder / "main.c").write_text(source)
    flags = "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"
    subprocess.run(["cc", *flags, "main.c", "-o", "main"], cwd=folder, check=True)
    return subprocess.run([folder / "main"]).returncode


def test_a_kernel_in_c_reproduces_the_headers_vectors(goldens):
    assert compiled(goldens, FIRMWARE) == 0


def test_a_name_cannot_break_out_of_the_headers_comments(tmp_path):
    name = "*/ #error x ???/\\n/* é"
    (tmp_path / "a.recipe").write_text(
        f'operand {{ name: "{name}" type: FLOAT32 shape {{ dim: 9 }} }}'
        'operand { name: "y" type: FLOAT32 shape { dim: 9 } }'
        f'operation {{ type: "Log" input: "{name}" output: "y" }} input: "{name}" output: "y"'
    )
    record(tmp_path / "a.recipe", tmp_path / "g", headers=["y"])
    assert compiled(tmp_path / "g", '#include "op0.h"\nint main(void) { return OP0_SAMPLES; }') == 8


@pytest.mark.slow
def test_x86_goldens_hold_on_the_emulated_pis_reference_path_but_not_on_xnnpack(tmp_path):
    need_runtime("litert@qemu:pi4")
    model = corpus("models/mlperf-tiny/pretrainedResnet_quant.tflite")
    workbench("record", model, "--runtime", "litert-ref", "-o", tmp_path / "g")
    exact = "verify", tmp_path / "g", "--require", "exact", "--runtime"
    workbench(*exact, "litert-ref@qemu:pi4")
    done = workbench(*exact, "litert@qemu:pi4", expect=1)
    assert "operator 0 CONV_2D" in done.stdout
    assert "fp32" in done.stdout
