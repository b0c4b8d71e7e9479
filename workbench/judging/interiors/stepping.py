"""Runs a WHILE, an IF or a composite from outside, to learn what each of its subgraphs is given.

No runtime shows a tensor inside a subgraph. But it will run that subgraph as a model of its own,
and if that leads to the very outputs that the operator gave, it did the same arithmetic.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from flatbuf.dtype import Array, Shape
from flatbuf.edit import as_main, with_input_shapes
from flatbuf.model import Model, Op
from kernels_ref.errors import Unsupported
from kernels_ref.executor import Executor
from kernels_ref.ops.subgraphs.calls import MAX_TURNS
from workbench.inputs.job import Job
from workbench.inputs.samples.arrays import ArraySamples
from workbench.inputs.targets import Target
from workbench.inputs.workload import Workload
from workbench.runtimes.base import Runtime, Session

CALLERS = ("WHILE", "IF", "STABLEHLO_COMPOSITE")
MAX_BYTES = 1 << 28
"""Of the values that are kept for one operator, over all samples and turns."""
_MAX_SHAPES = 64
"""Each costs a model of its own."""

Arguments = Sequence[Array]
_Form = tuple[int, tuple[Shape, ...]]
"""A subgraph, and the shapes of its inputs."""


@dataclass(eq=False)
class Stepper:
    """Any method may raise `Unsupported`, or the runtime's failure."""

    model: Model
    runtime: Runtime
    _visits: defaultdict[_Form, list[Arguments]] = field(default_factory=lambda: defaultdict(list))
    _bytes: int = 0
    _open: tuple[_Form, Job, Session] | None = None
    _executors: dict[int, Executor] = field(default_factory=dict)

    def outputs(self, op: Op, inputs: Arguments) -> Arguments:
        """For one sample."""
        if op.code == "IF":
            branch = "then" if inputs[0].item() else "else"
            return self._run(op.options[f"{branch}_subgraph_index"], inputs[1:])
        if op.code != "WHILE":
            return self._run(op.options["decomposition_subgraph_index"], inputs)
        for _ in range(MAX_TURNS + 1):
            # The runtime's own answer is judged later, and a wrong one shows in the outputs.
            if not self._compute(op.options["cond_subgraph_index"], inputs)[0].item():
                return inputs
            inputs = self._run(op.options["body_subgraph_index"], inputs)
        raise Unsupported(f"it loops more than {MAX_TURNS:,} times")

    def workloads(self) -> Iterator[tuple[int, Workload]]:
        """Each subgraph that was reached, with every visit to it as a sample."""
        for form, visits in self._visits.items():
            target, job = self._job(form, every_operand=True)
            columns = zip(job.graph.inputs, zip(*visits, strict=True), strict=True)
            samples = ArraySamples({index: np.stack(column) for index, column in columns})
            if job.graph.ops:
                yield form[0], Workload(target, job, samples)

    def close(self) -> None:
        if self._open:
            self._open[2].close()
            self._open = None

    def _run(self, graph_index: int, inputs: Arguments) -> Arguments:
        if not self.model.graphs[graph_index].ops:
            return self._compute(graph_index, inputs)
        form = self._visit(graph_index, inputs)
        if not self._open or self._open[0] != form:
            self.close()
            _, job = self._job(form, every_operand=False)
            self._open = form, job, self.runtime.open(job)
        _, job, session = self._open
        batch = _batch(job.graph.inputs, inputs)
        return _one(job.graph.outputs, batch | session.run(batch, 1).values)

    def _compute(self, graph_index: int, inputs: Arguments) -> Arguments:
        self._visit(graph_index, inputs)
        if graph_index not in self._executors:
            self._executors[graph_index] = Executor(self.model, graph_index, check_shapes=False)
        executor = self._executors[graph_index]
        values = executor.run(_batch(executor.graph.inputs, inputs), 1).values
        constants = {index: x.values[np.newaxis] for index, x in executor.constants.items()}
        return _one(executor.graph.outputs, constants | values)

    def _visit(self, graph_index: int, inputs: Arguments) -> _Form:
        form = graph_index, tuple(x.shape for x in inputs)
        self._visits[form].append(inputs)
        self._bytes += sum(x.nbytes for x in inputs)
        if self._bytes > MAX_BYTES:
            raise Unsupported(f"their values pass {MAX_BYTES >> 20} MiB; try fewer --samples")
        if len(self._visits) > _MAX_SHAPES:
            raise Unsupported(f"their inputs take more than {_MAX_SHAPES} shapes")
        return form

    def _job(self, form: _Form, *, every_operand: bool) -> tuple[Target, Job]:
        graph_index, shapes = form
        target = Target.of(as_main(self.model, graph_index), f"subgraph {graph_index}")
        model, graph = target.model, target.model.graphs[0]
        resized = shapes != tuple(graph.tensors[index].shape for index in graph.inputs)
        if resized:
            model = with_input_shapes(model, 0, dict(zip(graph.inputs, shapes, strict=True)))
        return target, Job(model, target.content, every_operand=every_operand, resized=resized)


def _batch(indices: Sequence[int], inputs: Arguments) -> dict[int, Array]:
    return {index: x[np.newaxis] for index, x in zip(indices, inputs, strict=True)}


def _one(indices: Sequence[int], values: dict[int, Array]) -> Arguments:
    if not values.keys() >= set(indices):
        raise Unsupported("a subgraph's output could not be had")
    return [values[index][0, ...] for index in indices]
