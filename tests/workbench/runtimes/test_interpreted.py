"""What a trace holds. The oracle is NumPy, or LiteRT's public interpreter in this process."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from flatbuf.builder import GraphBuilder
from flatbuf.edit import tapped, with_input_shapes
from flatbuf.model import Model, Signature
from flatbuf.tflite.writer import write_model
from kernels_ref.executor import Trace
from tests.support.judging import runtime
from tests.support.runtimes import need_runtime
from tests.support.troubles import assert_is_chain, chain, job_for, svdf, trace_of
from workbench.inputs.job import Job
from workbench.runtimes.environments.pythons import environment_python
from workbench.runtimes.failures import Refusal
from workbench.runtimes.tapping import looked_into

SLOW = ["tflite-runtime", "litert-builtin@qemu:pi4"]
LITE = ["litert", "litert-ref", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)]
EVERY = [*LITE, pytest.param("micro", marks=pytest.mark.slow)]


def run(name, job, inputs):
    with runtime(need_runtime(name)).open(job) as session:
        return session.run(inputs, len(next(iter(inputs.values())))), session.info


def single(code, dtype, shape, output_dtype, output_shape, *constants):
    graph = GraphBuilder()
    x, y = graph.input("x", dtype, shape), graph.tensor("y", output_dtype, output_shape)
    graph.op(code, [x, *(graph.constant("c", values) for values in constants)], [y])
    return graph.model([y])


@pytest.mark.parametrize("name", EVERY)
def test_every_operand_matches_numpy(name):
    assert_is_chain(trace_of(runtime(need_runtime(name)), chain(), samples=3))


def test_without_every_operand_only_the_ends_are_given():
    assert trace_of(runtime("litert"), chain(), every_operand=False).values.keys() == {0, 2}


@pytest.mark.parametrize("shape", [(), (0, 3), (700, 700)])
def test_scalars_empty_operands_and_ones_larger_than_a_pipe(shape):
    assert_is_chain(trace_of(runtime("litert-builtin"), chain(shape)))


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize("sequence", [False, True])
def test_state_is_shown_before_and_after_and_carried_only_in_a_sequence(name, sequence):
    inputs = {0: np.array([1, 2, 3], np.float32).reshape(3, 1, 1)}
    trace, _ = run(name, job_for(svdf(), sequence=sequence), inputs)
    after = [[0, 0, 1], [0, 1, 2], [1, 2, 3]] if sequence else [[0, 0, 1], [0, 0, 2], [0, 0, 3]]
    assert trace.updated[1][:, 0].tolist() == after
    assert trace.values[1][:, 0].tolist() == ([[0] * 3, *after[:2]] if sequence else [[0] * 3] * 3)
    assert not trace.missing


def test_state_is_carried_from_batch_to_batch():
    with runtime("litert").open(job_for(svdf(), sequence=True)) as session:
        sums = [session.run({0: np.ones((1, 1, 1), np.float32)}, 1).values[5] for _ in range(3)]
    assert np.ravel(sums).tolist() == [1, 2, 3]


@pytest.mark.parametrize(("sequence", "expected"), [(False, [1, 2, 3]), (True, [1, 3, 6])])
def test_a_resource_variable_starts_afresh_and_its_handle_is_not_asked_for(sequence, expected):
    main, start = GraphBuilder(), GraphBuilder()
    x = main.input("x", "float32", [1])
    handle = main.tensor("handle", "resource", [])
    old, new = main.tensor("old", "float32", [1]), main.tensor("new", "float32", [1])
    main.op("CALL_ONCE", [], [], init_subgraph_index=1)
    main.op("VAR_HANDLE", [], [handle], shared_name="total")
    main.op("READ_VARIABLE", [handle], [old])
    main.op("ADD", [old, x], [new])
    main.op("ASSIGN_VARIABLE", [handle, new], [])
    start.op("VAR_HANDLE", [], [start.tensor("handle", "resource", [])], shared_name="total")
    start.op("ASSIGN_VARIABLE", [0, start.constant("zero", [0.0])], [])
    model = Model((*main.model([new]).graphs, *start.model([]).graphs))
    inputs = {x: np.array([[1], [2], [3]], np.float32)}
    trace, _ = run("litert-builtin", job_for(model, sequence=sequence), inputs)
    assert trace.values[new].ravel().tolist() == expected
    assert handle not in trace.values and not trace.missing


@pytest.mark.parametrize("name", LITE)
def test_a_second_signature_matches_the_signature_runner(name):
    graphs = (*single("NEG", "float32", [2], "float32", [2]).graphs, *chain().graphs)
    signatures = [Signature(f"s{g}", g, (("x", 0),), (("y", g + 1),)) for g in (0, 1)]
    job = job_for(Model(graphs, tuple(signatures)), graph_index=1)
    x = np.arange(6, dtype=np.float32).reshape(1, 2, 3)
    trace, _ = run(name, job, {0: x})
    expected = Interpreter(model_content=job.content).get_signature_runner("s1")(x=x[0])["y"]
    np.testing.assert_array_equal(trace.values[2][0], expected)
    assert_is_chain(trace)


@pytest.mark.parametrize("name", LITE)
def test_resized_inputs_reach_the_untouched_file_too(name):
    job = Job(with_input_shapes(chain(), 0, {0: (5, 3)}), write_model(chain()), resized=True)
    trace, _ = run(name, job, {0: np.arange(15, dtype=np.float32).reshape(1, 5, 3)})
    assert_is_chain(trace)


def test_a_dynamic_shape_is_given_unless_it_changes_within_a_batch():
    job = job_for(single("WHERE", "bool", [3], "int64", [1, 1]))
    masks = np.array([[True, False, True], [False, True, True], [False, False, False]])
    assert run("litert", job, {0: masks[:2]})[0].values[1].tolist() == [[[0], [2]], [[1], [2]]]
    assert run("litert", job, {0: masks[2:]})[0].values[1].shape == (1, 0, 1)
    assert "shape changes" in run("litert", job, {0: masks})[0].missing[1]


def test_strings_keep_every_byte():
    words = np.array([[b"a\0", b"", b"\xff\xfe"]], object)
    trace, _ = run(
        "litert", job_for(single("GATHER", "string", [3], "string", [2], [2, 0])), {0: words}
    )
    assert trace.values[1].tolist() == [[b"\xff\xfe", b"a\0"]]


@pytest.mark.parametrize(("name", "expected"), [("litert", {0, 2}), ("litert-builtin", set())])
def test_delegated_operators_are_those_that_xnnpack_supports(name, expected):
    graph = GraphBuilder()
    x = graph.input("x", "float32", [4])
    a, b, y = (graph.tensor(name, "float32", [4]) for name in "aby")
    graph.op("ADD", [x, x], [a])
    graph.op("CUMSUM", [a, graph.constant("axis", 0)], [b])
    graph.op("MUL", [b, a], [y])
    _, info = run(name, job_for(graph.model([y])), {x: np.ones((1, 4), np.float32)})
    assert info.delegated == expected


def test_an_output_that_differs_from_the_untouched_files_is_missing_but_kept(monkeypatch):
    (graph,) = chain().graphs
    other = replace(graph, ops=(graph.ops[0], replace(graph.ops[0], inputs=(1, 0), outputs=(2,))))
    copy = write_model(tapped(Model((other,))))
    monkeypatch.setattr("workbench.runtimes.tapping.tapped_pieces", lambda *arguments: [copy])
    trace, _ = run("litert", job_for(chain()), {0: np.full((1, 2, 3), 5, np.float32)})
    assert list(trace.missing) == [2]
    assert "untouched" in trace.missing[2]
    assert (trace.values[2] == 15).all()


def test_if_only_the_tapped_copy_is_refused_the_outputs_remain():
    def refuse():
        raise Refusal("micro refused the model:\n  out of memory")

    trace = looked_into(job_for(chain()), Trace({2: np.ones((1, 2, 3))}), refuse)
    assert list(trace.values) == [2]
    assert trace.missing[1].endswith("shows every operand: out of memory")


@pytest.mark.slow
def test_another_litert_release_in_a_venv_is_the_one_that_runs():
    python = environment_python(need_runtime("quantizer"))
    question = "import ai_edge_litert; print(ai_edge_litert.__version__, end='')"
    inputs = {0: np.ones((1, 2, 3), np.float32)}
    trace, info = run(f"litert@venv:{python.parents[1]}", job_for(chain()), inputs)
    assert_is_chain(trace)
    assert info.version == subprocess.check_output([python, "-c", question], text=True)
