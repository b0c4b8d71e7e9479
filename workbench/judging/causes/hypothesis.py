"""A fault of a kernel, as an altered computation that can be held to the output."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from flatbuf.dtype import Array
from flatbuf.model import ABSENT, Tensor
from kernels_ref.outcome import Outcome
from kernels_ref.results import Exact
from kernels_ref.step import Values
from workbench.judging.causes.mismatch import Mismatch

Enacted = tuple[Outcome, Array]
"""What the faulty kernel would give, and the observed values to hold it to."""
Enact = Callable[[Mismatch], Enacted]


class RuledOut(Exception):
    """The observed values cannot come from this fault."""


@dataclass(frozen=True)
class Hypothesis:
    cause: str
    """A stable name for the kind of fault."""
    account: str
    enact: Enact


def altered(tensors: Mapping[int, Tensor], **options: Any) -> Enact:
    return lambda mismatch: rerun(mismatch, {}, tensors, **options)


def rerun(
    mismatch: Mismatch, inputs: Values, tensors: Mapping[int, Tensor], **options: Any
) -> Enacted:
    """The operator with some of its inputs' values, its tensors and its options changed."""
    step = mismatch.step.altered(tensors, **options)
    outcomes = step.evaluate({**mismatch.inputs, **inputs}, len(mismatch.observed))
    return outcomes[mismatch.output], mismatch.observed


def with_values(mismatch: Mismatch, change: Callable[[Array], Array], *indices: int) -> Enacted:
    """The operator with `change` applied to these inputs. Constants get a sample axis for it."""
    constants = {i: c for i in indices if (c := mismatch.step.constants.get(i))}
    tensors = {i: replace(c.tensor, data=change(c.values[None])[0]) for i, c in constants.items()}
    inputs = {i: change(mismatch.inputs[i]) for i in indices if i not in constants}
    return rerun(mismatch, inputs, tensors)


def exactly(mismatch: Mismatch, values: Array) -> Enacted:
    results = [Exact(sample) for sample in values.astype(mismatch.observed.dtype)]
    return Outcome(results, len(values)), mismatch.observed


def inputs_of(mismatch: Mismatch) -> dict[int, Tensor]:
    tensors = mismatch.step.graph.tensors
    return {index: tensors[index] for index in mismatch.step.op.inputs if index != ABSENT}


def holds_data(tensor: Tensor) -> bool:
    """A plain wide integer may be a size, and a misread size can ask for any amount of memory."""
    return tensor.is_quantized or not tensor.dtype.is_integer or tensor.dtype.bits <= 16


def requantized(tensor: Tensor, **changes: Array) -> Tensor:
    assert tensor.quant
    return replace(tensor, quant=replace(tensor.quant, **changes))  # type: ignore[arg-type]
