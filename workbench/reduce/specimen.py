"""One operator with its inputs, and the ways to cut pieces off it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from flatbuf.dtype import Array
from flatbuf.edit import sliced
from flatbuf.model import ABSENT, Op, Tensor, with_cropped_scales
from kernels_ref.errors import Unsupported
from kernels_ref.executor import Executor
from kernels_ref.step import Values
from workbench.inputs.job import Job
from workbench.judging.watching import Watched
from workbench.support.errors import InputError
from workbench.synthetic.case import Case


@dataclass(frozen=True, eq=False)
class Specimen(Case):
    """A case whose last operator is the one in question. Any before it only unpack constants."""

    output: int = field(kw_only=True)

    @classmethod
    def of(cls, job: Job, watched: Watched) -> Self:
        """The operator at its worst moment, with what leads up to it if it keeps state."""
        worst, step = watched.require_worst(), watched.step
        if step.op.code == "READ_VARIABLE":
            raise InputError(
                f"{step} only gives back what was stored before, so it cannot be cut out alone. "
                "`workbench record --sequence` keeps the whole model with its samples."
            )
        model, indices = sliced(job.model, job.graph_index, [step.index])
        graph = model.graphs[0]
        sequence = bool(watched.history) and any(t.is_variable for t in graph.tensors)
        samples = watched.history[: worst.sample + 1] if sequence else [worst.values]
        inputs = {
            indices[index]: np.concatenate([sample[index] for sample in samples])
            for index in step.needs
            if indices[index] in graph.inputs
        }
        return cls(model, inputs, sequence, output=indices[watched.operand]).with_values({})

    @property
    def op(self) -> Op:
        return self.graph.ops[-1]

    def values(self, index: int) -> Array | None:
        """An operand's values with a sample axis, if it is an input or a stored constant."""
        if index in self.inputs or index == ABSENT:
            return self.inputs.get(index)
        data = self.graph.tensors[index].data
        return None if data is None else data[np.newaxis]

    def cropped(self, axes: Mapping[int, int], keep: slice) -> Self:
        """Keep this range of each given operand along the given axis."""
        values, tensors = {}, {}
        for index, axis in axes.items():
            if (whole := self.values(index)) is not None:
                values[index] = whole[(slice(None),) * (axis + 1) + (keep,)]
                tensors[index] = with_cropped_scales(self.graph.tensors[index], axis, keep)
        return self.with_values(values, tensors)

    def with_values(
        self, values: Values, tensors: Mapping[int, Tensor] | None = None, **options: Any
    ) -> Self:
        """With these operands' values and these options, and every shape worked out again."""
        changed = [(tensors or {}).get(i, tensor) for i, tensor in enumerate(self.graph.tensors)]
        inputs = {index: values.get(index, old) for index, old in self.inputs.items()}
        for index, new in {**values, **inputs}.items():
            data = None if index in inputs else np.ascontiguousarray(new)[0, ...]
            changed[index] = replace(_shaped(changed[index], new), data=data, drawn=None)
        op = replace(self.op, options={**self.op.options, **options})
        graph = replace(self.graph, tensors=tuple(changed), ops=(*self.graph.ops[:-1], op))
        model = replace(self.model, graphs=(graph, *self.model.graphs[1:]))
        trace = Executor(model, check_shapes=False).run({i: x[:1] for i, x in inputs.items()}, 1)
        for index in op.outputs:
            if index not in trace.values:
                raise Unsupported(trace.missing[index])
            changed[index] = _shaped(changed[index], trace.values[index])
        graphs = (replace(graph, tensors=tuple(changed)), *model.graphs[1:])
        return replace(self, model=replace(model, graphs=graphs), inputs=inputs)


def _shaped(tensor: Tensor, values: Array) -> Tensor:
    return replace(tensor, shape=values.shape[1:], shape_signature=None)
