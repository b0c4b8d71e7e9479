from dataclasses import replace

import pytest

from tests.support.judging import runtime
from workbench.commands.fuzz import pinned
from workbench.commands.fuzz.campaign import Attempt, fuzz
from workbench.commands.fuzz.summary import render
from workbench.commands.fuzz.trial import CaseId
from workbench.inputs.scenario import LITERT_PATHS
from workbench.inputs.targets import load_target
from workbench.linting.run import pinning_faults
from workbench.parallel.runtime_cache import RuntimeCache
from workbench.pinning.pin import Pinned
from workbench.pinning.proof.proving import prove
from workbench.pinning.proof.records import Proof
from workbench.support.errors import InputError

GRAPHS = [CaseId("graph", 0, number) for number in range(12)]


def results(cases):
    return [pinned.try_pinned(case, [*map(runtime, LITERT_PATHS)]).result for case in cases]


def campaign(folder, **options):
    return fuzz(
        LITERT_PATHS, folder=folder, jobs=1, timeout=60, progress=lambda *_: None, **options
    )


def test_pinned_graphs_are_identical_on_litert():
    assert set(results(GRAPHS)) == {"exact"}


def test_a_false_proof_is_found_and_saved(monkeypatch, tmp_path):
    def lying(model, *_, **__):
        entries = prove(model, pinning_faults).operators
        return Pinned(model, Proof(tuple(replace(e, proved=True) for e in entries)), (), ())

    monkeypatch.setattr(pinned, "pin_model", lying)
    case = GRAPHS[results(GRAPHS).index("unexplained")]
    cache = RuntimeCache(60)
    monkeypatch.setattr(cache, "runtime", runtime)

    trial, files = Attempt(case, LITERT_PATHS, pinned=True).run(cache)

    for path, content in files.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_bytes(content)
    assert trial.operand in load_target(tmp_path).model.graphs[0].keys


def test_what_cannot_be_fuzzed_is_refused(tmp_path):
    with pytest.raises(InputError, match="Only --pin compares several"):
        campaign(tmp_path)
    with pytest.raises(InputError, match="only float models"):
        campaign(tmp_path, pinned=True, only=["conv_float*"])


@pytest.mark.slow
def test_no_proved_operator_differs_in_a_campaign(tmp_path):
    found = campaign(tmp_path, pinned=True, cases=400, seed=3)
    assert render(found, tmp_path, verbose=False)[0].startswith("PASS  No proved operator differs")
    assert (found.lost, found.totals["exact"] > 300) == ([], True)
