"""The CI guide and examples/workflows. The oracle for the workflows is actionlint."""

import re
import shlex
import shutil
import subprocess
from dataclasses import fields

import pytest

from tests.support.cli import workbench
from tests.support.needs import ROOT, need
from tests.support.runtimes import need_runtime
from tests.support.suites import write
from workbench.commands.suite.config import Settings, find_config

PAGE = (ROOT / "docs/guides/gate-my-build.md").read_text()
WORKFLOWS = sorted((ROOT / "examples/workflows").glob("*.yml"))
EMULATED = (ROOT / "examples/workflows/emulated-pi.yml").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def actionlint(file):
    need(shutil.which("actionlint"), "actionlint")
    return subprocess.run(["actionlint", file], capture_output=True, text=True)


@pytest.mark.parametrize("workflow", WORKFLOWS, ids=lambda path: path.name)
def test_actionlint_accepts_the_workflow_but_not_with_a_typo(workflow, tmp_path):
    typo = write(tmp_path / "typo.yml", workflow.read_text().replace("cancelled", "canceled"))

    accepted = actionlint(workflow)

    assert (accepted.returncode, accepted.stdout) == (0, "")
    assert actionlint(typo).returncode == 1


def test_the_page_has_every_workflow():
    assert all(f"(../../examples/workflows/{workflow.name})" in PAGE for workflow in WORKFLOWS)


def test_the_pages_configuration_is_valid(tmp_path):
    write(tmp_path / "workbench.toml", block("toml"))

    (override,) = find_config(tmp_path).overrides
    assert override.demands.evaluates and override.demands.lints


def test_the_reference_names_every_setting():
    page = (ROOT / "docs/reference/suite.md").read_text()

    assert [field.name for field in fields(Settings) if f"`{field.name}`" not in page] == []


@pytest.mark.slow
def test_the_pages_goldens_verify_on_a_network_where_default_ones_are_not_exact(tmp_path):
    record, verify = (shlex.split(line)[1:] for line in block("sh").splitlines())
    workbench("compile", "Net_TextRecognizer_I8_000", "-o", record[1], cwd=tmp_path)
    workbench(*record, cwd=tmp_path)
    workbench(*verify, cwd=tmp_path)

    workbench(*record[:2], *record[4:], "--force", cwd=tmp_path)
    assert "FULLY_CONNECTED" in workbench(*verify, cwd=tmp_path, expect=1).stdout
    workbench(*verify[:-2], cwd=tmp_path)


@pytest.mark.slow
def test_the_emulated_workflows_suite_command_runs(tmp_path):
    need_runtime("litert@qemu:pi4")
    command = re.search(r"bin/workbench (suite .*?)\n +- name", EMULATED, re.DOTALL)[1]
    workbench("compile", "Quant_Conv2D_I8_000", "-o", "models/conv.tflite", cwd=tmp_path)

    workbench(*shlex.split(command), cwd=tmp_path)

    assert (tmp_path / "build/summary.md").read_text().startswith("## PASS")
    assert (tmp_path / "build/junit.xml").exists()
