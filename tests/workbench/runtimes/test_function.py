"""The door for a vendor's runtime: one function, which we tap, batch and blame."""

import os
import sys

import numpy as np
import pytest

from tests.support.troubles import assert_is_chain, chain, job_for, svdf, trace_of
from tests.support.wheels import write_wheel
from workbench.runtimes import catalog
from workbench.runtimes.catalog import open_runtime, register_runtime
from workbench.runtimes.failures import Crash, Refusal
from workbench.runtimes.function import Function
from workbench.runtimes.setup import set_up
from workbench.support.errors import InputError, RuntimeFailure

VENDOR = """
import os
from workbench.runtimes.catalog import register_runtime
from workbench.support.errors import RuntimeFailure

def load(model):
    from ai_edge_litert.interpreter import Interpreter
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    def invoke(inputs):
        (x,) = inputs
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        flat = [interpreter.get_tensor(each["index"]).ravel() for each in outputs]
        return MISTAKES.get(x.flat[0], lambda y: y)(flat)
    return invoke

def unplugged(outputs):
    raise RuntimeFailure("no board on USB")

MISTAKES = {
    101: lambda outputs: outputs[7],
    102: lambda outputs: outputs * 2,
    103: lambda outputs: [outputs[0].astype(float)],
    104: lambda outputs: outputs[0],
    105: unplugged,
    106: lambda outputs: os.abort(),
    107: lambda outputs: [None],
    108: lambda outputs: [outputs[0].reshape(3, 2)],
    109: lambda outputs: os.environ["NO SUCH OPERATOR"],
    110: lambda outputs: bytes(1 << 62),
}
register_runtime("acme", load)

def load_sdk(model):
    import acme_sdk
    return lambda inputs: [inputs[0] * acme_sdk.GAIN]

register_runtime("acme-sdk", load_sdk, requires=["acme-sdk==1.0"])
"""


@pytest.fixture
def vendor(tmp_path, monkeypatch):
    (tmp_path / "acme_plugin.py").write_text(VENDOR)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    before = list(catalog.BACKENDS)
    __import__("acme_plugin")
    yield
    catalog.BACKENDS[:] = before
    del sys.modules["acme_plugin"]


def test_a_function_is_tapped_and_batched_and_its_mistakes_are_named(vendor):
    failures = {
        101: (RuntimeFailure, r"IndexError: .* \(.*acme_plugin.py, line \d+\)"),
        102: (Crash, "2 outputs, where the model has 1"),
        103: (Crash, "float64 for output 0, which is float32"),
        104: (RuntimeFailure, "a list of arrays, not ndarray"),
        105: (RuntimeFailure, "acme cannot run: no board on USB"),
        107: (Crash, "does not hold numbers"),
        108: (Crash, r"shape \[3, 2\] for output 0, which is \[2, 3\]"),
        109: (Refusal, "KeyError: 'NO SUCH OPERATOR'"),
        110: (Crash, "not enough memory"),
        106: (Crash, "acme crashed: it was killed by SIGABRT"),
    }
    with open_runtime("acme") as runtime:
        for mistake, (kind, said) in failures.items():
            with pytest.raises(RuntimeFailure, match=said) as caught:
                runtime.open(job_for(chain())).run({0: np.full((1, 2, 3), mistake, "f4")}, 1)
            assert type(caught.value) is kind
        assert_is_chain(trace_of(runtime, chain(), samples=3))
        for sequence, sums in ((False, [1, 2]), (True, [1, 3])):
            session = runtime.open(job_for(svdf(), sequence=sequence))
            trace = session.run({0: np.array([[[1]], [[2]]], np.float32)}, 2)
            assert trace.values[5].ravel().tolist() == sums
        assert session.info.version.startswith("source ")


@pytest.mark.parametrize("name", ["litert", "ref:mine", "ssh", "My NPU", "a@b", "", "a:ANY"])
def test_a_name_that_is_taken_or_could_not_be_typed_is_refused(name):
    with pytest.raises(InputError, match=r"already a runtime|cannot name a runtime"):
        register_runtime(name, print)


@pytest.mark.slow
def test_its_requirements_get_an_environment_of_their_own(vendor, tmp_path, monkeypatch):
    with open_runtime("acme-sdk") as runtime:
        with pytest.raises(RuntimeFailure, match="Run: workbench setup acme-sdk"):
            trace_of(runtime, chain())
        write_wheel(tmp_path / "wheels", "acme-sdk", "acme_sdk", "GAIN = 5")
        monkeypatch.setenv("PIP_NO_INDEX", "1")
        monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        assert "--runtime acme-sdk" in next(set_up(["acme-sdk"], print))
        session = runtime.open(job_for(chain(), every_operand=False))
        assert (session.run({0: np.ones((1, 2, 3), np.float32)}, 1).values[2] == 5).all()
        assert session.info.version == "1.0"


def test_two_releases_of_a_runtime_do_not_share_an_environment():
    old, new = (Function(f"npu:v{n}", print, (f"sdk=={n}",)).environment for n in (1, 2))
    assert old.folder != new.folder
    assert new.set_up_command == "workbench setup npu:v2"
