"""A model whose arithmetic is right must still fail a suite for its accuracy, device or size."""

import pickle
from contextlib import closing

import numpy as np
import pytest
from junitparser import JUnitXml

from flatbuf.tflite.writer import write_model
from tests.support.float_models import in_int8, perceptron, samples
from tests.support.suites import suite, write
from workbench.commands.run import run
from workbench.commands.suite.check import Check
from workbench.commands.suite.config import Settings, find_config
from workbench.commands.suite.plan import plan_suite
from workbench.inputs.scenario import Scenario
from workbench.parallel.runtime_cache import RuntimeCache
from workbench.support.errors import InputError

X = samples(48)
CONFIG = """
targets = ["good.tflite", "ruined.tflite"]
runtimes = ["ref"]
samples = 2
inputs = ["x.npy"]
"""


@pytest.fixture
def project(tmp_path):
    floating = perceptron()
    ruined = in_int8(floating, X, narrowed={"h2": 0.05})
    for name, model in (("float", floating), ("good", in_int8(floating, X)), ("ruined", ruined)):
        (tmp_path / f"{name}.tflite").write_bytes(write_model(model))
    np.save(tmp_path / "x.npy", X)
    labels = run(tmp_path / "float.tflite", "ref", Scenario(inputs=X))["y"].argmax(-1)
    np.savetxt(tmp_path / "labels.txt", labels, "%d")
    return tmp_path


def checks(folder, settings):
    write(folder / "workbench.toml", CONFIG + settings)
    entries = plan_suite((), find_config(folder), Settings()).entries
    return [Check(entry, entry.runtimes) for entry in entries]


def outcomes(tasks):
    with closing(RuntimeCache(60)) as cache:
        return [task.run(cache) for task in tasks]


@pytest.mark.parametrize(
    ("settings", "passed", "said"),
    [
        ("", [True, True], None),
        ('labels = "labels.txt"\nmin_top1 = 85', [True, False], "Top-1 on ref is"),
        ('float_model = "float.tflite"\nmin_agreement = 85.5', [True, False], "least of 85.5%"),
        ('float_model = "float.tflite"\nmin_snr = 20', [True, False], "the least is 20 dB"),
        ('devices = ["tflite:2.9"]', [False, False], "device-support"),
        ("max_arena = 100", [False, False], "over the budget of 100"),
        ("max_arena = 100_000\nmax_flash = 100_000", [True, True], None),
        ("max_flash = 1000", [False, False], "bytes of flash"),
    ],
)
def test_each_demand_gates(project, settings, passed, said):
    reports = [outcome.report for outcome in outcomes(checks(project, settings))]

    assert [report.passed for report in reports] == passed
    assert said in reports[1].shortfalls[0] if said else not reports[1].shortfalls


def test_a_job_carries_all_its_samples_labels_and_float_model_to_a_cluster(project):
    tasks = checks(project, 'labels = "labels.txt"\nfloat_model = "float.tflite"')
    here, sent = outcomes(tasks), [pickle.dumps(task.packed()) for task in tasks]
    for file in project.iterdir():
        file.unlink()

    assert [each.evaluation for each in outcomes(map(pickle.loads, sent))] == [
        each.evaluation for each in here
    ]
    assert (here[0].report.samples, here[0].evaluation.samples) == (2, len(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("min_top1 = 90", "needs labels"),
        ("min_agreement = 90", "needs a float model"),
        ('labels = "labels.txt"\nmin_top1 = 0.9', "workbench.toml: .* in percent"),
        ('devices = ["mikro"]', 'workbench.toml: .*"micro"'),
        ("max_arena = 0", "workbench.toml: .* above 0"),
    ],
)
def test_a_demand_that_could_not_be_checked_is_an_error(project, settings, message):
    with pytest.raises(InputError, match=message):
        outcomes(checks(project, settings))


def test_every_form_says_why_and_resume_does_not_reuse_a_pass(project):
    write(project / "workbench.toml", f'{CONFIG}labels = "labels.txt"\nmin_top1 = 85')
    first = suite(project, "-j1", "--junit=j.xml", "--markdown=s.md", expect=1)
    (project / "labels.txt").write_text("0\n" * len(X))
    again = suite(project, "-j1", "--resume", "good.tflite", expect=1)

    failures = [
        x.message
        for each in JUnitXml.fromfile(project / "j.xml")
        for case in each
        for x in case.result
    ]
    for form in (first.stdout, (project / "s.md").read_text(), *failures):
        assert "below the least of 85%" in form
    assert len(failures) == 1
    assert first.report["evaluations"][0]["runs"][0]["top1"] > 0.85
    assert again.report["reused"] == []
