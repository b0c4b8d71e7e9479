import os
import subprocess

import pytest

from tests.support.cli import workbench
from tests.support.troubles import script
from tests.support.wheels import write_wheel
from workbench.runtimes.environments.pythons import ENVIRONMENTS, environment_python
from workbench.runtimes.setup import set_up
from workbench.support.errors import InputError, RuntimeFailure


def test_an_unknown_name_is_bad_usage():
    assert 'Did you mean "qemu:pi' in workbench("setup", "qemu:pi3", expect=2).stderr
    assert "not a host name" in workbench("setup", "ssh:-V", expect=2).stderr


def test_a_board_says_what_to_install(tmp_path):
    bare = {"PATH": str(tmp_path / "bin"), "WORKBENCH_CACHE": str(tmp_path / "cache")}
    assert "qemu-user-static" in workbench("setup", "qemu:pi4", env=bare, expect=3).stderr
    script(tmp_path / "bin/qemu-aarch64-static", "exit 1")
    assert "no apt-get" in workbench("setup", "qemu:pi4", env=bare, expect=3).stderr
    assert not (tmp_path / "cache/aarch64").exists()


@pytest.mark.slow
def test_an_environment_is_built_by_the_real_pip_whole_or_not_at_all(tmp_path, monkeypatch):
    cache, wheels, module = tmp_path / "my cache", tmp_path / "wheels", ENVIRONMENTS["micro"].module
    monkeypatch.setenv("WORKBENCH_CACHE", str(cache))
    pinned = ENVIRONMENTS["micro"].requirements[0].partition("==")[2]
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels), "PIP_CONFIG_FILE": os.devnull}
    write_wheel(wheels, "tflite-micro", module, "raise ImportError('wrong libc')", pinned)
    assert "wrong libc" in workbench("setup", "micro", env=offline, expect=3).stderr
    assert not (cache / "micro").exists()
    write_wheel(wheels, "tflite-micro", module, "print('imported')", pinned)
    assert "Installing" in workbench("setup", "micro", env=offline).stderr
    assert workbench("setup", "micro", env=offline).stderr == ""
    printed = subprocess.check_output([environment_python("micro"), "-c", f"import {module}"])
    assert printed == b"imported\n"

    # An environment from before the pins is kept if it has the pinned version, and replaced if not.
    (cache / "micro/receipt.json").write_text('{"schema": 1, "contents": ["tflite-micro>=0.dev0"]}')
    assert workbench("setup", "micro", env=offline).stderr == ""
    (metadata,) = cache.glob("micro/lib/*/site-packages/tflite_micro-*/METADATA")
    metadata.write_text(metadata.read_text().replace(pinned, "0.dev1"))
    assert environment_python("micro").exists()
    assert "Installing" in workbench("setup", "micro", env=offline).stderr


def test_every_name_is_checked_before_anything_is_built(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    with pytest.raises(InputError, match='no set-up "tflite-runtime:2'):
        list(set_up(["micro", "tflite-runtime:2.6"], print))
    assert not any(tmp_path.iterdir())


def test_what_comes_with_the_workbench_needs_nothing():
    assert all("needs no" in said for said in set_up(["litert-ref", "litert-compiled"], print))
    with pytest.raises(InputError, match='Did you mean "tflite-runtime'):
        list(set_up(["tflite-runtime-ref"], print))


def test_every_tool_is_pinned():
    assert all("==" in environment.requirements[0] for environment in ENVIRONMENTS.values())


def test_an_old_runtime_says_which_python_it_needs(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeFailure, match=r"Put python3\.9 on the PATH, or install micromamba"):
        list(set_up(["tflite-runtime:2.9"], print))
