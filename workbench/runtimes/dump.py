"""`dump:PATH`: tensors that were saved elsewhere, replayed as if a runtime gave them."""

from dataclasses import replace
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
from workbench.runtimes.base import Runtime, RuntimeInfo, Session
from workbench.runtimes.dump_files import find_arrays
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
        self._dump: _Dump | None = None

    def own_samples(self, job: Job, given: Samples | None = None) -> Samples:
        dump = self._read(job)
        lacking = [index for index in job.graph.inputs if index not in dump.columns]
        if given and not lacking:
            raise InputError(f"{self._path} holds its own inputs, so --input cannot go with it.")
        if given and given.count != dump.count:
            raise InputError(
                f"{self._path} holds {dump.count} samples, but --input gives {given.count}."
            )
        dump.unknown_inputs = [] if given else lacking
        stand_ins = GeneratedSamples(job.graph, dump.count, 0) if dump.unknown_inputs else None
        return _DumpSamples(dump, given or stand_ins)

    def open(self, job: Job) -> Session:
        dump = self._read(job)
        return Replay(self.name, dump.trace, dump.info).open(job)

    def _read(self, job: Job) -> "_Dump":
        if self._dump is None or self._dump.job is not job:
            self._dump = _Dump(self._path, job)
        return self._dump


def _column(job: Job, index: int, parts: list[StoredArray]) -> Feed:
    """One operand's samples. Unlike `--input`, a dump is never quantized: its bits are judged."""
    tensor, key = job.graph.tensors[index], job.graph.keys[index]
    for part in parts:
        other_sign = {part.dtype.name, tensor.dtype.value} == {"int8", "uint8"}
        if tensor.dtype.is_integer and (part.dtype.kind == "f" or other_sign):
            raise InputError(
                f'{part.source}: it holds {part.dtype}, but "{key}" is {tensor.dtype}. '
                "Save the operand as the runtime holds it, without dequantizing or shifting it."
            )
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


class _Dump:
    def __init__(self, path: Path, job: Job) -> None:
        self.path, self.job, graph = path, job, job.graph
        found = find_arrays(path, graph, {*graph.inputs, *job.wanted, *job.variables})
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
        if self.unknown_inputs:
            names = listed([self.job.graph.keys[index] for index in self.unknown_inputs])
            info.warnings.append(
                f"{self.path} lacks the input {names}, so nothing can be run from the start to "
                "compare with it. Add it to the dump, or give it with --input."
            )
        return info

    def trace(self, job: Job, inputs: Values, samples: slice) -> Trace:
        if samples.stop > self.count:
            raise InputError(f"{self.path}: it holds only {self.count} samples.")
        values = {i: column.read(samples.start, samples.stop) for i, column in self.columns.items()}
        for index in values.keys() & inputs.keys():
            if not identical(values[index], inputs[index]):
                raise InputError(
                    f'{self.path}: its input "{job.graph.keys[index]}" differs from the one that '
                    "the other runs were given, so they cannot be compared."
                )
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
    def __init__(self, dump: _Dump, others: Samples | None) -> None:
        self._dump, self._others, self.count = dump, others, dump.count
        self.are_placeholders = bool(dump.unknown_inputs)
        self.notes = others.notes if others and not dump.unknown_inputs else ()

    def read(self, start: int, stop: int) -> Values:
        columns, inputs = self._dump.columns, self._dump.job.graph.inputs
        own = {index: columns[index].read(start, stop) for index in inputs if index in columns}
        return {**(self._others.read(start, stop) if self._others else {}), **own}
