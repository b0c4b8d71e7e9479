"""No command loses a file. The oracle is the folder's content before and after."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.cli import workbench
from tests.support.needs import ROOT
from workbench import InputError, Scenario
from workbench.commands.extract import extract
from workbench.commands.goldens.recording import record
from workbench.commands.goldens.verifying import verify

ADD = "Quant_Add_I8_000"


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def record_to(folder, **options):
    return record(ADD, folder, "ref", Scenario(samples=2), overwrite=True, **options)


def extract_to(folder):
    options = {"sample": None, "shrinks": False, "overwrite": True, "timeout": 60}
    return extract(ADD, "y", "ref", Scenario(samples=1), folder, **options)


@pytest.mark.parametrize(
    ("write", "name"),
    [(record_to, "receipt.json"), (extract_to, "case.json"), (extract_to, "test.recipe")],
)
def test_a_strangers_file_of_our_name_is_no_earlier_result(tmp_path, write, name):
    recipe = (ROOT / "recipes" / ADD / "test.recipe").read_text()
    (tmp_path / name).write_text(recipe if name == "test.recipe" else '{"schema": 1, "shop": 1}')
    (tmp_path / "thesis.txt").write_text("x")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="holds something else"):
        write(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("write", [record_to, extract_to])
def test_force_keeps_notes_and_nested_results(tmp_path, write):
    write(tmp_path)
    record_to(tmp_path / "nested")
    (tmp_path / "samples").mkdir(exist_ok=True)
    for name in ("notes.txt", "samples/why.txt", ".gitattributes"):
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    write(tmp_path)
    assert contents(tmp_path) == before


def test_force_removes_what_only_the_earlier_result_had(tmp_path):
    record_to(tmp_path, headers=["y"])
    assert (tmp_path / "op0.h").exists()
    record_to(tmp_path)
    assert not (tmp_path / "op0.h").exists()
    assert verify(tmp_path, ["ref"]).passed


def test_a_users_file_in_the_way_stops_the_replacement(tmp_path):
    record_to(tmp_path)
    (tmp_path / "op0.h").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"op0\.h is in the way"):
        record_to(tmp_path, headers=["y"])
    assert contents(tmp_path) == before


def test_a_mount_point_is_filled_where_it_is(tmp_path, monkeypatch):
    volume = tmp_path / "volume"
    (volume / "lost+found").mkdir(parents=True)

    def across_the_mount(source, target, real=os.replace):
        ends = Path(source), Path(target)
        if volume in ends or len({end.is_relative_to(volume) for end in ends}) > 1:
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        real(source, target)

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, across_the_mount)
    record_to(volume)
    record_to(volume)
    assert verify(volume, ["ref"]).passed


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGHUP])
def test_a_killed_run_leaves_nothing_for_good(tmp_path, ending):
    command = [sys.executable, "-m", "workbench", "record", ADD, "--samples=9000000", "-o", "g"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # `nohup` ignores it.
    ) as run:
        while run.poll() is None and not list(tmp_path.glob(".g.part/draft/model.tflite")):
            time.sleep(0.01)
        run.send_signal(ending)
    assert bool(list(tmp_path.iterdir())) == (ending is signal.SIGKILL)
    record_to(tmp_path / "g")
    assert [path.name for path in tmp_path.iterdir()] == ["g"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    record_to(folder / "g")
    workbench("run", ADD, "--runtime=ref", "--all", "-o", "dump.npz", cwd=folder)
    workbench("decompile", "Quant_DepthwiseConv2D_I8_000", "-o", "big/", cwd=folder)
    (folder / "big/blocks.toml").write_text("schema = 1\n")
    (folder / "workbench.toml").write_text('plugins = ["mine.py"]')
    (folder / "mine.py").write_text("import math")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "verify g --json g/receipt.json",
        "verify g --html g/operands/00000.safetensors",
        "diff g/model.tflite --input g/samples --csv g/samples/00000.safetensors",
        f"diff {ADD} --runtime dump:dump.npz --json dump.npz",
        "diff big --json big/blocks.toml",
        "compile big -o big/test.data/{side}",
        "lint big --json big/test.recipe",
        f"suite {ADD} --json mine.py",
        "record g/model.tflite -o g --force",
        f"record {ADD} --parent g -o g --force",
    ],
)
def test_no_output_lands_on_an_input(project, command):
    before = contents(project)
    side = next((project / "big/test.data").iterdir()).name
    done = workbench(*command.format(side=side).split(), cwd=project, expect=2)
    assert "being read" in done.stderr
    assert contents(project) == before


def test_a_report_may_be_written_again_beside_the_goldens(project):
    (project / "g/report.json").write_text("earlier")
    workbench("verify", "g", "--runtime=ref", "--json=g/report.json", cwd=project)


@pytest.mark.parametrize("command", [f"suite {ADD} --junit", "fuzz --json", "probe -o"])
def test_an_output_is_checked_before_the_work(tmp_path, command):
    (tmp_path / "file").touch()
    done = workbench(*command.split(), "file/out", cwd=tmp_path, expect=2)
    assert (done.stdout, "file/out: cannot write it" in done.stderr) == ("", True)
