import numpy as np

from kernels_ref.executor import Executor
from tests.support.needs import ROOT
from workbench.inputs.scenario import Scenario
from workbench.inputs.workload import prepare
from workbench.reduce.bundle import write_bundle
from workbench.reduce.extraction import isolate
from workbench.runtimes.replay import Replay


def test_a_float_lstms_margins_are_its_outputs_alone_and_a_stand_in_is_owned_up_to(tmp_path):
    workload = prepare(ROOT / "examples/faults/lstm_no_activation", Scenario(samples=1))
    values = Executor(workload.job.model).run(workload.samples.read(0, 1), 1).values
    (output,), keys = workload.job.graph.outputs, workload.job.graph.keys
    npu = Replay("my-npu", values | {output: values[output] * np.float32(1.01)})
    write_bundle(isolate(workload, keys[output], npu, shrinks=False).evidence, tmp_path)
    assert np.load(tmp_path / "allowed.npz")[keys[output]].shape == values[output].shape
    assert "with my-npu itself" in (tmp_path / "README.txt").read_text()
