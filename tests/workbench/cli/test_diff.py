"""The main job, as a user runs it. The oracle is LiteRT."""

import json

import numpy as np
import pytest

from tests.support import judging
from tests.support.cli import workbench
from tests.support.needs import corpus

MAIN = "Quant_DepthwiseConv2D_I8_000"
POOL = """
operand { name: "x" type: INT8 shape { dim: [1, 4, 4, 2] } quant { scale: 0.5 zero_point: 0 } }
operand { name: "y" type: INT8 shape { dim: [1, %d, 2, 2] } quant { scale: 0.5 zero_point: 0 } }
operation { type: "MaxPool2D" input: "x" output: "y"
  maxpool2d_options { filter_width: 2 filter_height: 2 stride_w: 2 stride_h: 2 } }
input: "x" output: "y"
"""


def diff(folder, *arguments, expect=0):
    done = workbench("diff", *arguments, "--json", "report.json", cwd=folder, expect=expect)
    return done, json.loads((folder / "report.json").read_text())


def test_the_main_recipe_names_each_paths_rule(tmp_path):
    done, report = diff(tmp_path, MAIN)

    assert (report["schema"], report["passed"], report["samples"], report["seed"]) == (
        1,
        True,
        8,
        0,
    )
    outputs = {run["runtime"]: run["operands"][3] for run in report["runs"]}
    assert {name: (row["verdict"], row["delegated"]) for name, row in outputs.items()} == {
        "litert": ("explained", True),
        "litert-builtin": ("explained", False),
        "litert-ref": ("exact", False),
    }
    assert "fp32" in outputs["litert"]["rules"]
    assert outputs["litert-builtin"]["rules"] == ["double_up"]
    for row in outputs.values():
        assert row["error"]["rms_steps"] == pytest.approx(12**-0.5, abs=0.002)
        assert (row["introduced"]["elements"], len(row["channels"])) == (8 * 26 * 26 * 64, 64)
    x, weights, *_ = report["runs"][0]["operands"]
    assert (x["role"], x["range"]["used"]) == ("input", 1)
    assert weights["quantization_error"]["max_steps"] <= 0.5
    assert done.stdout.startswith("PASS")
    assert report["warnings"] == []


def test_require_exact_fails_on_a_named_rule(tmp_path):
    diff(tmp_path, MAIN, "--runtime", "litert-builtin", "--require", "exact", expect=1)


def test_the_all_zero_trap_is_warned_of(tmp_path):
    done, _ = diff(tmp_path, MAIN, "--runtime", "ref", "--fillers", "tflchef")
    assert "constant output proves little" in done.stderr


def test_a_mostly_clipped_output_is_warned_of(tmp_path):
    (tmp_path / "tight.recipe").write_text(
        'operand { name: "x" type: FLOAT32 shape { dim: 50 } }'
        'operand { name: "y" type: INT8 shape { dim: 50 } quant { scale: 0.001 zero_point: 0 } }'
        'operation { type: "Quantize" input: "x" output: "y" } input: "x" output: "y"'
    )
    done, _ = diff(tmp_path, "tight.recipe", "--runtime", "ref")
    assert "mostly clipped output" in done.stderr


def test_a_dump_passes_until_one_element_is_moved(tmp_path):
    workbench("run", MAIN, "--runtime", "litert", "--all", "--samples", 2, "-o", tmp_path / "a.npz")
    _, report = diff(tmp_path, MAIN, "--runtime", "dump:a.npz")
    assert report["samples"] == 2

    arrays = dict(np.load(tmp_path / "a.npz"))
    at = np.flatnonzero(np.abs(arrays["Identity"].astype(int)) < 100)[1000]
    arrays["Identity"].reshape(-1)[at] += 1
    np.savez(tmp_path / "b.npz", **arrays)
    done, report = diff(tmp_path, MAIN, "--runtime", "dump:b.npz", expect=1)
    assert report["runs"][0]["operands"][3]["verdict"] == "unexplained"
    assert "operator 0 DEPTHWISE_CONV_2D" in done.stdout


def test_sample_k_is_the_same_for_every_count_and_runtime(tmp_path):
    for runtime, samples in (("ref", 2), ("litert-ref", 5)):
        options = "--runtime", runtime, "--samples", samples, "--seed", 7, "--all"
        workbench("run", MAIN, *options, "-o", tmp_path / f"{samples}.npz")
    few, more = np.load(tmp_path / "2.npz"), np.load(tmp_path / "5.npz")
    assert sorted(few) == ["Identity", "x"]
    assert all((few[key] == more[key][:2]).all() for key in few)


def test_float_samples_are_quantized_and_the_report_says_so(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(1, 28, 28, 64)))
    done, report = diff(tmp_path, MAIN, "--runtime", "ref", "--input", "x.npy")
    assert (report["samples"], report["seed"]) == (1, None)
    assert any("quantized" in note and '"x"' in note for note in report["notes"])
    assert '"x"' in done.stdout


def test_a_refusal_is_exit_3_and_the_other_runs_are_kept(tmp_path):
    model = corpus("models/tflite-micro/person_detect.tflite")
    options = "--runtime", "litert", "--runtime", "ref", "--samples", 1
    _, report = diff(tmp_path, model, *options, expect=3)
    assert [run["status"] for run in report["runs"]] == ["failed", "ok"]
    assert "quantized_dimension" in report["runs"][0]["message"]


@pytest.mark.parametrize("command", [["diff"], ["run", "--runtime", "litert", "-o", "out.npz"]])
def test_a_wrong_declared_shape_names_both_shapes(tmp_path, command):
    (tmp_path / "pool.recipe").write_text(POOL % 3)
    done = workbench(*command, "pool.recipe", cwd=tmp_path, expect=2)
    assert all(part in done.stderr for part in ("pool.recipe", "[1, 2, 2, 2]", "[1, 3, 2, 2]"))
    assert not (tmp_path / "out.npz").exists()


def test_an_input_can_be_resized(tmp_path):
    (tmp_path / "pool.recipe").write_text(POOL % 2)
    _, report = diff(tmp_path, "pool.recipe", "--shape", "3,6,8,2")
    assert [run["operands"][1]["shape"] for run in report["runs"]] == [[3, 3, 4, 2]] * 3


def test_a_signature_is_chosen_by_key_and_the_others_are_named(tmp_path):
    model = corpus("models/ai-edge-quantizer/two_signatures_a8w8.tflite")
    _, first = diff(tmp_path, model, "--runtime", "litert")
    _, second = diff(tmp_path, model, "--runtime", "litert", "--signature", "multiply")
    assert "multiply" in first["warnings"][0]
    assert {row["subgraph"] for row in second["runs"][0]["operands"]} == {1}
    assert "MUL" in [row.get("op") for row in second["runs"][0]["operands"]]


def test_recipes_here_hide_the_shipped_ones(tmp_path):
    folder = tmp_path / "recipes" / MAIN
    folder.mkdir(parents=True)
    (folder / "test.recipe").write_text("# Mine\n" + POOL % 2)
    assert workbench("list", MAIN, cwd=tmp_path).stdout.split() == [MAIN, "Mine"]
    workbench("compile", MAIN, cwd=tmp_path)
    assert (tmp_path / "build" / f"{MAIN}.tflite").stat().st_size < 1000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Quant_DepthwiseConv2d_i8_000"], f'Did you mean "{MAIN}"'),
        (["absent.tflite"], "absent.tflite: no such file"),
        (["."], "has no test.recipe"),
        ([MAIN, "--runtime", "litter"], 'Did you mean "litert"'),
        ([MAIN, "--shape", "1,a"], "positive sizes"),
        ([MAIN, "--shape", "z=1,2"], "Its inputs are: x"),
        ([MAIN, "--shape", "1,99999,99999,64"], "limit"),
        ([MAIN, "--signature", "other"], "no signature"),
        ([MAIN, "--samples", "0"], "--samples"),
    ],
)
def test_bad_usage_is_exit_2_with_a_way_out(tmp_path, arguments, message):
    assert message in workbench("diff", *arguments, cwd=tmp_path, expect=2).stderr


@pytest.mark.parametrize(
    "command", [["diff", "--json"], ["run", "-o"], ["explain", "--operand", "y", "--json"]]
)
def test_no_result_replaces_the_target(tmp_path, command):
    (tmp_path / "pool.recipe").write_text(POOL % 2)
    done = workbench(*command, "pool.recipe", "./pool.recipe", cwd=tmp_path, expect=2)
    assert "being read" in done.stderr
    assert (tmp_path / "pool.recipe").read_text() == POOL % 2


def suggested(done):
    """The first `explain` command of a report, as arguments."""
    lines = done.stdout.replace("\\\n", "").splitlines()
    return next(line.split()[1:] for line in lines if "workbench explain" in line)


def test_the_suggested_command_shows_the_run_and_the_samples_at_fault(tmp_path):
    arrays = {key: x.copy() for key, x in judging.tensors(MAIN, samples=2, seed=7).items()}
    np.savez(tmp_path / "good.npz", **arrays)
    arrays["Identity"][1, 0, 2, 3, 4] ^= 16
    np.savez(tmp_path / "bad.npz", **arrays)

    done = workbench(
        "diff", MAIN, "--runtime=ref", "--against=dump:bad.npz", cwd=tmp_path, expect=1
    )
    assert "[0,2,3,4] of sample 1" in workbench(*suggested(done), cwd=tmp_path).stdout

    options = "--runtime=litert", "--against=dump:good.npz"
    done, report = diff(tmp_path, MAIN, *options)
    worst = next(row["worst"] for row in report["runs"][0]["operands"] if "op" in row)
    index = ",".join(map(str, worst["index"]))
    where = f"--sample={worst['sample']}", f"--index={index}"
    assert "under double" in workbench(*suggested(done), *where, cwd=tmp_path).stdout


def test_the_readmes_recipe_has_one_note_on_fillers_and_no_cut_name():
    shown = workbench("diff", MAIN, "--runtime=ref")
    text = shown.stdout + shown.stderr
    assert text.count("tflchef") == 1
    assert "..." not in text and "\n  resource\n" in text
