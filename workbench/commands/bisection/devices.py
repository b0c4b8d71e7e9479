"""Where a part of a model is run: on a runtime, or on a device that the user drives by hand."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from flatbuf.dtype import Array
from flatbuf.tflite.buffers import pack
from kernels_ref.step import Values
from workbench.commands.bisection.cuts import Part
from workbench.inputs.samples.npz import NpzWriter
from workbench.inputs.samples.stored import reading
from workbench.runtimes.base import Runtime
from workbench.runtimes.black_box import raw_outputs, raw_size
from workbench.runtimes.dump import DumpRuntime
from workbench.runtimes.failures import Refusal
from workbench.support.errors import InputError
from workbench.support.files import write_file

Device = Callable[[Part], Values]
"""Gives the part's results, by their indices in the whole model."""

ANSWERS = ("outputs.bin", "outputs.npz", "outputs")


class Waiting(Exception):
    def __init__(self, folder: Path) -> None:
        self.folder = folder


def on_runtime(runtime: Runtime, part: Part) -> Values:
    batches: list[dict[int, Array]] = []
    with runtime.open(part.workload.job) as session:
        for inputs, samples in part.workload.batches_of_one_shape():
            trace = session.run(inputs, samples)
            for own in set(part.results.values()) - trace.values.keys():
                key, why = part.workload.job.graph.keys[own], trace.missing.get(own, "it is absent")
                raise Refusal(f'{runtime.name} cannot give "{key}": {why}')
            batches.append(part.in_whole(trace.values))
    if any(len({batch[index].shape[1:] for batch in batches}) > 1 for index in part.results):
        raise InputError("An operand changes its shape between samples. Give one at a time.")
    return {index: np.concatenate([batch[index] for batch in batches]) for index in part.results}


def by_hand(root: Path, part: Part) -> Values:
    """Each part has a folder, so the search can be replayed from the answers that lie there."""
    folder, workload = root / part.name, part.workload
    graph, count = workload.job.graph, workload.samples.count
    inputs = workload.samples.read(0, count)
    packed = (
        pack(inputs[i][k, ...], graph.tensors[i].dtype).data
        for k in range(count)
        for i in graph.inputs
    )
    _offer(folder / "model.tflite", workload.job.content)
    _offer(folder / "inputs.bin", b"".join(packed))
    if not (folder / "inputs.npz").exists():
        with NpzWriter(folder / "inputs.npz") as archive:
            archive.append({graph.keys[index]: inputs[index] for index in graph.inputs})
    answers = [folder / name for name in ANSWERS if (folder / name).exists()]
    if not answers:
        raise Waiting(folder)
    if len(answers) > 1:
        raise InputError(
            f"{folder}: it has both {answers[0].name} and {answers[1].name}. Keep one."
        )
    return _raw(answers[0], part) if answers[0].name == ANSWERS[0] else _dumped(answers[0], part)


def _offer(path: Path, content: bytes) -> None:
    if not path.exists():
        write_file(path, content)
    with reading(path):
        if path.read_bytes() != content:
            raise InputError(f"{path} is of another model or other samples. Name a new folder.")


def _raw(path: Path, part: Part) -> Values:
    graph, count = part.workload.job.graph, part.workload.samples.count
    size = raw_size(graph, graph.outputs)
    with reading(path):
        if (found := path.stat().st_size) != size * count:
            raise InputError(
                f"{path}: it has {found:,} bytes, but the outputs take {size:,} for each of "
                f"{count:,} samples. Is it from the model beside it?"
            )
        arrays = raw_outputs(np.fromfile(path, np.uint8).reshape(count, size), graph, count)
    return part.in_whole(dict(zip(graph.outputs, arrays, strict=True)))


def _dumped(path: Path, part: Part) -> Values:
    runtime = DumpRuntime(str(path), str(path))
    if objections := runtime.contents(part.workload.job).objections:
        raise objections[0]
    try:
        return on_runtime(runtime, part)
    except Refusal as refusal:
        raise InputError(f"{refusal}.") from None
