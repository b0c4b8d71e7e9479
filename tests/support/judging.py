"""Runs models through real runtimes, one worker per runtime for the whole test process."""

import atexit
from functools import cache

from flatbuf.model import Model
from workbench.commands.run import joined, run_batches
from workbench.inputs.scenario import LITERT_PATHS, Scenario
from workbench.inputs.targets import Target
from workbench.inputs.workload import prepare
from workbench.judging.comparison import compare
from workbench.runtimes.catalog import open_runtime
from workbench.synthetic.case import Case


@cache
def runtime(name):
    opened = open_runtime(name)
    atexit.register(opened.close)
    return opened


def workload(target, inputs=None, **scenario):
    """`target` is a TARGET, a Model or a fuzz Case; `inputs` are arrays by tensor index."""
    if isinstance(target, Case):
        return target.workload()
    if isinstance(target, Model):
        target = Target.of(target, "model")
    prepared = prepare(target, Scenario(**scenario))
    if inputs is None:
        return prepared
    return Case(prepared.job.model, inputs, prepared.job.sequence).workload()


def report(target, runtimes=LITERT_PATHS, inputs=None, gate=None, **scenario):
    return compare(workload(target, inputs, **scenario), list(map(runtime, runtimes)), gate)


def judge(target, name="litert-ref", inputs=None, **scenario):
    """The rows of the produced operands, from a run that must not fail."""
    (run,) = report(target, [name], inputs, **scenario).runs
    assert run.status == "ok", run.message
    return run.produced


def tensors(target, name="litert-ref", inputs=None, **scenario):
    """Every operand that is not a constant, by name."""
    return joined(list(run_batches(workload(target, inputs, **scenario), runtime(name))))
