"""Plugins, as a vendor uses them. The oracle is the example's own simulator of its chip."""

import json
import re
import shlex
import shutil

import pytest

from tests.support.cli import workbench
from tests.support.needs import ROOT
from workbench.runtimes.profiles.profile import load_profile

EXAMPLE = ROOT / "examples/plugin"
SOURCE = (EXAMPLE / "toy_npu.py").read_text()
DIFF = "diff", EXAMPLE, "--runtime=toy-npu"


def altered(folder, old, new):
    assert old in SOURCE
    (folder / "mine.py").write_text(SOURCE.replace(old, new))
    return f"--plugin={folder / 'mine.py'}"


def installed(folder, source=SOURCE):
    """The variables under which Python finds it as pip would have left it."""
    (info := folder / "toy-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[tflite_workbench.plugins]\ntoy-npu = toy_npu\n")
    (folder / "toy_npu.py").write_text(source)
    return {"PYTHONPATH": f"{ROOT}:{folder}"}


def test_an_installed_plugin_adds_a_rule_a_kernel_a_runtime_and_a_check(tmp_path):
    env = installed(tmp_path)
    workbench(*DIFF, "--json=r.json", cwd=tmp_path, env=env)
    (run,) = json.loads((tmp_path / "r.json").read_text())["runs"]
    found = [(row["verdict"], row["rules"]) for row in run["operands"] if "op" in row]
    assert found == [("explained", ["toy_quarter"]), ("exact", ["double"])]
    assert "rows of 20 values" in workbench("lint", EXAMPLE, env=env, expect=1).stdout


def test_a_wrong_custom_operator_is_unexplained(tmp_path):
    plugin = altered(tmp_path, "x // np.int8(2 **", "x // np.int8(3 **")
    assert "unexplained" in workbench(*DIFF, plugin, expect=1).stdout


def test_a_suites_plugin_reaches_its_jobs_and_its_change_is_noticed(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "toy")
    settings = 'plugins = ["toy/toy_npu.py"]\ntargets = ["toy"]\nruntimes = ["toy-npu"]'
    (tmp_path / "workbench.toml").write_text(settings)
    workbench("suite", "--jobs=2", cwd=tmp_path)
    (tmp_path / "toy/toy_npu.py").write_text(SOURCE.replace(">> np.int8(", "<< np.int8("))
    workbench("suite", "--resume", cwd=tmp_path, expect=1)


@pytest.mark.parametrize(
    ("command", "old", "new", "complaint"),
    [
        (DIFF, "import numpy as np", "import nothing_of_that_name", "cannot be loaded at line"),
        (DIFF, "import numpy as np", "raise SystemExit(0)", "cannot be loaded"),
        (DIFF, '"toy_quarter"', '"double"', "cannot be loaded.*already a rule"),
        (DIFF, "op.custom_options[0]", "op.custom_options[9]", "CUSTOM:ToyShiftRight.*IndexError"),
        (DIFF, "x.values >> np.int8(", "x.values / np.int8(", "float64 for an output of int8"),
        (("lint", EXAMPLE), "shape[1] % 8", "shape[7] % 8", 'lint rule "toy-depth".*IndexError'),
    ],
)
def test_a_plugin_that_fails_is_an_error_that_names_it(tmp_path, command, old, new, complaint):
    lenient = ["--allow-unchecked"] * (command is DIFF)
    done = workbench(*command, *lenient, altered(tmp_path, old, new), expect=2)
    assert re.search(rf"mine\.py.*{complaint}", done.stderr)


def test_a_broken_installed_plugin_is_named(tmp_path):
    done = workbench(*DIFF, env=installed(tmp_path, "1 / 0"), expect=2)
    assert 'plugin "toy-npu" (toy_npu) cannot be loaded' in done.stderr


def test_the_manuals_plugin_loads_and_its_rule_truncates(tmp_path):
    page = (ROOT / "docs/reference/plugins.md").read_text()
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    options = "--plugin=mine.py", "--runtime=ref:truncate", "--json=r.json"
    workbench("diff", "Quant_DepthwiseConv2D_I8_000", *options, cwd=tmp_path)
    (run,) = json.loads((tmp_path / "r.json").read_text())["runs"]
    (row,) = (row for row in run["operands"] if "op" in row)
    assert "truncate" in row["rules"] and -0.55 < row["error"]["mean_steps"] < -0.45


def test_a_suggested_command_names_the_plugins_file_and_runs():
    shown = workbench(*DIFF, f"--plugin={EXAMPLE}/toy_npu.py").stdout
    (command,) = re.findall(r"workbench (explain .*)", shown.replace("\\\n", ""))
    assert "toy_quarter" in workbench(*shlex.split(command)).stdout


def test_the_set_up_that_is_suggested_names_the_plugins_file(tmp_path):
    plugin = altered(tmp_path, 'runtime("toy-npu")', 'runtime("toy-npu", requires=["toy==1"])')
    done = workbench(*DIFF, plugin, env={"WORKBENCH_CACHE": str(tmp_path)}, expect=3)
    assert f"workbench setup toy-npu {plugin}\n" in done.stdout


def test_a_profile_does_not_need_a_plugin_whose_rule_lost(tmp_path):
    options = "--runtime=ref:single", "--only=transpose_conv", f"--plugin={EXAMPLE}/toy_npu.py"
    workbench("probe", *options, "-o", tmp_path / "p.json")
    assert "toy_quarter" in (tmp_path / "p.json").read_text()
    assert load_profile(str(tmp_path / "p.json")).entries[0].closest.rule == "single"
