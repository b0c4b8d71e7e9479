"""Seeded random cases. The oracle is each runtime itself."""

import pytest

from tests.support import judging
from tests.support.generators import ELEMENTWISE
from tests.support.runtimes import need_runtime
from workbench.commands.fuzz.trial import CaseId, try_case
from workbench.inputs.scenario import LITERT_PATHS
from workbench.linting.run import known_faults

ARM = ["litert-builtin@qemu:pi4", "litert@qemu:pi5"]


def check(name, runtime, numbers):
    """Return the verdicts of the cases that the runtime ran and that no known fault touches."""
    verdicts = []
    for number in numbers:
        case = CaseId(name, 0, number)
        trial, model = try_case(case, judging.runtime(runtime)), case.workload().job.model
        graph = model.graphs[0]
        if trial.result in ("refused", "crashed") or (trial.detail and known_faults(model)):
            continue
        assert trial.result in ("exact", "explained", "within"), (str(case), trial.detail)
        assert trial.result != "within" or graph.tensors[graph.outputs[0]].dtype.is_float
        verdicts.append(trial.result)
    assert len(verdicts) >= 0.75 * len(numbers)
    return verdicts


@pytest.mark.parametrize("runtime", LITERT_PATHS)
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_random_cases_match_litert(name, runtime):
    verdicts = check(name, runtime, range(8))

    # A table built in float32 can hang on the C library's last bit.
    if runtime == "litert-ref" and name not in ("function", "logistic_tanh", "extreme_scales"):
        assert "explained" not in verdicts


@pytest.mark.slow
@pytest.mark.parametrize("runtime", LITERT_PATHS)
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_many_random_cases_match_litert(name, runtime):
    check(name, runtime, range(8, 68))


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ARM)
def test_random_cases_match_litert_on_an_emulated_pi(runtime):
    for name in ELEMENTWISE:
        check(name, need_runtime(runtime), range(12))


def test_extreme_scales_alone_find_the_builtin_add_wrapping_around():
    def is_int8_add(case):
        graph = case.workload().job.graph
        return graph.ops[0].code == "ADD" and graph.tensors[0].dtype == "int8"

    def result(case, runtime):
        return try_case(case, judging.runtime(runtime)).result

    cases = filter(is_int8_add, (CaseId("extreme_scales", 0, n) for n in range(600)))
    found = next(case for case in cases if result(case, "litert-builtin") == "unexplained")

    assert result(found, "litert-ref") == "exact"
