import errno
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from workbench.runtimes.environments.cache import cache_folder, contents, ensure
from workbench.support.errors import RuntimeFailure


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))


def ensured(build, wanted=("a",), works=True, say=print):
    return ensure("thing", wanted, build=build, works=lambda folder: works, say=say)


def failing_with(error):
    def build(folder):
        (folder / "half").touch()
        raise error

    return build


def test_the_override_wins_over_xdg_which_wins_over_home_unless_relative(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_folder() == tmp_path
    monkeypatch.delenv("WORKBENCH_CACHE")
    assert cache_folder() == tmp_path / "xdg/tflite-workbench"
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert cache_folder() == tmp_path / "home/.cache/tflite-workbench"


def test_it_is_built_again_only_when_it_is_broken():
    builds, counts = [], []
    for options in ({}, {}, {"works": False}, {"wanted": ["spelled otherwise"]}):
        ensured(builds.append, **options)
        counts.append(len(builds))
    assert counts == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("error", "seen", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (OSError(errno.ENOSPC, "No space left on device"), RuntimeFailure, "No space left"),
    ],
)
def test_an_unfinished_build_leaves_nothing(tmp_path, error, seen, message):
    with pytest.raises(seen, match=message):
        ensured(failing_with(error))
    assert {path.name for path in tmp_path.iterdir()} <= {"thing.lock"}


def test_a_failed_upgrade_keeps_the_earlier_build():
    folder = ensured(lambda folder: (folder / "whole").touch())
    with pytest.raises(RuntimeFailure):
        ensured(failing_with(RuntimeFailure("offline")), wanted=["b"], works=False)
    assert contents("thing") == ["a"]
    assert {path.name for path in folder.iterdir()} == {"whole", "receipt.json"}


def test_the_remains_of_a_killed_build_do_not_count(tmp_path):
    (tmp_path / "thing/half").mkdir(parents=True)
    assert contents("thing") is None
    assert not (ensured(lambda folder: None) / "half").exists()


def test_the_second_of_two_at_once_waits_and_builds_nothing():
    waiting, builds = threading.Event(), []
    with ThreadPoolExecutor() as pool:

        def build(folder):
            builds.append(pool.submit(ensured, builds.append, say=lambda line: waiting.set()))
            assert waiting.wait(60)

        folder = ensured(build)
    assert [second.result() for second in builds] == [folder]


def test_a_newer_receipt_is_refused_and_kept():
    receipt = ensured(lambda folder: None) / "receipt.json"
    receipt.write_text('{"schema": 2}')
    with pytest.raises(RuntimeFailure, match="newer workbench"):
        ensured(lambda folder: None)
    assert receipt.read_text() == '{"schema": 2}'
