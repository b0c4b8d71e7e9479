"""What to make of a model that runtimes refuse."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from flatbuf.edit import with_input_shapes
from flatbuf.model import Graph, Tensor
from kernels_ref.errors import InvalidOperator
from workbench.inputs.job import Job
from workbench.inputs.samples.generated import GeneratedSamples
from workbench.reports.report import Report
from workbench.runtimes.failures import refuses_the_model
from workbench.runtimes.reference import executor_for
from workbench.support.errors import RuntimeFailure
from workbench.support.text import listed

_OF_MICRO = ("Signal", "CIRCULAR_BUFFER")
_OF_XNNPACK = ("Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D")
_TRIAL_SIZES = (2, 3, 4, 32, 256, 2048, 16384)
_MOST_TRIED = 1 << 20
"""Elements of an input whose size is only being tried."""


def without_refusers(report: Report, failures: Mapping[str, RuntimeFailure]) -> Report:
    """For runtimes that the user did not name: one that refuses is left out, if another ran."""
    refused = [run for run in report.runs if refuses_the_model(failures.get(run.runtime))]
    kept = [run for run in report.runs if run.status == "ok" or run not in refused]
    if not refused or not any(run.status == "ok" for run in kept):
        return report
    said = (
        f"{run.runtime} is left out, as it cannot run this model: {_cause(run.message)}"
        for run in refused
    )
    report = replace(report, runs=kept, warnings=[*report.warnings, *said])
    return replace(report, passed=all(run.passed for run in kept) and not report.failed_runs)


def way_out(job: Job, message: str) -> str | None:
    """One sentence on what would run a model, given what a runtime said when it refused."""
    custom = list(
        dict.fromkeys(
            op.custom_code or ""
            for graph in job.model.graphs
            for op in graph.ops
            if op.code == "CUSTOM"
        )
    )
    lacking = [name for name in custom if name in message]
    if "ethos-u" in custom:
        return (
            "Vela has compiled this model, and only an Ethos-U can run it: check the model that "
            "Vela was given, and judge the board's outputs on that with --runtime dump:PATH."
        )
    if any(name.startswith(_OF_MICRO) for name in lacking):
        return (
            f"Only TFLite Micro has {lacking[0]}, and it has no reference kernel: add "
            "--runtime micro --allow-unchecked to judge the other operators."
        )
    if lacking and set(custom) <= set(_OF_XNNPACK):
        return f"Only XNNPACK has {lacking[0]}: add --runtime litert."
    if lacking:
        return (
            f"No runtime here has the custom operators {listed(custom)}: run the model in the "
            "program that has them, and judge its tensors with --runtime dump:PATH."
        )
    if "quantized_dimension" in message and any(map(_has_stray_axis, job.graph.tensors)):
        return (
            "This model's biases name a quantized dimension that they lack, which only TFLite "
            "Micro overlooks: add --runtime micro."
        )
    return None if job.resized else _larger_inputs(job)


def _cause(message: str | None) -> str:
    """The first line of the runtime's own words."""
    lines = (message or "").splitlines()
    return (lines[1:] or lines or [""])[0].strip()


def _has_stray_axis(tensor: Tensor) -> bool:
    return len(tensor.shape) == 1 and tensor.quant is not None and tensor.quant.dimension > 0


def _larger_inputs(job: Job) -> str | None:
    """A converter leaves 1 for a size that the app is to choose, and that may be too small."""
    graph = job.graph
    if not any(-1 in (graph.tensors[i].shape_signature or ()) for i in graph.inputs) or _runs(job):
        return None
    for size in _TRIAL_SIZES:
        shapes = _shapes(graph, size)
        model = with_input_shapes(job.model, job.graph_index, shapes)
        is_small = all(model.graphs[job.graph_index].tensors[i].size <= _MOST_TRIED for i in shapes)
        if is_small and _runs(replace(job, model=model)):
            options = (
                f"--shape={graph.keys[i]}={','.join(map(str, s))}" for i, s in shapes.items()
            )
            return (
                "This model leaves an input's size open, and the stored one is too small: give "
                f"your own, as in {shlex.join(options)}"
            )
    return None


def _shapes(graph: Graph, size: int) -> dict[int, list[int]]:
    """With `size` for every open size but the batch."""
    shapes = {}
    for index in graph.inputs:
        tensor = graph.tensors[index]
        if -1 in (signature := tensor.shape_signature or ()):
            shapes[index] = [size if n == -1 else n for n in signature]
            if len(signature) > 1 and signature[0] == -1:
                shapes[index][0] = 1
    return shapes


def _runs(job: Job) -> bool:
    inputs = GeneratedSamples(job.graph, 1, 0, job.model.graphs).read(0, 1)
    try:
        trace = executor_for(replace(job, resized=True)).run(inputs, 1)
    except InvalidOperator:
        return False
    return all(values.size for values in trace.values.values())
