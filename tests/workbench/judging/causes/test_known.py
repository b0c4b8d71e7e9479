from tests.support import judging


def test_a_known_fault_is_said_beside_the_finding_and_only_there():
    wrong = judging.judge("examples/faults/add_wraps", "litert-builtin")[0]
    assert (wrong.verdict, wrong.cause) == ("unexplained", None)
    assert "a known fault may explain it (lint's add-wrap)" in wrong.reason
    assert judging.judge("examples/faults/add_wraps", "litert-ref")[0].reason is None


def test_weights_of_minus_128_in_a_hybrid_layer():
    row = judging.judge("examples/faults/dynamic_weight_minimum", "litert-builtin")[0]
    assert row.verdict == "unexplained"
    assert '(lint\'s weight-range): "w" holds -128' in row.reason
