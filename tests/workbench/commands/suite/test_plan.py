"""Patterns and configuration, without running anything."""

from pathlib import Path

import pytest

from tests.support.suites import ABS, make_project, write
from workbench.commands.suite.config import Settings, find_config, read_config
from workbench.commands.suite.plan import plan_suite
from workbench.inputs.library import SHIPPED
from workbench.inputs.scenario import LITERT_PATHS, Scenario
from workbench.judging.gate import Gate
from workbench.support.errors import InputError


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(make_project(tmp_path))
    write(tmp_path / "recipes/Mine_000/test.recipe", ABS)
    write(tmp_path / "good/.hidden/other.recipe", ABS)
    write(tmp_path / "odd[1]/a.tflite", "")
    return tmp_path


def planned(*patterns, **given):
    return plan_suite(patterns, find_config(), Settings(**given))


@pytest.mark.parametrize(
    ("patterns", "targets"),
    [
        (["Mine_000"], ["Mine_000"]),
        (["Min?_*"], ["Mine_000"]),
        (["Quant_Add_I8_00[01]"], ["Quant_Add_I8_000", "Quant_Add_I8_001"]),
        (["good"], ["good/abs.recipe", "good/dense/test.recipe"]),
        (["good/dense"], ["good/dense/test.recipe"]),
        (["good/*"], ["good/abs.recipe", "good/dense/test.recipe"]),
        (["b*/*.recipe"], ["bad/wraps.recipe", "broken/typo.recipe"]),
        (["**/*.tflite"], ["odd[1]/a.tflite"]),
        (["odd[1]"], ["odd[1]/a.tflite"]),
        (["Mine_000", "recipes", "./recipes/Mine_000"], ["Mine_000"]),
    ],
)
def test_patterns(patterns, targets):
    assert [entry.target for entry in planned(*patterns).entries] == targets


@pytest.mark.parametrize("patterns", [(), ("*",)])
def test_everything_is_the_named_recipes_and_not_the_whole_project(patterns):
    shipped = {folder.name for folder in SHIPPED.iterdir() if folder.is_dir()}
    assert {entry.name for entry in planned(*patterns).entries} == {"Mine_000", *shipped}


def test_a_pattern_that_matches_nothing_is_kept_as_a_failure(project):
    (project / "empty").mkdir()
    patterns = ["Mine_001", "*.tflite", "empty", "", "x" * 5000]

    plan = planned(*patterns, "Mine_000")

    assert [entry.name for entry in plan.entries] == ["Mine_000"]
    assert [unloaded.name for unloaded in plan.unmatched] == patterns
    assert 'Did you mean "Mine_000"?' in plan.unmatched[0].message


def test_targets_of_one_name_go_by_their_paths(project):
    write(project / "bad/abs.recipe", ABS)
    names = [entry.name for entry in planned("bad", "good").entries]
    assert names == ["bad/abs.recipe", "wraps", "good/abs.recipe", "dense"]


CONFIG = """
targets = ["good", "bad"]
runtimes = ["ref"]
seed = 5
tolerances = ["1"]

[[overrides]]
targets = ["good"]
samples = 2
require = "exact"

[[overrides]]
targets = ["good/dense", "gone"]
samples = 3
runtimes = ["litert@venv:old", "dump:saved.npz", "profile:x86"]
inputs = ["x=x.npy"]
"""


def test_later_overrides_win_and_the_command_line_wins_over_all(project):
    write(project / "workbench.toml", CONFIG)

    plan, typed = planned(), planned(seed=0, samples=9, runtimes=["micro"])

    assert [(entry.name, entry.scenario, entry.gate) for entry in plan.entries] == [
        ("abs", Scenario(seed=5, samples=2), Gate(require="exact", tolerances=["1"])),
        (
            "dense",
            Scenario(seed=5, samples=3, inputs=["x=x.npy"]),
            Gate(require="exact", tolerances=["1"]),
        ),
        ("wraps", Scenario(seed=5), Gate(tolerances=["1"])),
    ]
    assert plan.warnings == ['workbench.toml: in overrides[1], nothing matches "gone".']
    assert {(e.runtimes, e.scenario.seed, e.scenario.samples) for e in typed.entries} == {
        (("micro",), 0, 9)
    }


def test_paths_start_from_the_configuration_and_patterns_from_here(project, monkeypatch):
    write(project / "ci.toml", CONFIG.replace('"bad"', '"Mine_*"'))
    monkeypatch.chdir("bad")
    config = read_config(Path("../ci.toml"))

    _, dense, mine = plan_suite((), config, Settings()).entries
    (wraps,) = plan_suite(["*.recipe"], config, Settings()).entries

    assert dense.target == "../good/dense/test.recipe"
    assert dense.runtimes == ("litert@venv:../old", "dump:../saved.npz", "profile:x86")
    assert dense.scenario.inputs == ["x=../x.npy"]
    assert (mine.name, mine.target) == ("Mine_000", "../recipes/Mine_000/test.recipe")
    assert (wraps.target, wraps.runtimes) == ("wraps.recipe", ("ref",))


def test_pyproject_serves_unless_there_is_a_workbench_toml(project):
    write(project / "pyproject.toml", "[tool.other]\nruntimes = 1")
    assert planned("bad").entries[0].runtimes == LITERT_PATHS
    with pytest.raises(InputError, match=r"no \[tool.workbench\] table"):
        read_config(Path("pyproject.toml"))
    write(project / "pyproject.toml", '[tool.workbench]\nruntimes = ["micro"]')
    assert planned("bad").entries[0].runtimes == ("micro",)
    write(project / "workbench.toml", 'schema = 1\nruntimes = ["ref"]')
    assert planned("bad").entries[0].runtimes == ("ref",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("targets = [", "is TOML, and this is not"),
        ("schema = 2\nnovelty = 1", "has schema 2.*Upgrade"),
        ('runtime = ["ref"]', 'unknown field "runtime". Did you mean "runtimes"'),
        ('runtimes = "ref"', "runtimes: Expected `array"),
        ("runtimes = []", "runtimes is empty"),
        ("samples = 0", "at least 1"),
        ("seed = -1", "at least 0"),
        ("shapes = { x = [0] }", "at least 1"),
        ('require = "close"', "require: .* Choose from exact, explained"),
        ("[[overrides]]\nsamples = 1", r"overrides\[0\]: .*missing required field `targets`"),
        ('[[overrides]]\ntargets = []\ntolerances = ["x"]', r"overrides\[0\].*not a tolerance"),
        ("#" * (1 << 20) + "\n", "may take 1 MiB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_configuration_names_the_file_and_the_place(project, text, message):
    write(project / "workbench.toml", text)
    with pytest.raises(InputError, match=f"^workbench.toml: .*{message}"):
        find_config()
