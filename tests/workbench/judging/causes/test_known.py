from tests.support import judging
from workbench.judging.causes.known import with_known_faults


def annotated(target, runtime):
    (run,) = judging.report(target, [runtime]).runs
    bare = "a known fault" not in (run.produced[0].reason or "")
    return (with_known_faults(run, judging.workload(target).job) if bare else run).produced[0]


def test_a_known_fault_is_said_beside_the_finding_and_only_there():
    wrong = annotated("examples/faults/add_wraps", "litert-builtin")
    assert (wrong.verdict, wrong.cause) == ("unexplained", None)
    assert "a known fault may explain it (lint's add-wrap)" in wrong.reason
    assert annotated("examples/faults/add_wraps", "litert-ref").reason is None


def test_weights_of_minus_128_in_a_hybrid_layer():
    row = annotated("examples/faults/dynamic_weight_minimum", "litert-builtin")
    assert row.verdict == "unexplained"
    assert '(lint\'s weight-range): "w" holds -128' in row.reason
