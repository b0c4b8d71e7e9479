import json
from dataclasses import replace

import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Op, Quant
from tests.support.cli import workbench
from tests.support.generated_schema import everything
from tests.support.needs import corpus
from workbench.commands.inspect import inspect
from workbench.commands.inspect.summary import summarize
from workbench.inputs.targets import Target
from workbench.support.text import width


def convolution(name="x"):
    builder = GraphBuilder()
    x = builder.input(name, "int8", (1, 8, 6, 1), Quant.of(0.0123456789, -5))
    weights = builder.constant("w", [[[[1]]], [[[2]]]], Quant.of([0.25, 0.5]), "int8")
    y = builder.tensor("y", "int8", (1, 4, 6, 2), Quant.of(2, 7))
    builder.op("CONV_2D", [x, weights, -1], [y], stride_h=2, fused_activation_function="RELU6")
    return Target.of(builder.model([y]), "net")


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_operators_and_operands_take_a_line_each():
    assert {
        "constants 2 bytes of int8",
        "0 CONV_2D #0 #1 - -> #2 [1,4,6,2] stride 2x1 SAME RELU6",
        "#0 x input int8 [1,8,6,1] 0.0123457 -5 48",
        "#1 w const int8 [2,1,1,1] 0.25..0.5 0 2",
        "#2 y output int8 [1,4,6,2] 2 7 48",
    } <= set(lines(inspect(convolution())))


def test_verbose_gives_every_option_and_scale():
    text = " ".join(lines(inspect(convolution(), verbose=True)))
    for expected in ("dilation_w_factor=1", "scale 0.012345679,", "dimension 0, scale 0.25 0.5,"):
        assert expected in text


@pytest.mark.parametrize("verbose", [False, True])
def test_names_cannot_steer_the_terminal_or_widen_a_line(verbose):
    text = inspect(convolution("\x1b[2J" + "漢" * 300), verbose=verbose)
    assert "\x1b" not in text
    assert max(map(width, text.splitlines())) <= 100


@pytest.mark.parametrize("verbose", [False, True])
def test_a_newline_in_a_name_is_spelled_out(verbose):
    assert "a\\n::error::b" in inspect(convolution("a\n::error::b"), verbose=verbose)


def test_the_runtime_version_is_text():
    model = replace(convolution().model, metadata=(("min_runtime_version", b"1.5.0\0\0\0"),))
    shown = lines(inspect(Target.of(model, "net")))
    assert "runtime min_runtime_version 1.5.0; its operators need TFLite 1.14" in shown


def test_a_detectors_outputs_are_named_in_the_order_of_the_model():
    builder = GraphBuilder()
    x = builder.input("x", "float32", [1, 9, 4])
    boxes, classes, scores, total = (builder.tensor(name, "float32", []) for name in "abcd")
    bytes_ = builder.tensor("q", "uint8", [], Quant.of(1))
    results = boxes, classes, scores, total
    builder.ops.append(Op("CUSTOM", (x,), results, custom_code="TFLite_Detection_PostProcess"))
    builder.op("QUANTIZE", [scores], [bytes_])
    target = Target.of(builder.model([bytes_, boxes, total, classes]), "net")
    meanings = [end.meaning for end in summarize(target).outputs]
    assert meanings == ["scores", "boxes", "count", "classes"]
    assert "output 0 (#5) is scores, output 1 (#1) is boxes" in inspect(target)


def test_a_model_from_vela_is_said_to_be_one():
    files = (corpus(f"models/tflite-micro/person_detect{end}.tflite") for end in ("", "_vela"))
    assert ["compiled by Vela" in " ".join(lines(inspect(file))) for file in files] == [False, True]


def test_the_json_has_the_totals(tmp_path):
    (path := tmp_path / "net.tflite").write_bytes(convolution().content)
    shown = workbench("inspect", path, "--json", tmp_path / "net.json").stdout
    report = json.loads((tmp_path / "net.json").read_text())
    assert (report["schema"], report["footprint"]["macs"]) == (1, 4 * 6 * 2)
    assert report["footprint"]["flash_bytes"] == path.stat().st_size
    assert f"48 MACs; on TFLite Micro, {report['footprint']['arena_bytes']:,} bytes" in shown
    assert report["operands"][1]["scales"] == [0.25, 0.5]


def test_every_corpus_model_fits_100_columns():
    for file in corpus("models").rglob("*.tflite"):
        assert max(map(width, inspect(file).splitlines())) <= 100, file


def test_the_command_shows_signatures_and_refuses_a_cut_file(tmp_path):
    (path := tmp_path / "my model.tflite").write_bytes(everything())
    shown = workbench("inspect", path).stdout
    assert "s(in=#0)" in shown and "CUSTOM:Mine" in shown and "blocks in #1" in shown
    path.write_bytes(everything()[:300])
    assert "my model.tflite: the model is truncated" in workbench("inspect", path, expect=2).stderr
