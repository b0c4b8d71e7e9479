from dataclasses import astuple
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.inputs.runtime_name import RuntimeName


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("litert", ("litert", None, None, "")),
        ("litert@ssh:pi@garage", ("litert", None, "ssh", "pi@garage")),
        ("nnapi:dsp@adb:10.0.0.2:5555", ("nnapi", "dsp", "adb", "10.0.0.2:5555")),
        ("delegate:a@b/vx.so,x=1@qemu:pi4", ("delegate", "a@b/vx.so,x=1", "qemu", "pi4")),
        ("dump:run@ssh:1", ("dump", "run@ssh:1", None, "")),
        ("dumpling@venv:a", ("dumpling", None, "venv", "a")),
    ],
)
def test_the_parts_of_a_name(text, parts):
    assert astuple(RuntimeName.parse(text)) == parts


@given(st.lists(st.sampled_from(["exec", "ssh", "a", ":", "@", "\n"])).map("".join))
def test_any_text_is_parsed_and_given_back(text):
    assert str(RuntimeName.parse(text)) in (text, text.removesuffix(":"))


@pytest.mark.parametrize(
    ("text", "moved"),
    [
        ("dump:out", "dump:ci/out"),
        ("dump:~/out", "dump:~/out"),
        ("profile:pi4", "profile:pi4"),
        ("profile:file", "profile:ci/file"),
        ("litert@venv:old", "litert@venv:ci/old"),
        ("delegate:file,a=b", "delegate:ci/file,a=b"),
        ("delegate:file@ssh:pi", "delegate:file@ssh:pi"),
        ("exec:./flash --fast", "exec:ci/flash --fast"),
        ("exec:python file", "exec:python ci/file"),
    ],
)
def test_paths_follow_the_folder_that_they_were_written_in(tmp_path, monkeypatch, text, moved):
    monkeypatch.chdir(tmp_path)
    Path("ci").mkdir()
    Path("ci/file").touch()
    assert str(RuntimeName.parse(text).rebased(Path("ci"))) == moved
