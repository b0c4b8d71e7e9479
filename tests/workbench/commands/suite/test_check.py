"""A packed job needs no file."""

import pickle
import shutil
from contextlib import closing

import pytest

from tests.support.suites import make_project
from workbench.commands.suite import check as checking
from workbench.commands.suite.check import Check
from workbench.commands.suite.plan import Entry
from workbench.inputs.scenario import Scenario
from workbench.judging.gate import Gate
from workbench.parallel.runtime_cache import RuntimeCache
from workbench.support.errors import InputError


def dense(project, **scenario):
    entry = Entry("dense", str(project / "good/dense"), ("ref",), Scenario(**scenario), Gate())
    return Check(entry, entry.runtimes)


@pytest.mark.parametrize("own_samples", [False, True])
def test_it_gives_the_same_once_its_files_are_gone(tmp_path, own_samples):
    project = make_project(tmp_path / "project")
    check = dense(project, seed=3, inputs=[str(project / "x.npy")] * own_samples)
    with closing(RuntimeCache(60)) as cache:
        at_home, parcel = check.run(cache), pickle.dumps(check.packed())
        shutil.rmtree(project)

        assert pickle.loads(parcel).run(cache) == at_home


def test_samples_past_the_limit_are_refused_but_generated_ones_take_no_room(tmp_path, monkeypatch):
    project = make_project(tmp_path)
    monkeypatch.setattr(checking, "MAX_TRAVELLING_BYTES", 59)

    assert len(pickle.dumps(dense(project, samples=10**6).packed())) < 10_000
    with pytest.raises(InputError, match="Take fewer with --samples"):
        dense(project, inputs=[str(project / "x.npy")]).packed()
