"""Faults in a kernel's numbers: zero points, bias, scales, clamps, overflow and rounding."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from flatbuf.roles import bias_of
from kernels_ref.accumulated import Accumulated
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.operand import Format
from kernels_ref.outcome import Outcome
from kernels_ref.rounding import Multiplier, Rescale, to_integer
from workbench.judging.causes.hypothesis import (
    Enact,
    Enacted,
    Hypothesis,
    altered,
    exactly,
    inputs_of,
    requantized,
    rerun,
    with_values,
)
from workbench.judging.causes.mismatch import Mismatch
from workbench.judging.causes.windows import is_padded_layer, slid


def _rounded_by(change: Callable[[Rescale], Rescale]) -> Enact:
    def enact(mismatch: Mismatch) -> Enacted:
        results = [
            result.altered(change)
            for result in mismatch.outcome.results
            if isinstance(result, Accumulated)
        ]
        return Outcome(results, mismatch.outcome.samples), mismatch.observed

    return enact


def _accumulates(mismatch: Mismatch) -> bool:
    return isinstance(mismatch.outcome.results[0], Accumulated)


def zero_points(mismatch: Mismatch) -> Iterator[Hypothesis]:
    output = mismatch.step.graph.tensors[mismatch.output]
    for index, tensor in {mismatch.output: output, **inputs_of(mismatch)}.items():
        if not tensor.is_quantized or tensor.dtype.bits > 16:
            continue
        zero = Format(tensor).zero
        errors = [-zero, 1, -1, -2 * zero, 128, -128, *_fitted_errors(mismatch, index)]
        for error in filter(None, dict.fromkeys(errors)):
            cause, account = "dropped-zero-point", f'dropping the zero point of "{tensor.name}"'
            if error != -zero:
                cause = "wrong-zero-point"
                account = (
                    f'a zero point of "{tensor.name}" that is off by {error:+} '
                    f"({zero + error} in place of {zero})"
                )
            moved = {index: _moved(tensor, error)}
            yield Hypothesis(cause, account, altered(moved))
            if index == mismatch.output and _accumulates(mismatch):
                # The same, but with the activation's clamp left where it belongs.
                yield Hypothesis(cause, account, _rounded_by(partial(_plus, error)))
            elif index == mismatch.step.op.inputs[0] and is_padded_layer(mismatch):
                # The same, but with the right zero point in the padding.
                yield Hypothesis(cause, account, partial(slid, tensors=moved))


def _moved(tensor: Tensor, error: int) -> Tensor:
    return requantized(tensor, zero_point=Format(tensor).zero_points + error)


def _fitted_errors(mismatch: Mismatch, index: int) -> list[int]:
    """By least squares, from what an error of one does to the ideal output."""
    outcome, observed = mismatch.outcome, mismatch.observed
    if outcome.shape != observed.shape[1:] or observed.dtype.kind not in "iuf" or not observed.size:
        return []
    try:
        moved, _ = rerun(mismatch, {}, {index: _moved(mismatch.step.graph.tensors[index], 1)})
    except (InvalidOperator, Unsupported):
        return []
    ideal, free = outcome.ideal(), (observed > observed.min()) & (observed < observed.max())
    slope, residue = (moved.ideal() - ideal)[free], (observed - ideal)[free]
    error = slope @ residue / (slope @ slope)
    if not (abs(error) < 1 << 16 and 2 * error * (slope @ residue) > residue @ residue):
        return []
    return [round(error) + near for near in (0, 1, -1)]


def _plus(error: int, rule: Rescale) -> Rescale:
    return lambda acc, multiplier: rule(acc, multiplier) + error


def bias(mismatch: Mismatch) -> Iterator[Hypothesis]:
    if (index := bias_of(mismatch.step.op)) is not None:
        yield Hypothesis(
            "dropped-bias", "dropping the bias", lambda m: with_values(m, np.zeros_like, index)
        )


def scales(mismatch: Mismatch) -> Iterator[Hypothesis]:
    for index, tensor in inputs_of(mismatch).items():
        if not tensor.quant or (scales := tensor.quant.scale).size < 2:
            continue
        picks = {"first": scales[0], "last": scales[-1], "largest": scales.max()}
        for which, scale in picks.items():
            account = f'using the {which} per-channel scale of "{tensor.name}" for the whole tensor'
            same = requantized(tensor, scale=np.full_like(scales, scale))
            yield Hypothesis("per-tensor-scale", account, altered({index: same}))
        for offset, which in ((1, "next"), (-1, "previous")):
            account = f'shifting the scales of "{tensor.name}", so each channel has the {which} one'
            for end in ("wrap", "clip"):
                shifted = scales.take(np.arange(scales.size) + offset, mode=end)
                yield Hypothesis(
                    "shifted-scales", account, altered({index: requantized(tensor, scale=shifted)})
                )


def clamp(mismatch: Mismatch) -> Iterator[Hypothesis]:
    if (activation := mismatch.step.call.activation) != "NONE":
        account = f"leaving out the clamp of the fused {activation}"
        yield Hypothesis("missing-clamp", account, altered({}, fused_activation_function="NONE"))


def wrapping(mismatch: Mismatch) -> Iterator[Hypothesis]:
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


def truncation(mismatch: Mismatch) -> Iterator[Hypothesis]:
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


def _cut(cut: Callable[[Array], Array]) -> Enact:
    def enact(mismatch: Mismatch) -> Enacted:
        outcome = mismatch.outcome
        return exactly(mismatch, np.clip(cut(outcome.ideal()), *outcome.limits))

    return enact


def _cut_in_float32(cut: Callable[[Array], Array], acc: Array, multiplier: Multiplier) -> Array:
    return to_integer(cut(acc.astype(np.float32) * multiplier.real32))
