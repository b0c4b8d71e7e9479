"""Runtimes that turn a file and its inputs into outputs, and show nothing else.

They are given the untouched file and a copy with every operand as an output, in turn.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from flatbuf.dtype import Array, DType
from flatbuf.model import Graph
from flatbuf.tflite.buffers import stored_size, unpack
from flatbuf.tflite.writer import write_model
from kernels_ref.executor import Trace, initial_state
from kernels_ref.step import Values
from workbench.inputs.job import Job
from workbench.runtimes.base import Runtime, RuntimeInfo, Session
from workbench.runtimes.failures import Crash, Refusal
from workbench.runtimes.tapping import looked_into, tapped_copy

RunBatch = Callable[[Sequence[Array], int], Sequence[Array]]
"""From the inputs and the number of samples to the outputs, each with a leading sample axis."""

UNSIZED = (DType.STRING, DType.RESOURCE, DType.VARIANT)


class BlackBox(Runtime):
    latest: Session | None = None
    """Its models have taken the place of every earlier session's."""

    def open(self, job: Job) -> Session:
        _check_limit(self, job)
        self.latest = None
        self.latest = _Session(self, self.staged(job))
        return self.latest

    def limit(self, job: Job) -> str | None:
        """Why it cannot be asked for this job at all."""
        return "it cannot be told to resize inputs" if job.resized else None

    def staged(self, job: Job) -> Job:
        """The job as the engine gets it: by default one whole file, to run from its first graph."""
        return inlined(graph_first(job))

    @abstractmethod
    def load(self, job: Job, info: RuntimeInfo, is_tapped: bool) -> RunBatch:
        """Make ready to run `job.content`, and tell `info` what is known of the runtime."""


class _Session(Session):
    def __init__(self, runtime: BlackBox, job: Job) -> None:
        self.info = RuntimeInfo()
        self._runtime, self._job = runtime, job
        self._untouched = runtime.load(job, self.info, is_tapped=False)
        self._state = {index: initial_state(job.graph.tensors[index]) for index in job.variables}
        self._copy = tapped_copy(job)
        self._tapping_failed: Refusal | None = None

    def run(self, inputs: Values, samples: int) -> Trace:
        if self._runtime.latest is not self:
            raise ValueError("this session is over; open another")
        untouched = self._trace(self._untouched, self._job.graph, inputs, samples)
        run_tapped = partial(self._run_tapped, inputs, samples) if self._copy else None
        trace = looked_into(self._job, untouched, run_tapped)
        trace.values.update(inputs)
        return trace

    @cached_property
    def _tapped(self) -> tuple[RunBatch, Graph]:
        assert self._copy
        job, graph, content = self._job, self._copy.graph, self._copy.content
        graphs = (graph if each is job.graph else each for each in job.model.graphs)
        copy = replace(job, model=replace(job.model, graphs=tuple(graphs)), content=content)
        _check_limit(self._runtime, copy)
        return self._runtime.load(copy, self.info, is_tapped=True), graph

    def _run_tapped(self, inputs: Values, samples: int) -> Trace:
        if self._tapping_failed:  # Each further attempt might flash a board for nothing.
            raise self._tapping_failed
        try:
            trace = self._trace(*self._tapped, inputs, samples)
        except Refusal as refusal:
            self._tapping_failed = refusal
            raise
        for index in trace.values.keys() & self._state.keys():
            # As an output, a variable shows what the sample left in it.
            trace.updated[index] = after = trace.values[index]
            trace.values[index] = np.broadcast_to(self._state[index], after.shape)
            if self._job.sequence:
                trace.values[index] = np.concatenate([self._state[index][None], after[:-1]])
                self._state[index] = after[-1, ...]
        return trace

    def _trace(self, run: RunBatch, graph: Graph, inputs: Values, samples: int) -> Trace:
        outputs = run([inputs[index] for index in graph.inputs], samples)
        return Trace(dict(zip(graph.outputs, outputs, strict=True)))


def _check_limit(runtime: BlackBox, job: Job) -> None:
    if limit := runtime.limit(job):
        raise Refusal(f"{runtime.name} refused the model:\n  {limit}")


def graph_first(job: Job) -> Job:
    """The job with its subgraph in the place of the first, which no other subgraph calls."""
    if not job.graph_index:
        return job
    chosen = (each for each in job.model.signatures if each.graph == job.graph_index)
    signatures = tuple(replace(each, graph=0) for each in chosen)
    model = replace(job.model, graphs=(job.graph, *job.model.graphs[1:]), signatures=signatures)
    return replace(job, model=model, content=write_model(model), graph_index=0)


def inlined(job: Job) -> Job:
    """The job with the constants of its side files in the model's own."""
    return replace(job, content=write_model(job.model)) if job.model.side_files else job


def raw_size(graph: Graph, indices: Sequence[int]) -> int:
    """The bytes that these tensors take, back to back, for one sample."""
    return sum(stored_size(graph.tensors[i].size, graph.tensors[i].dtype) for i in indices)


def raw_outputs(stored: Array, graph: Graph, samples: int) -> list[Array]:
    """Each output, from bytes that hold all of one sample's outputs and then the next one's."""
    rows, start, outputs = stored.reshape(samples, -1), 0, []
    for index in graph.outputs:
        tensor, end = graph.tensors[index], start + raw_size(graph, [index])
        values = [unpack(row[start:end].copy(), tensor.dtype)[: tensor.size] for row in rows]
        outputs.append(np.stack(values).reshape(samples, *tensor.shape))
        start = end
    return outputs


def wrong_answer(name: str, what: str, is_tapped: bool) -> Crash | Refusal:
    """A runtime that mishandles only the tapped copy is still of use for its outputs."""
    return (Refusal if is_tapped else Crash)(f"{name} gave a wrong answer:\n  {what}")


def left_to_cpu(name: str, accelerator: str, info: RuntimeInfo, graph: Graph) -> list[str]:
    """A warning, unless the accelerator is known to have run every operator."""
    if info.delegated is None:
        return [f"{name}: it does not say which operators {accelerator} ran."]
    left = dict.fromkeys(op.label for at, op in enumerate(graph.ops) if at not in info.delegated)
    ran = f"{accelerator} ran {len(info.delegated)} of {len(graph.ops)} operators"
    return [f"{name}: {ran}; the CPU ran the rest ({', '.join(left)})."] if left else []
