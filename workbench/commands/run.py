"""`workbench run`."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Graph
from kernels_ref.executor import Trace
from workbench.inputs.samples.npz import NpzWriter
from workbench.inputs.scenario import DEFAULT_TIMEOUT, Progress, Scenario
from workbench.inputs.targets import TargetLike
from workbench.inputs.workload import Workload, prepare
from workbench.judging.second_opinion import check_declared_shapes, second_opinion
from workbench.runtimes.base import Runtime
from workbench.runtimes.catalog import open_runtime
from workbench.support.errors import InputError, RuntimeFailure


@dataclass(frozen=True)
class Batch:
    arrays: dict[str, Array]
    """By operand name, each with a leading sample axis."""
    samples: int
    warnings: list[str]


@dataclass(frozen=True)
class Saved:
    operands: int
    samples: int
    notes: list[str]
    warnings: list[str]


def run(
    target: TargetLike,
    runtime: str = "litert",
    scenario: Scenario | None = None,
    *,
    every_operand: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
) -> dict[str, Array]:
    """The outputs by name, each with a leading sample axis, or every operand but the constants.

    Raises `InputError` for a bad file or argument, and `RuntimeFailure` if the runtime fails.
    What the command would warn of, such as an operand that cannot be had, goes to `warnings`.
    """
    with open_runtime(runtime, timeout=timeout) as opened:
        workload = prepare(target, scenario or Scenario(), [opened], every_operand=every_operand)
        batches = list(run_batches(workload, opened))
    for text in dict.fromkeys([*workload.warnings, *(t for b in batches for t in b.warnings)]):
        warnings.warn(text, stacklevel=2)
    return joined(batches)


def joined(batches: Sequence[Batch]) -> dict[str, Array]:
    parts = {key: [batch.arrays.get(key) for batch in batches] for key in batches[0].arrays}
    for key, arrays in parts.items():
        if len({None if array is None else array.shape[1:] for array in arrays}) > 1:
            raise InputError(f'"{key}" changes its shape between samples. Run one at a time.')
    return {key: np.concatenate([batch.arrays[key] for batch in batches]) for key in parts}


def run_to_file(
    target: TargetLike,
    runtime: str,
    scenario: Scenario,
    path: Path,
    *,
    every_operand: bool,
    timeout: float,
    progress: Progress,
) -> Saved:
    """Like `run`, streaming to an .npz file in flat memory."""
    with open_runtime(runtime, timeout=timeout) as opened:
        workload = prepare(target, scenario, [opened], every_operand=every_operand)
        done, doubts = 0, dict.fromkeys(workload.warnings)
        with NpzWriter(path) as archive:
            for batch in run_batches(workload, opened):
                archive.append(batch.arrays)
                doubts |= dict.fromkeys(batch.warnings)
                done += batch.samples
                progress(done, workload.samples.count)
    notes = [*workload.target.notes, *workload.samples.notes]
    return Saved(len(batch.arrays), done, notes, list(doubts))


def run_batches(workload: Workload, runtime: Runtime) -> Iterator[Batch]:
    job, graph = workload.job, workload.job.graph
    every = sorted({*graph.inputs, *job.wanted, *job.variables})
    wanted = every if job.every_operand else graph.outputs
    with _explained(workload), runtime.open(job) as session:
        for number, (inputs, samples) in enumerate(workload.batches()):
            trace = session.run(inputs, samples)
            values = {**_constant_outputs(graph, samples), **inputs, **trace.values}
            # LiteRT resizes a wrongly declared operand in silence.
            if number == 0 and not job.resized and _is_reshaped(graph, trace):
                check_declared_shapes(workload)
            for index in graph.outputs:
                if index not in values:
                    raise RuntimeFailure(f"{runtime.name} cannot give {_why(graph, trace, index)}")
            doubts = [i for i in wanted if i not in values or i in trace.missing]
            yield Batch(
                {graph.keys[index]: values[index] for index in wanted if index in values},
                samples,
                [*session.info.warnings, *(_why(graph, trace, index) for index in doubts)],
            )


def _constant_outputs(graph: Graph, samples: int) -> dict[int, Array]:
    stored = {i: graph.tensors[i].data for i in graph.outputs if i not in graph.producers}
    return {i: np.broadcast_to(x, (samples, *x.shape)) for i, x in stored.items() if x is not None}


def _is_reshaped(graph: Graph, trace: Trace) -> bool:
    return any(x.shape[1:] != graph.tensors[index].shape for index, x in trace.values.items())


@contextmanager
def _explained(workload: Workload) -> Iterator[None]:
    try:
        with workload.blamed():
            yield
    except RuntimeFailure as failure:
        if opinion := second_opinion(workload, failure):
            raise type(failure)(f"{failure}\n{opinion}") from None
        raise


def _why(graph: Graph, trace: Trace, index: int) -> str:
    return f'"{graph.keys[index]}": {trace.missing.get(index, "the runtime did not give it")}'
