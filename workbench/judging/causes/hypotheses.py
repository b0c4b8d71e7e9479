"""The usual faults of a kernel, each as an altered computation that can be held to the output."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import ABSENT, Tensor
from flatbuf.roles import bias_of
from kernels_ref.accumulated import Accumulated
from kernels_ref.layout.windows import Window
from kernels_ref.operand import Format
from kernels_ref.outcome import Outcome
from kernels_ref.results import Exact
from kernels_ref.rounding import Multiplier, Rescale, high_multiply, to_integer
from kernels_ref.step import Values
from workbench.judging.causes.mismatch import Mismatch

_CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)

Enact = Callable[[Mismatch], tuple[Outcome, Array]]
"""What the faulty kernel would give, and the observed values to hold it to."""


@dataclass(frozen=True)
class Hypothesis:
    cause: str
    """A stable name for the kind of fault."""
    account: str
    enact: Enact


def hypotheses(mismatch: Mismatch) -> Iterator[Hypothesis]:
    """Those that could apply to this operator, the most specific first."""
    for family in (_padding, _zero_points, _bias, _scales, _clamp, _wrapping, _truncation, _layout):
        yield from family(mismatch)


def _with(tensors: Mapping[int, Tensor], **options: Any) -> Enact:
    return lambda mismatch: _rerun(mismatch, mismatch.inputs, tensors, **options)


def _rerun(
    mismatch: Mismatch, inputs: Values, tensors: Mapping[int, Tensor], **options: Any
) -> tuple[Outcome, Array]:
    step = mismatch.step.altered(tensors, **options)
    return step.evaluate(inputs, len(mismatch.observed))[mismatch.output], mismatch.observed


def _requantized(tensor: Tensor, **changes: Array) -> Tensor:
    assert tensor.quant
    return replace(tensor, quant=replace(tensor.quant, **changes))  # type: ignore[arg-type]


def _without_zero_points(mismatch: Mismatch, *indices: int) -> dict[int, Tensor]:
    tensors = {index: mismatch.step.graph.tensors[index] for index in indices}
    return {
        index: _requantized(tensor, zero_point=np.zeros_like(Format(tensor).zero_points))
        for index, tensor in tensors.items()
        if tensor.is_quantized and Format(tensor).zero_points.any()
    }


def _rounded_by(change: Callable[[Rescale], Rescale]) -> Enact:
    def enact(mismatch: Mismatch) -> tuple[Outcome, Array]:
        results = [
            result.altered(change)
            for result in mismatch.outcome.results
            if isinstance(result, Accumulated)
        ]
        return Outcome(results, mismatch.outcome.samples), mismatch.observed

    return enact


def _accumulates(mismatch: Mismatch) -> bool:
    return isinstance(mismatch.outcome.results[0], Accumulated)


def _padding(mismatch: Mismatch) -> Iterator[Hypothesis]:
    op = mismatch.step.op
    hypothesis = partial(Hypothesis, "zero-padding", "padding with 0 in place of the zero point")
    if not op.inputs or not _without_zero_points(mismatch, op.inputs[0]):
        return
    if op.code == "PAD":
        yield hypothesis(_with(_without_zero_points(mismatch, op.inputs[0], mismatch.output)))
    elif op.code in ("CONV_2D", "DEPTHWISE_CONV_2D") and op.options["padding"] == "SAME":
        yield hypothesis(_pad_with_zeros)


def _pad_with_zeros(mismatch: Mismatch) -> tuple[Outcome, Array]:
    op, graph = mismatch.step.op, mismatch.step.graph
    window = Window.of(op.options, *graph.tensors[op.inputs[1]].shape[1:3])
    padded = np.stack([window.pad(sample) for sample in mismatch.inputs[op.inputs[0]]])
    return _rerun(mismatch, {**mismatch.inputs, op.inputs[0]: padded}, {}, padding="VALID")


def _zero_points(mismatch: Mismatch) -> Iterator[Hypothesis]:
    present = [index for index in mismatch.step.op.inputs if index != ABSENT]
    for index, tensor in _without_zero_points(mismatch, *present, mismatch.output).items():
        account = f'dropping the zero point of "{tensor.name}"'
        yield Hypothesis("dropped-zero-point", account, _with({index: tensor}))
        if index == mismatch.output and _accumulates(mismatch):
            # The same, but with the activation's clamp left where it belongs.
            zero = Format(mismatch.step.graph.tensors[index]).zero
            yield Hypothesis("dropped-zero-point", account, _rounded_by(partial(_less, zero)))


def _less(zero: int, rule: Rescale) -> Rescale:
    return lambda acc, multiplier: rule(acc, multiplier) - zero


def _bias(mismatch: Mismatch) -> Iterator[Hypothesis]:
    index = bias_of(mismatch.step.op)
    if index is not None and (bias := mismatch.step.constants.get(index)):
        dropped = replace(bias.tensor, data=np.zeros_like(bias.values))
        yield Hypothesis("dropped-bias", "dropping the bias", _with({index: dropped}))


def _scales(mismatch: Mismatch) -> Iterator[Hypothesis]:
    for index in mismatch.step.op.inputs:
        tensor = mismatch.step.graph.tensors[index]
        if index == ABSENT or not tensor.quant or (scales := tensor.quant.scale).size < 2:
            continue
        picks = {"first": scales[0], "last": scales[-1], "largest": scales.max()}
        for which, scale in picks.items():
            account = f'using the {which} per-channel scale of "{tensor.name}" for the whole tensor'
            same = _requantized(tensor, scale=np.full_like(scales, scale))
            yield Hypothesis("per-tensor-scale", account, _with({index: same}))
        for offset, which in ((1, "next"), (-1, "previous")):
            account = f'shifting the scales of "{tensor.name}", so each channel has the {which} one'
            for end in ("wrap", "clip"):
                shifted = scales.take(np.arange(scales.size) + offset, mode=end)
                yield Hypothesis(
                    "shifted-scales", account, _with({index: _requantized(tensor, scale=shifted)})
                )


def _clamp(mismatch: Mismatch) -> Iterator[Hypothesis]:
    if (activation := mismatch.step.call.activation) != "NONE":
        account = f"leaving out the clamp of the fused {activation}"
        yield Hypothesis("missing-clamp", account, _with({}, fused_activation_function="NONE"))


def _wrapping(mismatch: Mismatch) -> Iterator[Hypothesis]:
    if not _accumulates(mismatch):
        return
    for bits in (32, 24, 16):
        account = f"wrapping the accumulator at {bits} bits"
        yield Hypothesis(
            "wrapped-accumulator", account, _rounded_by(partial(_wrapped_before, bits))
        )
    output = mismatch.step.call.output
    account = "wrapping the output in place of saturating it"
    yield Hypothesis("wrapped-output", account, _rounded_by(partial(_wrapped_after, output)))


def _wrapped_before(bits: int, rule: Rescale) -> Rescale:
    half = 1 << bits - 1
    return lambda acc, multiplier: rule((acc + half) % (2 * half) - half, multiplier)


def _wrapped_after(output: Format, rule: Rescale) -> Rescale:
    low, span = output.dtype.limits[0] - output.zero, 1 << output.dtype.bits
    return lambda acc, multiplier: (rule(acc, multiplier) - low) % span + low


def _truncation(mismatch: Mismatch) -> Iterator[Hypothesis]:
    output = Format(mismatch.step.graph.tensors[mismatch.output])
    if not output.is_quantized:
        return
    hypothesis = partial(Hypothesis, "truncation")
    toward_zero = "truncation toward zero in place of rounding"
    downward = "truncation downward in place of rounding"
    yield hypothesis(toward_zero, _cut(lambda ideal: np.trunc(ideal - output.zero) + output.zero))
    yield hypothesis(toward_zero, _cut(np.trunc))
    yield hypothesis(downward, _cut(np.floor))
    if _accumulates(mismatch):
        yield hypothesis(toward_zero, _rounded_by(lambda rule: partial(_cut_in_float32, np.trunc)))
        yield hypothesis(downward, _rounded_by(lambda rule: partial(_cut_in_float32, np.floor)))
        yield hypothesis(downward, _rounded_by(lambda rule: _shifted_once))
        yield hypothesis(downward, _rounded_by(lambda rule: _shifted_after_high_multiply))


def _cut(cut: Callable[[Array], Array]) -> Enact:
    def enact(mismatch: Mismatch) -> tuple[Outcome, Array]:
        outcome = mismatch.outcome
        cuts = [np.clip(cut(result.ideal()), *result.limits) for result in outcome.results]
        results = [Exact(values.astype(mismatch.observed.dtype)) for values in cuts]
        return Outcome(results, outcome.samples), mismatch.observed

    return enact


def _cut_in_float32(cut: Callable[[Array], Array], acc: Array, multiplier: Multiplier) -> Array:
    return to_integer(cut(acc.astype(np.float32) * multiplier.real32))


def _shifted_once(acc: Array, multiplier: Multiplier) -> Array:
    m, shift = multiplier.fixed_point
    return np.asarray(acc * m >> np.maximum(31 - shift, 0))


def _shifted_after_high_multiply(acc: Array, multiplier: Multiplier) -> Array:
    m, shift = multiplier.fixed_point
    return high_multiply(acc << np.maximum(shift, 0), m) >> np.maximum(-shift, 0)


def _layout(mismatch: Mismatch) -> Iterator[Hypothesis]:
    hypothesis = partial(Hypothesis, "transposed-layout")
    for order in _orders(mismatch.outcome.shape):
        account = f"writing the output with its axes in the order {_spelled(order)}"
        yield hypothesis(account, partial(_output_in, order))
    for index in dict.fromkeys(mismatch.step.op.inputs):
        tensor = mismatch.step.graph.tensors[index]
        for order in _orders(tensor.shape) if index != ABSENT else ():
            account = f'reading "{tensor.name}" with its axes in the order {_spelled(order)}'
            yield hypothesis(account, partial(_input_in, index, order))


def _orders(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The orders of the axes that lay the elements out in distinct new ways."""
    if len(shape) > 4:
        return []
    usual = [_CHANNELS_FIRST, _CHANNELS_LAST] if len(shape) == 4 else []
    distinct: dict[tuple[int, ...], tuple[int, ...]] = {}
    for order in (tuple(range(len(shape))), *usual, *permutations(range(len(shape)))):
        distinct.setdefault(tuple(axis for axis in order if shape[axis] > 1), order)
    return list(distinct.values())[1:]


def _spelled(order: tuple[int, ...]) -> str:
    return f"{list(order)}{' (NCHW)' * (order == _CHANNELS_FIRST)}"


def _restored(stored: Array, shape: tuple[int, ...], order: tuple[int, ...]) -> Array:
    """Samples that lie in memory with their axes in `order`, brought back to `shape`."""
    as_stored = stored.reshape(len(stored), *(shape[axis] for axis in order))
    return np.ascontiguousarray(as_stored.transpose(0, *(np.argsort(order) + 1)))


def _output_in(order: tuple[int, ...], mismatch: Mismatch) -> tuple[Outcome, Array]:
    return mismatch.outcome, _restored(mismatch.observed, mismatch.outcome.shape, order)


def _input_in(index: int, order: tuple[int, ...], mismatch: Mismatch) -> tuple[Outcome, Array]:
    if constant := mismatch.step.constants.get(index):
        data = _restored(constant.values[np.newaxis], constant.shape, order)[0]
        return _rerun(mismatch, mismatch.inputs, {index: replace(constant.tensor, data=data)})
    values = mismatch.inputs[index]
    return _rerun(
        mismatch, {**mismatch.inputs, index: _restored(values, values.shape[1:], order)}, {}
    )
