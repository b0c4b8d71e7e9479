"""`dump:PATH`: tensors that were saved elsewhere, replayed as if a runtime gave them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os.path import expanduser
from pathlib import Path

import numpy as np

from flatbuf.model import Tensor
from kernels_ref.executor import Trace, initial_state
from kernels_ref.step import Values
from workbench.inputs.job import Job
from workbench.inputs.samples.base import Samples
from workbench.inputs.samples.feed import Feed
from workbench.inputs.samples.generated import GeneratedSamples
from workbench.inputs.samples.stored import StoredArray
from workbench.inputs.workload import Workload
from workbench.runtimes.base import Runtime, RuntimeInfo, Session
from workbench.runtimes.dump_files import find_arrays
from workbench.runtimes.dump_mixups import other_type, restore_signs, sort_outputs
from workbench.runtimes.replay import Replay
from workbench.runtimes.tapping import identical
from workbench.support.errors import InputError
from workbench.support.text import listed

_ABSENT = "the dump does not hold it"


class DumpRuntime(Runtime):
    def __init__(self, name: str, path: str) -> None:
        if not path:
            raise InputError("Name the dump: dump:PATH, with an .npz file or a folder.")
        self.name, self._path = name, Path(expanduser(path))  # noqa: PTH111
        self._dump: Dump | None = None

    def own_samples(self, job: Job, given: Samples | None = None) -> Samples:
        dump = self.contents(job)
        lacking = [index for index in job.graph.inputs if index not in dump.columns]
        if given and dump.count not in (given.count, given.given):
            raise InputError(
                f"{self._path} holds {dump.count} samples, but --input gives "
                f"{given.given or given.count}."
            )
        if dump.objections and not given:
            raise dump.objections[0]
        dump.is_held_to_samples = given is not None
        dump.unknown_inputs = [] if given else lacking
        if given:
            return given
        return _DumpSamples(dump, GeneratedSamples(job.graph, dump.count, 0) if lacking else None)

    def contents(self, job: Job) -> "Dump":
        if self._dump is None or self._dump.job is not job:
            self._dump = Dump(self._path, job)
        return self._dump

    def open(self, job: Job) -> Session:
        dump = self.contents(job)
        info = dump.info
        return Replay(self.name, partial(dump.trace, info.warnings), info).open(job)


def meant_by(baseline: Runtime | None, runtimes: Sequence[Runtime], workload: Workload) -> Workload:
    """Without `--input`, the inputs of a dump behind `--against` are what other dumps meant."""
    if not (isinstance(baseline, DumpRuntime) and isinstance(workload.samples, _DumpSamples)):
        return workload
    dump = baseline.contents(workload.job)
    if not dump.columns.keys() >= set(workload.job.graph.inputs):
        return workload
    for runtime in runtimes:
        if isinstance(runtime, DumpRuntime):
            runtime.contents(workload.job).is_held_to_samples = True
    samples = _DumpSamples(dump, None)
    samples.count = workload.samples.count
    return replace(workload, samples=samples)


def _column(job: Job, index: int, parts: list[StoredArray]) -> Feed:
    """One operand's samples. Unlike `--input`, a dump is never quantized: its bits are judged."""
    tensor, key = job.graph.tensors[index], job.graph.keys[index]
    for part in parts:
        if tensor.dtype.is_integer and part.dtype.kind == "f":
            raise other_type(part, key, tensor)
    found = parts[0].shape
    varies = job.resized or -1 in (tensor.shape_signature or ())
    if index not in job.graph.inputs and (
        not tensor.shape or (varies and len(found) == len(tensor.shape) + 1)
    ):
        tensor = replace(tensor, shape=found[1:])  # Only running the model tells this shape.
    return Feed(tensor, key, [_unflattened(part, tensor) for part in parts])


def _unflattened(part: StoredArray, tensor: Tensor) -> StoredArray:
    is_flat = len(part.shape) <= 2 and part.shape[-1:] == (tensor.size,) and tensor.size > 1
    return replace(part, shape=(*part.shape[:-1], *tensor.shape)) if is_flat else part


class Dump:
    def __init__(self, path: Path, job: Job) -> None:
        self.path, self.job, graph = path, job, job.graph
        found = find_arrays(path, graph, {*graph.inputs, *job.wanted, *job.variables})
        self.objections: list[InputError] = []
        """What is an app's fault if the samples that it meant are known, and else a bad file."""
        self.misplaced = sort_outputs(graph, found.parts, self.objections)
        """For an output that lay under another's name, that other."""
        self.retyped = restore_signs(graph, found.parts, self.objections)
        """The inputs and outputs that it holds as uint8 in place of int8, or the reverse."""
        self.is_held_to_samples = False
        """Whether the user said which inputs were meant, so that its own may differ."""
        self.columns = {index: _column(job, index, parts) for index, parts in found.parts.items()}
        self.count = max((column.count for column in self.columns.values()), default=0)
        if not self.count:
            others = f" It has {listed(found.strays)}." if found.strays else ""
            raise InputError(
                f"{path}: it holds no operand of this model.{others} "
                "Name each array by its operand's name or index; `workbench inspect` lists them."
            )
        self.missing = dict.fromkeys({*job.wanted, *job.variables} - set(self.columns), _ABSENT)
        self._set_aside_short_columns()
        self.unknown_inputs: list[int] = []
        strays = f"{path}: these name no operand, and were not read: {listed(found.strays)}."
        self.warnings = [strays] if found.strays else []

    def _set_aside_short_columns(self) -> None:
        graph = self.job.graph
        for index, column in list(self.columns.items()):
            if column.count == self.count:
                continue
            if index in graph.inputs:
                longest = max(self.columns, key=lambda other: self.columns[other].count)
                raise InputError(
                    f"{self.path}: it holds {column.count} samples of the input "
                    f'"{graph.keys[index]}" but {self.count} of "{graph.keys[longest]}". '
                    "Is each in its own type?"
                )
            self.missing[index] = f"the dump holds only {column.count} of its {self.count} samples"
            del self.columns[index]

    @property
    def info(self) -> RuntimeInfo:
        info = RuntimeInfo(warnings=list(self.warnings))
        if moved := [self.job.graph.keys[index] for index in (*self.retyped, *self.misplaced)]:
            info.warnings.append(
                f"{self.path} holds {listed(moved)} in another type or under another output's "
                "name. The bytes were read as the model declares them."
            )
        if self.unknown_inputs:
            names = listed([self.job.graph.keys[index] for index in self.unknown_inputs])
            info.warnings.append(
                f"{self.path} lacks the input {names}, so nothing can be run from the start to "
                "compare with it. Add it to the dump, or give it with --input."
            )
        return info

    def trace(self, warnings: list[str], job: Job, inputs: Values, samples: slice) -> Trace:
        if samples.stop > self.count:
            raise InputError(f"{self.path}: it holds only {self.count} samples.")
        values = {i: column.read(samples.start, samples.stop) for i, column in self.columns.items()}
        for index in values.keys() & inputs.keys():
            if identical(values[index], inputs[index]):
                continue
            which = f'{self.path}: its input "{job.graph.keys[index]}" differs from'
            if not self.is_held_to_samples:
                raise InputError(
                    f"{which} the one that the other runs were given, so they cannot be compared. "
                    "Say with --input which samples were meant."
                )
            warning = f"{which} the one that was meant. Its results belong to its own."
            if warning not in warnings:
                warnings.append(warning)
        trace = Trace({**inputs, **values}, dict(self.missing))
        if not job.sequence:
            self._assume_reset(trace, samples.stop - samples.start)
        for index in self.unknown_inputs:
            del trace.values[index]
            trace.missing[index] = _ABSENT
        return trace

    def _assume_reset(self, trace: Trace, samples: int) -> None:
        for index in trace.missing.keys() & self.job.variables:
            state = initial_state(self.job.graph.tensors[index])
            trace.values[index] = np.broadcast_to(state, (samples, *state.shape))
            del trace.missing[index]


class _DumpSamples(Samples):
    def __init__(self, dump: Dump, others: Samples | None) -> None:
        self._dump, self._others, self.count = dump, others, dump.count
        self.are_placeholders = bool(dump.unknown_inputs)

    def read(self, start: int, stop: int) -> Values:
        columns, inputs = self._dump.columns, self._dump.job.graph.inputs
        own = {index: columns[index].read(start, stop) for index in inputs if index in columns}
        return {**(self._others.read(start, stop) if self._others else {}), **own}
