"""Real reports of a small network, with a fault planted where the tests expect to find it."""

from dataclasses import replace
from functools import cache

import numpy as np

from flatbuf.builder import GraphBuilder
from flatbuf.model import Quant
from tests.support.judging import report as judged
from tests.support.judging import workload
from tests.support.needs import corpus
from workbench.inputs.blocks import blocks_of
from workbench.inputs.targets import Target
from workbench.judging.comparison import compare
from workbench.runtimes.base import Runtime
from workbench.runtimes.catalog import open_runtime
from workbench.runtimes.reference import ReferenceRuntime
from workbench.support.errors import RuntimeFailure

NAMES = ("stem/conv", "body/conv", "body/add", "head/conv")
FAULTY_CHANNEL, FAULT_STEPS, SAMPLES, SIZE, CHANNELS = 2, 5, 3, 6, 4
PLANTED = SAMPLES * SIZE

HOSTILE = [
    "</script><script>window.owned=1</script><!--",
    '"><img src=x onerror=window.owned=1>',
    "=HYPERLINK(A1,2);+1",
    "[bold red]x[/] {{ 7*7 }}",
    "`a`` | *b* [c](d) <i> &amp; \\|",
    "\x1b[2J\x1b]0;t\x07\x9b\r\x00\u202e\uffff",
    "a\nPASS\n```\n# b ]]>",
]


def spelled(text):
    """As Python writes its unprintable characters."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def network(names=NAMES):
    g, rng = GraphBuilder(), np.random.default_rng(0)
    shape, scale = [1, SIZE, SIZE, CHANNELS], 0.1
    x = g.input("x", "int8", shape, Quant.of(scale))
    a, b, c, d = (g.tensor(name, "int8", shape, Quant.of(scale)) for name in names)
    weights = rng.integers(-60, 60, [CHANNELS, 1, 1, CHANNELS], np.int8)
    w = g.constant("w", weights, Quant.of(0.0071))
    bias = g.constant("bias", np.zeros(CHANNELS, np.int32), Quant.of(scale * 0.0071))
    g.op("CONV_2D", [x, w, bias], [a])
    g.op("CONV_2D", [a, w, bias], [b])
    g.op("ADD", [a, b], [c])
    g.op("CONV_2D", [c, w, bias], [d])
    return g.model([d])


class Faulty(ReferenceRuntime):
    """Spoils one channel in the top row of the output."""

    def open(self, job):
        session = super().open(job)
        run = session.run

        def spoiled(inputs, samples):
            trace = run(inputs, samples)
            output = trace.values[job.graph.outputs[0]] = trace.values[job.graph.outputs[0]].copy()
            row = output[:, 0, 0, :, FAULTY_CHANNEL]
            row += np.where(row > 0, -FAULT_STEPS, FAULT_STEPS).astype(np.int8)
            return trace

        session.run = spoiled
        return session


class Absent(Runtime):
    def __init__(self, name):
        self.name = name

    def open(self, job):
        raise RuntimeFailure(f"{self.name} is not connected.\nPlug it in.")


def report_of(*runtimes, names=NAMES, model="net", blocks=None, gate=None, against=None):
    target = Target.of(network(names), model)
    opened = [open_runtime(r) if isinstance(r, str) else r for r in runtimes]
    report = compare(workload(target, samples=SAMPLES), opened, gate, against=against)
    return replace(report, blocks=blocks_of(target.model.graphs[0], blocks) if blocks else [])


@cache
def passing():
    return report_of("ref", "ref:single")


@cache
def failing():
    """Every kind of run at once, in blocks."""
    runtimes = "ref:single", Faulty("faulty"), Absent("absent")
    return report_of(*runtimes, blocks=["stem", "body", "body", "head"])


@cache
def hostile(name):
    """The model, a runtime, a block and the faulty operand all bear the name."""
    runtimes = Faulty(name), Absent(f"{name}2")
    report = report_of(*runtimes, names=(*NAMES[:3], name), model=name, blocks=[name] * 4)
    return replace(report, warnings=[name], notes=[name])


@cache
def mobilenet():
    """Named as from its own folder: commands repeat the path, and a long one takes more lines."""
    path = corpus("models/tflite-micro/mobilenet_v2_quantized_1x3x224x224.tflite")
    report = judged(path, samples=2)
    return replace(report, arguments=[path.name, *report.arguments[1:]])
