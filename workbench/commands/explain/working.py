"""Works one element out, by reading the notes that the kernel takes while it computes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from flatbuf import roles
from flatbuf.dtype import Array, Shape
from kernels_ref.accumulated import Accumulated
from kernels_ref.arithmetic import Arithmetic
from kernels_ref.errors import Unsupported
from kernels_ref.notebook import Notes, notebook
from kernels_ref.operand import Format, Operand
from kernels_ref.outcome import Outcome
from kernels_ref.results import Bounded, Exact, Result
from kernels_ref.rounding import BASELINE
from kernels_ref.step import Step, Values

Number = int | float | str
"""JSON has no NaN, infinity or complex number, so those are spelled out."""


@dataclass(frozen=True)
class Quantization:
    """Of one operand; of the element's own channel where there is a scale for each."""

    operand: str
    dtype: str
    scale: float | None
    zero_point: int | None


@dataclass(frozen=True)
class FixedPoint:
    """real ≈ m · 2^(shift − 31)."""

    real: Number
    m: int
    shift: int


@dataclass(frozen=True)
class Line:
    label: str
    value: Number


@dataclass(frozen=True, kw_only=True)
class Working:
    quantization: list[Quantization]
    """The inputs in order, then the output."""
    feeds: dict[str, list[Number]]
    """The stored values that the element is computed from."""
    accumulator: Number | None
    multiplier: FixedPoint | None
    ideal: Number
    clamp: list[Number]
    steps: dict[str, list[Line]]
    outputs: dict[str, Number]
    bounds: dict[str, Number] = field(default_factory=dict)
    """For a float operand: how far from each output a correct result can be."""


def work(
    step: Step, values: Values, operand: int, index: Shape, learnt: Sequence[str] = ()
) -> Working:
    """`values` holds one sample of the operator's inputs; `learnt` names members of families."""
    sample = {i: values[i][0, ...] for i in step.needs}
    steps, outputs = {}, {}
    with np.errstate(all="ignore"):
        result = step.compute(sample)[operand]
        shape = result.baseline.shape
        for rule in (*result.rules, *learnt):
            # Computed afresh, since a result that is already known would take no notes.
            with notebook() as notes:
                outcome = Outcome([step.compute(sample)[operand]], 1)
                outputs[rule] = number(outcome.under(Arithmetic(rule))[0, *index])
            steps[rule] = _lines(notes, shape, index)
        ideal = number(np.broadcast_to(result.ideal(), shape)[index])
    inputs = [x for x in step.operands(sample) if x is not None]
    formats = [*inputs, Format(step.graph.tensors[operand])]
    return Working(
        quantization=[_quantization(x, _channel(step, x, index)) for x in formats],
        feeds=_feeds(result, inputs, shape, index),
        accumulator=next((x.value for x in steps[BASELINE] if x.label == "accumulator"), None),
        multiplier=_multiplier(result, index) if isinstance(result, Accumulated) else None,
        ideal=ideal,
        clamp=[number(limit) for limit in result.limits],
        steps=steps,
        outputs=outputs,
        bounds=_bounds(result, index) if isinstance(result, Bounded) else {},
    )


def number(value: ArrayLike) -> Number:
    held = np.asarray(value)
    if held.dtype.kind != "f":
        return int(held) if held.dtype.kind in "iub" else str(held)
    return float(held) if np.isfinite(held) else str(float(held))


def _lines(notes: Notes, shape: Shape, index: Shape) -> list[Line]:
    picked = ((label, _at(value, shape, index)) for label, value in notes)
    return [Line(label, number(value)) for label, value in picked if value is not None]


def _at(value: ArrayLike, shape: Shape, index: Shape) -> Array | None:
    try:
        return np.asarray(np.broadcast_to(value, shape)[index])
    except ValueError:
        return None


def _feeds(
    result: Result, inputs: list[Operand], shape: Shape, index: Shape
) -> dict[str, list[Number]]:
    if result.feeds:
        found = dict(result.feeds(index))
    elif isinstance(result, Exact):  # Moved data need not come from the same index.
        found = {}
    else:
        picked = {x.tensor.name: _at(x.values, shape, index) for x in inputs}
        found = {name: value for name, value in picked.items() if value is not None}
    return {role: [number(x) for x in np.ravel(values)] for role, values in found.items()}


def _channel(step: Step, operand: Format, index: Shape) -> int | None:
    """Which of the operand's scales the element uses, if that is known."""
    quant = operand.tensor.quant
    if quant is None or quant.scale.size == 1:
        return 0
    if step.op.code in roles.LAYERS:
        return index[-1]
    if step.op.code in ("QUANTIZE", "DEQUANTIZE"):
        return index[quant.dimension if len(index) > 1 else 0]
    return None


def _quantization(operand: Format, channel: int | None) -> Quantization:
    tensor = operand.tensor
    with suppress(Unsupported):
        if channel is not None:
            rows = operand.scales, operand.zero_points
            scale, zero = (row[channel if channel < row.size else 0] for row in rows)
            return Quantization(tensor.name, tensor.dtype, float(scale), int(zero))
    return Quantization(tensor.name, tensor.dtype, None, None)


def _multiplier(result: Accumulated, index: Shape) -> FixedPoint:
    multiplier = result.multiplier
    real, m, shift = (
        np.broadcast_to(part, result.sums.shape)[index]
        for part in (multiplier.real, *multiplier.fixed_point)
    )
    return FixedPoint(number(real), int(m), int(shift))


def _bounds(result: Bounded, index: Shape) -> dict[str, Number]:
    shape = result.baseline.shape
    return {
        rule: number(np.broadcast_to(result.estimate(rule).bound, shape)[index])
        for rule in result.rules
    }
