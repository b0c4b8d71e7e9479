"""The samples from which each activation's range is learnt, and those ranges."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from flatbuf.dtype import Array, DType
from flatbuf.model import Graph, Model, Signature
from kernels_ref.step import Values
from workbench.accuracy.interface import on_same_samples
from workbench.inputs.samples.base import Samples
from workbench.inputs.scenario import Scenario
from workbench.inputs.targets import Target
from workbench.inputs.workload import Workload, prepare
from workbench.quantizing.driving import Driver
from workbench.quantizing.plan import Plan
from workbench.quantizing.rules import rules_for
from workbench.quantizing.schemes import INT8
from workbench.support.errors import InputError
from workbench.support.text import count

Ranges = dict[str, tuple[Array, Array]]
"""By label, the least and the greatest value, in the shape that the quantizer gave them."""

_NARROWEST_MEAN = 2.0**-13
"""As a share of its input's range. An int16 times the inverse of this still fits 31 bits."""
_RANDOM = (
    "The model was calibrated on random data, so the ranges will not suit real inputs. "
    "Give a hundred or more typical samples with --input."
)
_STREAMING = "The model keeps state in variables, so the samples were taken as one sequence."


class Calibration:
    """Nothing is read until it is needed. `hold_out` is the share of samples kept for judging."""

    def __init__(
        self, source: Target, scenario: Scenario, hold_out: float, samples_for: Target | None = None
    ) -> None:
        self._notes: list[str] = []
        self.warnings: list[str] = []
        self.samples = 0
        """How many were learnt from."""
        self._source, self._scenario, self.hold_out = source, scenario, hold_out
        self._samples_for = samples_for
        self._files: dict[str, dict[str, str]] = {}

    @property
    def notes(self) -> list[str]:
        is_unread = self._scenario.inputs and not (self.samples or self.hold_out)
        return ["This needs no samples; --input was not read."] if is_unread else self._notes

    @cached_property
    def everything(self) -> Workload:
        source = self._source
        if not self._scenario.sequence and is_streaming(source.model):
            self._scenario = replace(self._scenario, sequence=True)
            self._notes.append(_STREAMING)
        workload = prepare(self._samples_for or source, self._scenario, every_operand=False)
        self._notes += workload.samples.notes
        return on_same_samples(workload, source) if self._samples_for else workload

    @cached_property
    def is_held_out(self) -> Array:
        """For each sample. They are drawn, since a user's samples are often sorted by class."""
        total = self.everything.samples.count
        if self.hold_out and total < 2:
            raise InputError(
                f"{count(total, 'sample')} cannot serve both to calibrate and to judge. "
                "Give a few hundred with --input."
            )
        held = min(max(round(total * self.hold_out), 1), total - 1) if self.hold_out else 0
        order = np.arange(total)
        if not self.everything.job.sequence:
            order = np.random.RandomState(0).permutation(total)  # Its stream is frozen.
        return np.asarray(order >= total - held)

    @cached_property
    def workload(self) -> Workload:
        """What is learnt from."""
        chosen = self._part(~self.is_held_out) if self.hold_out else self.everything
        self.samples = chosen.samples.count
        if not self._scenario.inputs:
            self.warnings.append(_RANDOM)
        return chosen

    @cached_property
    def held_out(self) -> Workload:
        return self._part(self.is_held_out)

    def extremes(self, driver: Driver, model: Model, file: str) -> Ranges:
        """Of every operand that any scheme could quantize. `file` holds the labelled `model`."""
        self._files = self._files or self._written(model.signatures, driver.folder)
        request = {
            "do": "calibrate",
            "model": file,
            "rules": rules_for(model, Plan(INT8)),
            "samples": self._files,
            "sequence": self.workload.job.sequence,
            "unreadable": [name for graph in model.graphs for name in _unreadable(graph)],
        }
        ranges = {
            name: (np.array(low, np.float32), np.array(high, np.float32))
            for name, (low, high) in driver.ask(request).items()
        }
        _widen_means(model, ranges)
        return ranges

    def _part(self, chosen: Array) -> Workload:
        return replace(self.everything, samples=Part(self.everything.samples, chosen))

    def _written(self, signatures: Sequence[Signature], folder: Path) -> dict[str, dict[str, str]]:
        """By signature and input, a .npy file. The user's samples serve the chosen signature."""
        written = {}
        for number, signature in enumerate(signatures):
            workload = self.workload
            if signature.graph != workload.job.graph_index:
                others = replace(self._scenario, signature=signature.key, inputs=(), shapes={})
                workload = prepare(self._source, others)
                if self._scenario.inputs:
                    self.warnings.append(
                        f'Samples serve one signature, so "{signature.key}" was calibrated on '
                        "random data."
                    )
            files = {index: f"{number}-{index}.npy" for index in workload.job.graph.inputs}
            _write(workload, {index: folder / file for index, file in files.items()})
            written[signature.key] = {name: files[i] for name, i in signature.inputs}
        return written


class Part(Samples):
    """The samples for which `chosen` is true."""

    def __init__(self, whole: Samples, chosen: Array) -> None:
        self._whole, self._indices = whole, np.flatnonzero(chosen).tolist()
        self.count, self.seed = len(self._indices), whole.seed

    def read(self, start: int, stop: int) -> Values:
        each = [self._whole.read(k, k + 1) for k in self._indices[start:stop]]
        return {index: np.concatenate([sample[index] for sample in each]) for index in each[0]}


def check_finite(workload: Workload, values: Values) -> None:
    for index, batch in values.items():
        if batch.dtype.kind == "f" and not np.isfinite(batch).all():
            raise InputError(
                f'The samples for "{workload.job.graph.keys[index]}" hold NaN or infinity, which '
                "have no range to calibrate on. Leave those samples out."
            )


def _unreadable(graph: Graph) -> list[str]:
    """A handle has no values, and those of a constant or an unused tensor are not needed."""
    return [
        tensor.name
        for index, tensor in enumerate(graph.tensors)
        if tensor.dtype in (DType.RESOURCE, DType.VARIANT)
        or not (index in graph.producers or index in graph.inputs or tensor.is_variable)
    ]


def is_streaming(model: Model) -> bool:
    """The quantizer cannot reset such variables between samples, and no user would want it to."""
    return any(op.code == "ASSIGN_VARIABLE" for graph in model.graphs for op in graph.ops)


def _widen_means(model: Model, ranges: Ranges) -> None:
    """The mean of centred values, which Keras's layer norm takes, is zero but for float noise.

    A range fitted to that noise makes the integer kernel's multiplier wrap.
    """
    for graph in model.graphs:
        for op in (op for op in graph.ops if op.code == "MEAN"):
            source, mean = (graph.tensors[ends[0]].name for ends in (op.inputs, op.outputs))
            if mean in ranges and source in ranges:
                least = (ranges[source][1] - ranges[source][0]) * _NARROWEST_MEAN
                if np.all(np.maximum(ranges[mean][1], -ranges[mean][0]) < least):
                    ranges[mean] = -least, least


def _write(workload: Workload, paths: dict[int, Path]) -> None:
    graph, total = workload.job.graph, workload.samples.count
    for index, path in paths.items():
        tensor = graph.tensors[index]
        if tensor.dtype.numpy.hasobject:
            raise InputError(
                f'{workload.target.spelling}: the input "{graph.keys[index]}" holds strings, so '
                "the model cannot be calibrated. Use weight-only-int8 or dynamic-int8."
            )
        header = {"descr": tensor.dtype.numpy.str, "fortran_order": False}
        with path.open("wb") as file:
            npy.write_array_header_1_0(file, {**header, "shape": (total, *tensor.shape)})
    for values, _ in workload.batches():
        check_finite(workload, values)
        for index, path in paths.items():
            with path.open("ab") as file:
                file.write(values[index].tobytes())
