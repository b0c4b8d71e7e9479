"""`litert-compiled`, against NumPy and against LiteRT's Interpreter."""

from dataclasses import replace

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from flatbuf.builder import GraphBuilder
from flatbuf.model import Signature
from flatbuf.tflite.writer import write_model
from tests.support.needs import corpus
from tests.support.troubles import assert_is_chain, chain, job_for, svdf, trace_of
from workbench.cli.destinations import check_outputs
from workbench.commands.diff import diff
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import load_target
from workbench.judging.gate import Gate
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.failures import Refusal
from workbench.support.errors import InputError

WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(scope="module")
def compiled():
    with open_runtime("litert-compiled") as runtime:
        yield runtime


def with_side_file(folder, name="weights.bin"):
    """A FULLY_CONNECTED and a NEG, with the weights 64 bytes into a file of their own."""
    graph = GraphBuilder()
    x, weights = graph.input("x", "float32", [1, 4]), graph.constant("w", WEIGHTS)
    graph.op("FULLY_CONNECTED", [x, weights, -1], [y := graph.tensor("y", "float32", [1, 3])])
    graph.op("NEG", [y], [z := graph.tensor("z", "float32", [1, 3])])
    model = schema.ModelT.InitFromPackedBuf(write_model(graph.model([z])))
    tensor = model.subgraphs[0].tensors[weights]
    tensor.buffer, tensor.externalBuffer = 0, 1
    model.externalBufferGroups = [schema.ExternalBufferGroupT(name)]
    model.externalBuffers = [schema.ExternalBufferT(1, 0, 64, WEIGHTS.nbytes, "")]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (folder / "weights.bin").write_bytes(bytes(64) + WEIGHTS.tobytes())
    (path := folder / "model.tflite").write_bytes(builder.Output())
    return path


@pytest.mark.parametrize("names", [("x", "z", "y"), ("same", "same", "same"), ("", "a", "")])
def test_every_operand_is_found_whatever_it_is_called(compiled, names):
    assert_is_chain(trace_of(compiled, chain(names=names)))


def test_inputs_go_by_the_signature_and_not_by_its_order(compiled):
    graph = GraphBuilder()
    a, b = (graph.input(name, "int16", [3]) for name in "ab")
    graph.op("CONCATENATION", [a, b], [y := graph.tensor("y", "int16", [6])])
    signature = Signature("key", 0, (("first", b), ("second", a)), (("out", y),))
    values = trace_of(compiled, replace(graph.model([y]), signatures=(signature,))).values
    assert (values[y] == np.hstack([values[a], values[b]])).all()


def test_an_earlier_session_cannot_run_a_later_ones_model(compiled):
    earlier = compiled.open(job_for(chain()))
    trace_of(compiled, chain((3,)))
    with pytest.raises(ValueError, match="session is over"):
        earlier.run({0: np.ones((1, 2, 3), np.float32)}, 1)


def test_variable_tensors_and_resizing_are_refused(compiled):
    with pytest.raises(Refusal, match="litert-compiled refused"):
        trace_of(compiled, svdf())
    with pytest.raises(Refusal, match="resize"):
        compiled.open(job_for(chain(), resized=True))


def test_weights_in_a_side_file_run_here_and_not_in_the_interpreter(tmp_path):
    path = with_side_file(tmp_path)
    assert (load_target(path).model.graphs[0].tensors[1].data == WEIGHTS).all()
    newer, older = diff(path, ["litert-compiled", "litert"]).runs
    assert [row.passed for row in newer.produced] == [True, True]
    assert "lacks data" in older.message


def test_the_hash_follows_the_side_file(tmp_path):
    before = load_target(path := with_side_file(tmp_path)).sha256
    (tmp_path / "weights.bin").write_bytes(bytes(64 + WEIGHTS.nbytes))
    assert load_target(path).sha256 != before


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("gone.bin", "not beside the model"),
        ("../weights.bin", "outside the model's folder"),
        ("short.bin", "has 3 bytes, and needs 112"),
    ],
)
def test_a_side_file_that_cannot_be_read_is_named(tmp_path, name, why):
    (tmp_path / "short.bin").write_bytes(b"abc")
    (reason,) = load_target(with_side_file(tmp_path, name)).model.uncarried
    assert why in reason


@pytest.mark.slow
@pytest.mark.parametrize("path", ["", "-builtin", "-ref"])
def test_each_kind_of_kernels_gives_the_interpreters_bits(path):
    network = corpus("models/mlperf-tiny/kws_ref_model.tflite")
    exact = Gate(require="exact")
    assert diff(network, f"litert-compiled{path}", gate=exact, against=f"litert{path}").passed


@pytest.mark.slow
def test_a_second_signature():
    network = corpus("models/ai-edge-quantizer/two_signatures_a8w8.tflite")
    for signature in load_target(network).model.signatures:
        scenario, exact = Scenario(signature=signature.key), Gate(require="exact")
        assert diff(network, "litert-compiled", scenario, exact, against="litert").passed


def test_no_output_lands_on_a_side_file(tmp_path):
    model = with_side_file(tmp_path)
    with pytest.raises(InputError, match="being read"):
        check_outputs([tmp_path / "weights.bin"], [model])
