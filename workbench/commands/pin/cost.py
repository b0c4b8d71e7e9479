"""Runs the original and the pinned model side by side, to show what pinning cost and gained."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from kernels_ref.results import differs
from workbench.commands.pin.report import Cost, Difference, OutputCost
from workbench.inputs.scenario import Progress
from workbench.inputs.workload import Workload
from workbench.runtimes.base import Runtime
from workbench.runtimes.failures import ModelFailure

_Outputs = dict[int, Array]
_FIXED_SIZES = "where operators were replaced, only the batch can be resized"


@dataclass
class _Tally:
    elements: int = 0
    unequal: int = 0
    largest: float = 0.0
    squares: float = 0.0
    top1: int | None = 0
    misfit: bool = False

    def add(self, first: Array, second: Array) -> None:
        if first.shape != second.shape:
            self.misfit = True
            self.unequal += max(first.size, second.size)
            return
        unequal = differs(first, second)
        gaps = np.abs(first[unequal].astype(np.float64) - second[unequal])
        gaps = gaps[np.isfinite(gaps)]
        self.elements += first.size
        self.unequal += int(unequal.sum())
        self.largest = max(self.largest, float(gaps.max(initial=0)))
        self.squares += float(gaps @ gaps)
        is_scores = first.ndim > 1 and first[0].size == first.shape[-1] > 1
        if is_scores and self.top1 is not None:
            self.top1 += int((first.argmax(axis=-1) != second.argmax(axis=-1)).sum())
        else:
            self.top1 = None

    def difference(self) -> Difference:
        rms = (self.squares / max(self.elements, 1)) ** 0.5
        return Difference(self.unequal, self.largest, rms, self.top1)


def measure_cost(
    original: Workload,
    pinned: Workload,
    runtimes: Sequence[tuple[Runtime, Runtime]],
    progress: Progress | None,
    *,
    generated: bool,
) -> Cost:
    """Each pair is one runtime, opened twice. One that cannot run a model is left out."""
    pairs, unchecked, failures = list(runtimes), [], []
    tallies: dict[tuple[str, int, int], _Tally] = {}
    while pairs:
        try:
            tallies = _compare((original, pinned), pairs, progress)
            break
        except _Failed as failed:
            name = pairs.pop(failed.position)[0].name
            if failed.on_pinned:
                failures.append(f"{name} fails on the pinned model: {failed.__cause__}")
            else:
                unchecked.append(f"{name} does not run the original: {failed.__cause__}")
    graph, outputs = original.job.graph, []
    for index in dict.fromkeys(graph.outputs) if pairs else ():
        name, error = graph.keys[index], tallies.get(("error", 0, index))
        if error is None:
            unchecked.append(f'"{name}" holds no computed numbers')
        elif error.misfit:
            failures.append(f'"{name}" changes its shape: {_FIXED_SIZES}')
        else:
            outputs.append(_output(name, graph.tensors[index], index, tallies))
    names = [pair[0].name for pair in pairs]
    return Cost(original.samples.count, generated, names, outputs, unchecked, failures)


class _Failed(Exception):
    def __init__(self, position: int, on_pinned: bool) -> None:
        self.position, self.on_pinned = position, on_pinned


def _compare(
    workloads: tuple[Workload, Workload],
    pairs: Sequence[tuple[Runtime, Runtime]],
    progress: Progress | None,
) -> dict[tuple[str, int, int], _Tally]:
    """By what is compared, with which runtime, and at which output."""
    tallies: dict[tuple[str, int, int], _Tally] = defaultdict(_Tally)

    def add(kind: str, position: int, first: _Outputs, second: _Outputs) -> None:
        for index in first.keys() & second.keys():
            if first[index].dtype.kind in "biuf":
                tallies[kind, position, index].add(first[index], second[index])

    for before, after in _batches(workloads, pairs, progress):
        add("error", 0, before[0], after[0])
        for position in range(1, len(pairs)):
            add("before", position, before[0], before[position])
            add("after", position, after[0], after[position])
    return tallies


def _batches(
    workloads: tuple[Workload, Workload],
    pairs: Sequence[tuple[Runtime, Runtime]],
    progress: Progress | None,
) -> Iterator[tuple[list[_Outputs], list[_Outputs]]]:
    """The original's outputs on each runtime, and the pinned model's."""
    done, sessions, wanted = 0, {}, workloads[0].job.graph.outputs
    with ExitStack() as stack:
        for inputs, samples in workloads[0].batches_of_one_shape():
            outputs: tuple[list[_Outputs], list[_Outputs]] = [], []
            for side, position in np.ndindex(2, len(pairs)):
                try:
                    if (side, position) not in sessions:
                        session = pairs[position][side].open(workloads[side].job)
                        sessions[side, position] = stack.enter_context(session)
                    values = sessions[side, position].run(inputs, samples).values
                except ModelFailure as failure:
                    raise _Failed(position, on_pinned=bool(side)) from failure
                outputs[side].append({i: values[i] for i in wanted if i in values})
            yield outputs
            done += samples
            if progress:
                progress(done, workloads[0].samples.count)


def _output(
    name: str, tensor: Tensor, index: int, tallies: dict[tuple[str, int, int], _Tally]
) -> OutputCost:
    def worst(kind: str) -> Difference | None:
        found = (tally for (what, _, at), tally in tallies.items() if (what, at) == (kind, index))
        tally = max(found, key=lambda tally: (tally.largest, tally.unequal), default=None)
        return tally.difference() if tally else None

    error, unit = tallies["error", 0, index], "steps" if tensor.is_quantized else ""
    return OutputCost(
        name, unit, error.elements, error.difference(), worst("before"), worst("after")
    )
