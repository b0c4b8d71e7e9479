"""One operator of a graph, ready to be computed on any number of batches."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import ABSENT, Graph, Model, Tensor
from kernels_ref.blame import misfit
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.operand import Call, Format, Operand
from kernels_ref.outcome import Outcome
from kernels_ref.registry import QUANTIZED, Kernel, Returned, find_kernel
from kernels_ref.results import Exact, Result, Stateful

Values = Mapping[int, Array]
"""Arrays by tensor index, each with a leading sample axis."""

MAX_RANK = 31
"""Of a computed operand. Much of NumPy stops at 32 dimensions, and the samples take one."""


class Step:
    def __init__(
        self, model: Model, graph: Graph, index: int, constants: Mapping[int, Operand]
    ) -> None:
        self.graph = graph
        self.index = index
        self.op = op = graph.ops[index]
        self.constants = constants
        self.needs = tuple(i for i in op.inputs if i != ABSENT and i not in constants)
        """The inputs whose values change from sample to sample."""
        outputs, intermediates = (
            tuple(Format(graph.tensors[i]) for i in indices)
            for indices in (op.outputs, op.intermediates)
        )
        self.call = Call(model, graph, op, outputs, intermediates)

    def altered(self, tensors: Mapping[int, Tensor], **options: Any) -> "Step":
        """This operator, with some tensors replaced and some options changed."""
        graph, op = self.graph, replace(self.op, options={**self.op.options, **options})
        graph = replace(
            graph,
            tensors=tuple(tensors.get(i, tensor) for i, tensor in enumerate(graph.tensors)),
            ops=(*graph.ops[: self.index], op, *graph.ops[self.index + 1 :]),
        )
        constants = {i: self.constants[i] for i in op.inputs if i in self.constants}
        for index in constants.keys() & tensors.keys():
            data = tensors[index].data
            values = constants[index].values if data is None else data
            constants[index] = Operand(tensors[index], values, is_constant=True)
        return Step(self.call.model, graph, self.index, constants)

    def __str__(self) -> str:
        return f"operator {self.index} ({self.op.label})"

    @cached_property
    def kernel(self) -> Kernel:
        return find_kernel(self.graph, self.op)

    def evaluate(self, values: Values, samples: int) -> dict[int, Outcome]:
        """The outputs, and the new values of variable inputs, by tensor index."""
        if samples > 1 and self._stacks(values):
            stacked = {i: values[i].reshape(-1, *values[i].shape[2:]) for i in self.needs}
            calls = [self.compute(stacked)]
        else:
            calls = [
                self.compute({i: values[i][k, ...] for i in self.needs}) for k in range(samples)
            ]
        outcomes = {i: Outcome([results[i] for results in calls], samples) for i in calls[0]}
        for outcome in outcomes.values():
            self._realise(outcome)
        return outcomes

    def operands(self, sample: Mapping[int, Array]) -> list[Operand | None]:
        return [
            None
            if i == ABSENT
            else self.constants.get(i) or Operand(self.graph.tensors[i], sample[i])
            for i in self.op.inputs
        ]

    def compute(self, sample: Mapping[int, Array]) -> dict[int, Result]:
        """Like `evaluate`, for one sample whose arrays have no sample axis."""
        with _Blame(self):
            return self._by_tensor(self.kernel.function(self.call, *self.operands(sample)))

    def _realise(self, outcome: Outcome) -> None:
        # Results are lazy, and a kernel's complaint should come from here and name this operator.
        with _Blame(self):
            if len({result.baseline.shape for result in outcome.results}) > 1:
                raise Unsupported("its shape changes from sample to sample; run with --samples 1")
            if len(outcome.shape) > MAX_RANK:
                raise InvalidOperator(f"its output has more than {MAX_RANK} dimensions")
            # The baseline may not need a scale that another rule or the ideal value does.
            for result in outcome.results[:1] if self._has_odd_scales else ():
                if result.baseline.dtype.kind in "iu":
                    result.ideal()
                for rule in result.rules:
                    result.under(rule)

    @cached_property
    def _has_odd_scales(self) -> bool:
        tensors = (self.graph.tensors[index] for index in (*self.needs, *self.op.outputs))
        scales = (
            t.quant.scale if t.quant else np.empty(0) for t in tensors if t.dtype in QUANTIZED
        )
        return not all(len(scale) == 1 and 1e-12 < scale[0] < 1e12 for scale in scales)

    def _stacks(self, values: Values) -> bool:
        if not self.needs or not all(values[i].size and values[i].ndim > 1 for i in self.needs):
            return False
        aligned = len({(values[i].ndim, values[i].shape[1]) for i in self.needs}) == 1
        with _Blame(self):
            return aligned and self.kernel.stacks(self.call, self.op)

    def _by_tensor(self, returned: Returned) -> dict[int, Result]:
        if isinstance(returned, Stateful):
            updates = {self.op.inputs[at]: new for at, new in returned.updates.items()}
            return {self.op.outputs[0]: returned.output, **updates}
        several = returned if isinstance(returned, Sequence) else [returned]
        if len(several) != len(self.op.outputs):
            raise InvalidOperator(f"it has {len(self.op.outputs)} outputs, not {len(several)}")
        return {
            index: result if isinstance(result, Result) else self._exact(index, result)
            for index, result in zip(self.op.outputs, several, strict=True)
        }

    def _exact(self, index: int, values: Array) -> Exact:
        return Exact(np.asarray(values, self.graph.tensors[index].dtype.numpy))


class _Blame:
    """Names the operator in whatever its kernel raises, short of declining."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._quiet = np.errstate(all="ignore")

    def __enter__(self) -> None:
        self._quiet.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._quiet.__exit__(None, None, None)
        step = self._step
        if isinstance(error, InvalidOperator):
            raise InvalidOperator(f"{step}: {error}") from error
        if isinstance(error, Unsupported | MemoryError) or not isinstance(error, Exception):
            return
        if flaw := misfit(step.graph, step.op, step.kernel.function, error):
            raise InvalidOperator(f"{step}: {flaw}") from error
        error.add_note(f"It happened in {step}.")
