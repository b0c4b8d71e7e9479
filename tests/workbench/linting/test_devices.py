"""`lint --for`. test_real_devices.py holds the tables to the runtimes themselves."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from flatbuf.errors import InputError
from flatbuf.model import Model
from flatbuf.tflite.writer import write_model
from tests.support.cli import workbench
from tests.support.device_faults import FORMS
from tests.support.lint_cases import DYNAMIC, conv
from tests.support.linting import Q, X, edited, layer, linted, operator
from tests.support.needs import corpus
from workbench.linting.devices import faults_on, obstacles, parse_device, refusals
from workbench.linting.devices.ethos import VelaRefusal
from workbench.linting.run import lint
from workbench.linting.terminal import render

PER_CHANNEL = layer(w=Q([0.25, 0.5]))
HYBRID = conv(x=None, y=None, types=DYNAMIC)
UINT8 = layer(types="uint8 uint8 int32 uint8", weights=np.eye(2))
OUTSIDE = replace(layer(), external_data=True)
WIDENING = operator("QUANTIZE", [X], X, y_type="int16", version=2)
BESIDE = replace(layer(), side_files=(Path("weights.bin"),))


def outcomes(model, device):
    return [finding.figures["outcome"] for finding in obstacles(model, parse_device(device))]


@pytest.mark.parametrize(
    ("model", "device", "outcome", "device_that_runs_it"),
    [
        (PER_CHANNEL, "tflite:2.9", "wrong", "tflite:2.10"),
        (WIDENING, "tflite:2.14", "refused", "micro"),
        (layer(version=12), "tflite:2.16.1", "refused", "tflite:2.17"),
        (layer(version=99), "tflite", "refused", "micro"),
        (OUTSIDE, "tflite:2.11", "refused", "tflite:2.14"),
        (OUTSIDE, "micro", "wrong", "compiled-model"),
        (BESIDE, "tflite", "refused", "compiled-model"),
        (HYBRID, "micro", "refused", "tflite:2.7"),
        (HYBRID, "ethos-u55-128", "refused", "tflite"),
        (UINT8, "micro", "refused", "ethos-u55-128"),
        (edited(layer(), "x", is_variable=True), "compiled-model", "refused", "tflite"),
        (operator("SUM", [X, np.int32([1])], Q(1), out=[1]), "tflite:2.12", "risky", "tflite:2.13"),
        *(pytest.param(*form, id=name) for name, form in FORMS.items()),
    ],
)
def test_an_obstacle_belongs_to_its_device(model, device, outcome, device_that_runs_it):
    assert outcomes(model, device) == [outcome]
    assert outcomes(model, device_that_runs_it) == []
    assert bool(refusals(model, parse_device(device))) == (outcome == "refused")


def test_every_obstacle_is_listed_at_once_with_its_operator_and_a_remedy():
    graphs = [model.graphs[0] for model in (HYBRID, layer(), UINT8, operator("GELU", [X], X))]
    report = linted(Model(tuple(graphs), external_data=True), devices=["micro", "Micro"])
    found = [finding for finding in report.findings if finding.rule == "device-support"]
    assert [(f.subgraph, f.op) for f in found] == [
        *((0, None), (0, "CONV_2D"), (2, "FULLY_CONNECTED"), (3, "GELU"))
    ]
    text = " ".join(" ".join(render(report)).split())
    assert all(f.message in text and f.remedy in text for f in found)
    assert [(device.name, device.passed) for device in report.devices] == [("micro", False)]


def test_the_oldest_runtime_comes_with_the_later_ones_to_avoid():
    def oldest(model):
        (device,) = linted(model, devices="tflite").devices
        return " ".join([str(device.oldest_runtime), *device.faulty_runtimes])

    shifted = edited(layer("BATCH_MATMUL", bias=None, version=2), "w", quant=Q(1, 3))
    models = layer(), PER_CHANNEL, WIDENING, shifted, layer(types="int8 int8 int32 int16")
    assert list(map(oldest, models)) == ["2.7", "2.10", "2.22", "2.7 2.21", "None"]


def test_the_releases_to_avoid_take_one_line():
    lines = render(linted(FORMS["one_slope"].model, devices="tflite"))
    (line,) = (line for line in lines if "Avoid" in line)
    assert line.startswith("  Avoid 2.8, 2.9, ") and "2.16: `--for tflite:2.8`" in line


def test_the_resolver_registers_each_operator_once():
    report = lint(corpus("models/tflite-micro/trained_lstm_int8.tflite"), devices="micro")
    assert report.devices[0].resolver == [
        "tflite::MicroMutableOpResolver<4> resolver;",
        "resolver.AddFullyConnected();",
        "resolver.AddReshape();",
        "resolver.AddSoftmax();",
        "resolver.AddUnidirectionalSequenceLSTM();",
    ]


def test_what_only_litert_refuses_does_not_fail_a_model_for_micro():
    file = corpus("models/tflite-micro/person_detect.tflite")
    assert lint(file, devices="micro").passed
    assert [d.passed for d in lint(file, devices=["micro", "tflite"]).devices] == [True, False]


def test_nnapi_is_a_device_too():
    as_flag, as_device = linted(conv(), nnapi=28), linted(conv(), devices="nnapi:28")
    assert as_flag == as_device
    assert as_device.nnapi.level == "API 28"


def test_without_vela_an_npu_is_unchecked_and_its_refusal_is_a_finding():
    def refusing(content, accelerator):
        raise VelaRefusal("no such layer")

    assert [u.rule for u in linted(layer(), devices="ethos-u65-256").unchecked] == [
        "device-support"
    ]
    report = linted(layer(), devices="ethos-u65-256", vela=refusing)
    assert (report.passed, report.findings[0].message) == (
        False,
        "is refused by Vela: no such layer",
    )


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("mikro", 'Did you mean "micro"'),
        ("tflite:2.6", "from 2.7"),
        ("tflite:2.4.1", "today's LiteRT"),
        ("tflite:", "as in tflite:2.14"),
        ("nnapi", "as in nnapi:30"),
        ("ethos-u55", "ethos-u55-32, "),
        ("esp32", "Give micro, "),
    ],
)
def test_a_bad_device_is_refused_with_the_way_out(name, hint):
    with pytest.raises(InputError, match=hint):
        parse_device(name)


@pytest.mark.parametrize(
    ("runtime", "version", "count"),
    [
        ("tflite-runtime:2.9", "2.9.1", 1),
        ("tflite-runtime-ref@ssh:pi", "2.8.0", 1),
        ("tflite-runtime", "2.14.0", 0),
        ("litert", "2.4.1", 0),
        ("micro", "0.dev1", 0),
        ("dump:board.npz", "", 1),
    ],
)
def test_a_fault_is_blamed_only_on_the_runtimes_that_may_have_it(runtime, version, count):
    assert len(faults_on(PER_CHANNEL, 0, 0, runtime, version)) == count


def test_several_targets_are_all_linted_and_the_worst_decides(tmp_path):
    for name, model in (("good", layer()), ("bad", PER_CHANNEL)):
        (tmp_path / f"{name}.tflite").write_bytes(write_model(model))
    options = ("--for", "tflite:2.9", "--for", "micro", "--json", "lint.json")
    targets = ("bad.tflite", "absent.tflite", "good.tflite")
    done = workbench("lint", *targets, *options, cwd=tmp_path, expect=2)
    assert done.stdout.splitlines()[-1] == "FAIL  1 of 3 targets passed; 1 could not be read"
    stored = json.loads((tmp_path / "lint.json").read_text())
    assert [report["passed"] for report in stored["reports"]] == [False, True]
    assert stored["reports"][0]["findings"][0]["device"] == "tflite:2.9"
    assert stored["unreadable"] == [done.stderr.strip()]
