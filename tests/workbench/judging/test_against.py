"""One run against another. The oracle is plain NumPy on the two runs' arrays."""

import numpy as np
import pytest

from flatbuf.builder import GraphBuilder
from flatbuf.model import Op
from kernels_ref.executor import Trace
from tests.support import judging, troubles
from tests.support.layers import replay_of, two_layers
from workbench.commands.diff import diff
from workbench.commands.goldens.recording import record
from workbench.commands.goldens.verifying import verify
from workbench.inputs import workload
from workbench.inputs.targets import Target
from workbench.judging.comparison import compare
from workbench.judging.gate import Gate
from workbench.reports import wording
from workbench.runtimes.base import Runtime, RuntimeInfo, Session
from workbench.support.errors import RuntimeFailure

LAYERS = two_layers()


def recorded(model=LAYERS, runtime="ref", **scenario):
    return {key: x.copy() for key, x in judging.tensors(model, runtime, **scenario).items()}


def rows(model, mine, theirs=None, gate=None, **scenario):
    work = judging.workload(model, **scenario)
    graph = work.job.graph
    other = replay_of(theirs, graph, "other") if isinstance(theirs, dict) else theirs
    report = compare(work, [replay_of(mine, graph)], gate, against=other)
    return {row.name: row for row in report.runs[0].produced}


def moved(arrays, key, steps):
    changed = arrays[key].copy()
    flat = changed.reshape(-1)
    flat[np.flatnonzero(np.abs(flat.astype(float)) < 50)[:20]] += steps
    return {**arrays, key: changed}


class Scripted(Runtime, Session):
    """Gives these traces in turn, and then fails."""

    name, info = "other", RuntimeInfo()

    def __init__(self, *traces):
        self.traces = list(traces)

    def open(self, job):
        return self

    def run(self, inputs, samples):
        if not self.traces:
            raise RuntimeFailure("gone")
        return self.traces.pop(0)


def by_index(arrays, part=np.s_[:]):
    return {LAYERS.graphs[0].keys.index(key): x[part] for key, x in arrays.items()}


def one_operator(code, given, made):
    graph = GraphBuilder()
    x, y = graph.input("x", *given), graph.tensor("y", *made)
    if code == "CUSTOM":
        graph.ops.append(Op(code, (x,), (y,), custom_code="Mystery"))
    else:
        graph.op(code, [x], [y])
    return graph.model([y])


def test_two_runs_of_an_empty_operand_are_exact():
    model = one_operator("TANH", ("float32", [2, 0]), ("float32", [2, 0]))
    assert rows(model, recorded(model), recorded(model))["y"].verdict == "exact"


def test_a_complex_nan_equals_itself():
    model = one_operator("CUSTOM", ("float32", [2]), ("complex64", [2]))
    arrays = {"y": np.full((8, 2), np.nan, np.complex64)}
    assert rows(model, arrays, {"y": arrays["y"].copy()})["y"].verdict == "exact"


def test_values_that_the_other_run_does_not_vouch_for_are_never_exact():
    arrays = recorded()
    doubtful = Trace(by_index(arrays), {LAYERS.graphs[0].outputs[0]: "tapping changed it"})
    hidden, y = rows(LAYERS, arrays, Scripted(doubtful)).values()
    assert (hidden.verdict, y.verdict) == ("exact", "unchecked")
    assert y.reason == "on other: tapping changed it"


def test_nothing_is_exact_against_a_run_that_failed_halfway(monkeypatch):
    monkeypatch.setattr(workload, "_BATCH_SAMPLES", 4)
    arrays = recorded()
    y = rows(LAYERS, arrays, Scripted(Trace(by_index(arrays, np.s_[:4]))))["y"]
    assert (y.verdict, y.reason) == ("unchecked", "on other: the runtime failed")
    assert (y.accumulated.elements, y.accumulated.mismatches) == (arrays["y"][:4].size, 0)


@pytest.mark.parametrize(
    ("theirs", "tolerances", "verdict"),
    [
        (np.zeros((8, 3), np.int8), [], "exact"),
        (np.ones((8, 3), np.int8), [], "unexplained"),
        (np.ones((8, 3), np.int8), ["1"], "within"),
        (np.zeros((8, 4), np.int8), ["1"], "unexplained"),
    ],
)
def test_a_custom_operator_that_differs_on_equal_inputs_is_a_finding(theirs, tolerances, verdict):
    model = one_operator("CUSTOM", ("int8", [3]), ("int8", [3]))
    gate = Gate(allow_unchecked=True, tolerances=tolerances)
    y = rows(model, {"y": np.zeros((8, 3), np.int8)}, {"y": theirs}, gate)["y"]
    assert (y.verdict, y.passed) == (verdict, verdict != "unexplained")


@pytest.mark.parametrize(
    ("mine", "theirs", "verdict"),
    [
        (0, 2, "within"),
        (2, 0, "within"),
        (0, 3, "unexplained"),
        (-2, 2, "unexplained"),
        (9, 10, "within"),
    ],
)
def test_a_tolerance_holds_between_the_two_runs_in_either_order(mine, theirs, verdict):
    arrays, gate = recorded(), Gate(tolerances=["2"])
    found = rows(LAYERS, moved(arrays, "y", mine), moved(arrays, "y", theirs), gate)
    assert found["y"].verdict == verdict


def test_no_tolerance_turns_true_into_false():
    model = one_operator("LOGICAL_NOT", ("bool", [5]), ("bool", [5]))
    wrong = {"y": ~recorded(model)["y"]}
    assert rows(model, wrong, gate=Gate(tolerances=["android"]))["y"].verdict == "unexplained"


def test_a_wrong_state_in_a_dump_is_blamed_on_the_operator_that_left_it():
    model, how = troubles.svdf(), {"sequence": True, "samples": 3}
    arrays = recorded(model, "litert-ref", **how)
    assert rows(model, arrays, **how)["y"].passed
    arrays["state"][2, 0, 0] += 1  # The oldest entry, which no output depends on.
    assert "the state it leaves" in rows(model, arrays, **how)["y"].reason
    assert rows(model, arrays, recorded(model, "litert-ref", **how), **how)["y"].verdict != "exact"


@pytest.mark.parametrize(
    ("first", "second", "verdicts"),
    [
        ("bare", "full", ["exact", "exact"]),
        ("full", "bare", ["exact", "exact"]),
        ("bare", "bare", ["exact", "exact"]),
        ("ref", "bare", ["unchecked", "unchecked"]),
        ("bare", "ref", ["unchecked", "unchecked"]),
    ],
)
def test_dumps_that_lack_the_models_input(tmp_path, first, second, verdicts):
    arrays = recorded(seed=4)
    np.savez(tmp_path / "full", **arrays)
    np.savez(tmp_path / "bare", hidden=arrays["hidden"], y=arrays["y"])
    first, second = (n if n == "ref" else f"dump:{tmp_path / n}.npz" for n in (first, second))
    report = diff(Target.of(LAYERS, "layers"), first, against=second)
    assert [row.verdict for row in report.runs[0].produced] == verdicts
    assert report.against.verdict != "unexplained"


@pytest.mark.parametrize(("allowed", "passed"), [([], False), (["shared"], True)])
def test_a_fault_that_both_sides_share_fails_unless_it_is_allowed(allowed, passed):
    wrong = moved(recorded(), "y", 7)
    y = rows(LAYERS, wrong, wrong, Gate(allow_faults=allowed))["y"]
    assert (y.verdict, y.fault, y.passed) == ("exact", "shared", passed)


def test_a_float_reshape_that_only_inherits_a_difference_passes_exact():
    graph = GraphBuilder()
    x, mean = graph.input("x", "float32", [4, 999]), graph.tensor("mean", "float32", [4])
    y = graph.tensor("y", "float32", [2, 2])
    graph.op("MEAN", [x, graph.constant("axis", np.array([1], np.int32))], [mean])
    graph.op("RESHAPE", [mean, graph.constant("shape", np.array([2, 2], np.int32))], [y])
    model = graph.model([y])
    found = rows(model, recorded(model, "litert"), recorded(model), Gate(require="exact"))
    assert found["y"].accumulated.mismatches
    assert [(row.verdict, row.passed) for row in found.values()] == [("within", True)] * 2


@pytest.mark.parametrize(("theirs", "passed"), [("ref:symmetric", False), ("ref:asymmetric", True)])
def test_exact_fails_two_sides_that_quantize_their_input_differently(theirs, passed):
    name = "Quant_FullyConnected_Dynamic_000"
    found = rows(name, recorded(name, "litert"), recorded(name, theirs), Gate(require="exact"))
    assert [(row.verdict, row.passed) for row in found.values()] == [("within", passed)]


def test_verify_does_not_pass_a_fault_that_the_goldens_share(tmp_path):
    np.savez(tmp_path / "wrong", **moved(recorded(), "y", 7))
    dump = f"dump:{tmp_path / 'wrong.npz'}"
    record(Target.of(LAYERS, "layers"), tmp_path / "goldens", runtime=dump)
    report = verify(tmp_path / "goldens", [dump])
    assert (report.exit_code, report.runs[0].first_fault.fault) == (1, "shared")
    assert "Both sides share 1 result" in wording.conclusion(report)
