"""Only a kernel's deliberate refusal is `unchecked`. Whatever else it raises is an error."""

from dataclasses import replace

import numpy as np
import pytest

from flatbuf.model import ABSENT, Quant
from kernels_ref.errors import InvalidOperator
from kernels_ref.ops.elementwise import rows
from tests.support import judging
from tests.support.one_operator import single, unshaped
from workbench.commands.diff import diff
from workbench.commands.goldens.recording import record
from workbench.inputs.targets import Target
from workbench.judging.gate import Gate
from workbench.support.errors import InputError


def softmax(dtype="float32", **quantization):
    return single("SOFTMAX", dtype, (2, 5), **quantization)


def with_op(model, **changes):
    graph = model.graphs[0]
    return replace(model, graphs=(replace(graph, ops=(replace(graph.ops[0], **changes),)),))


def with_output(model, **changes):
    graph = model.graphs[0]
    tensors = (*graph.tensors[:-1], replace(graph.tensors[-1], **changes))
    return replace(model, graphs=(replace(graph, tensors=tensors),))


@pytest.mark.parametrize("kind", [MemoryError, AttributeError, TypeError, KeyError, NameError])
def test_a_failure_of_ours_is_no_verdict(kind, monkeypatch, tmp_path):
    def broken(x):
        raise kind

    target = Target.of(softmax(), "model")
    monkeypatch.setattr(rows, "real_log_softmax", broken)

    with pytest.raises(kind):
        diff(target, "ref", gate=Gate(allow_unchecked=True))
    with pytest.raises(kind):
        record(target, tmp_path / "goldens")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (with_op(softmax(), inputs=(0, 0)), "it cannot have 2 inputs"),
        (with_op(softmax(), outputs=()), "it has no output"),
        (with_op(single("TILE", "float32", (2,), [2]), inputs=(0, ABSENT)), "input 1 is left out"),
        (unshaped("ADD_N", "float32", (2,), np.ones(3, "f")), r"float32\[3\]|\[3\] do not"),
        (unshaped("RESHAPE", "float32", (1,), [1] * 64), "more than 31 dimensions|do not fit"),
    ],
)
def test_operands_that_do_not_fit_are_a_bad_file(model, message):
    with pytest.raises(InvalidOperator, match=f"model: operator 0 .*({message})"):
        judging.report(model, ["ref"], gate=Gate(allow_unchecked=True))


@pytest.mark.parametrize("scale", [np.nan, np.inf, 0, -1, [0.1, 0.2]])
def test_a_scale_that_only_some_rules_need_is_refused_for_all(scale):
    model = softmax("int8", x=(0.1, 0), y=(1 / 256, -128))

    (row,) = judging.judge(with_output(model, quant=Quant.of(scale, -128)), "ref")

    assert row.verdict == "unchecked" and "scale" in row.reason


def test_the_highest_rank_is_judged_and_a_higher_one_is_refused():
    (row,) = judging.judge(single("ABS", "float32", (1,) * 30 + (3,)))

    assert row.verdict == "exact"
    with pytest.raises(InputError, match='"x" has 64 dimensions'):
        judging.report(unshaped("ABS", "float32", (1,) * 64))
