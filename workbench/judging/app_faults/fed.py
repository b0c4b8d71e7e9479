"""A dump that holds its inputs: how they differ from those that were meant."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from kernels_ref.operand import Format
from kernels_ref.results import differs
from workbench.inputs.workload import Workload
from workbench.judging.app_faults.evidence import Evidence, gaps_between
from workbench.judging.app_faults.mistake import BY_NAME, IN_TURN, Mistake, faults, made
from workbench.judging.app_faults.places import in_places
from workbench.judging.app_faults.values import in_values, quantizing_line
from workbench.reports.report import AppFault
from workbench.runtimes.dump import Dump
from workbench.support.text import percent, printable

_FLOAT_ROUNDING = 1e-5
"""Of the largest value."""
_CLEARLY = 8
"""Elements that a mistake must move by more than rounding, to be told from other mistakes."""


def differences(workload: Workload, dump: Dump) -> Iterator[AppFault | str]:
    """A fault for each input that is not what was meant, or a warning if that is only rounding."""
    for index in workload.job.graph.inputs:
        if index in dump.columns and (start := _worst_start(workload, dump, index)) is not None:
            yield from _difference(Evidence(workload, dump, start), index)


def _worst_start(workload: Workload, dump: Dump, index: int) -> int | None:
    """Where to start looking, so as to see the first sample that differs by more than rounding."""
    start, first = 0, None
    tensor, window = workload.job.graph.tensors[index], Evidence(workload, dump).stop
    for meant, samples in workload.batches():
        fed = dump.columns[index].read(start, start + samples)
        for at in np.flatnonzero(differs(meant[index], fed).reshape(samples, -1).any(axis=1)):
            place = 0 if start + at < window else int(start + at)
            if _beyond_rounding(tensor, meant[index][at, ...], fed[at, ...]):
                return place
            first = place if first is None else first
        start += samples
    return first


def _beyond_rounding(tensor: Tensor, expected: Array, observed: Array) -> int:
    """How many elements are further apart than two roundings of one number can be."""
    allowed = float(tensor.is_quantized)
    if tensor.dtype.is_float:
        share = max(_FLOAT_ROUNDING, float(np.finfo(expected.dtype).eps))
        allowed = share * float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    return int(np.count_nonzero(gaps_between(expected, observed) > allowed))


def _is_one_step_off(tensor: Tensor, meant: Array, fed: Array) -> bool:
    """Everywhere and in one direction, which no rounding does."""
    if not tensor.is_quantized:
        return False
    offsets = (fed.astype(np.int64) - meant)[~np.isin(meant, tensor.dtype.limits)]
    return offsets.size >= 4 * _CLEARLY and abs(offsets.sum()) == offsets.size


def _difference(evidence: Evidence, index: int) -> Iterator[AppFault | str]:
    tensor = replace(evidence.graph.tensors[index], name=evidence.graph.keys[index])
    meant, fed = evidence.meant[index], evidence.fed[index]
    cost = evidence.cost(evidence.computed(evidence.given(evidence.fed), evidence.graph.outputs))
    share = percent(float(differs(meant, fed).mean()))
    if not (_beyond_rounding(tensor, meant, fed) or _is_one_step_off(tensor, meant, fed)):
        yield f'"{tensor.name}" is what was meant but for rounding, in {share} of values. {cost}'
        return
    values = list(in_values(tensor, meant, evidence.unrounded.get(index)))
    mistakes = (
        _reproducing(tensor, meant, fed, values, list(in_places(tensor)))
        or _elsewhere(evidence, index)
        or _affine(tensor, meant, fed)
    )
    yield from faults(mistakes, cost=cost)
    if not mistakes:
        largest = evidence.amount(index, float(gaps_between(meant, fed).max()))
        yield AppFault(
            "input",
            f'The app fed "{printable(tensor.name)}" other values than were meant: '
            f"{share} of them differ, by up to {largest}, "
            f"and no usual mistake gives them. {cost}",
        )


def _reproducing(
    tensor: Tensor, meant: Array, fed: Array, values: Sequence[Mistake], places: Sequence[Mistake]
) -> list[Mistake]:
    """One mistake, or else two. One that is exact wins over one that is within rounding."""
    if _beyond_rounding(tensor, meant, fed) < min(_CLEARLY, meant.size / 2):
        return []
    singles = [(mistake,) for mistake in (*values, *places)]
    for group in (singles, [*product(values, places), *product(places, places)]):
        fitting = []
        for mistakes in group:
            # The first sample rules out nearly all of them.
            if all(
                not _beyond_rounding(tensor, made(mistakes, x), fed[: len(x)])
                for x in (meant[:1], meant)
            ):
                fitting.append((np.count_nonzero(differs(made(mistakes, meant), fed)), mistakes))
        if fitting:
            return list(min(fitting, key=lambda pair: pair[0])[1])
    return []


def _elsewhere(evidence: Evidence, index: int) -> list[Mistake]:
    """Values that were meant, but for another input or another sample."""
    keys, fed = evidence.graph.keys, evidence.fed[index]
    for other, meant in evidence.meant.items():
        if other != index and meant.shape == fed.shape and not differs(meant, fed).any():
            account = f'fed "{keys[index]}" what was meant for "{keys[other]}"'
            return [Mistake("input-order", account, BY_NAME)]
    samples = {sample.tobytes() for sample in evidence.meant[index]}
    moved = differs(evidence.meant[index], fed).reshape(len(fed), -1).any(axis=1)
    if moved.sum() > 1 and all(sample.tobytes() in samples for sample in fed[1:]):
        account = f'fed "{keys[index]}" the right samples, but late or in another order'
        return [Mistake("sample-order", account, IN_TURN)]
    return []


def _affine(tensor: Tensor, meant: Array, fed: Array) -> list[Mistake]:
    """Any other scale and offset, by least squares over the values that no clamp touched."""
    if not (tensor.is_quantized or tensor.dtype.is_float):
        return []
    ends = tensor.dtype.limits if tensor.is_quantized else (-np.inf, np.inf)
    zero = Format(tensor).zero if tensor.is_quantized else 0
    free = (ends[0] < fed) & (fed < ends[1]) & (ends[0] < meant) & (meant < ends[1])
    x, y = (values[free].astype(np.float64) - zero for values in (meant, fed))
    if x.size < _CLEARLY or np.ptp(x) == 0 or np.ptp(y) == 0:
        return []
    gain, offset = np.polyfit(x, y, 1)
    unclamped = (ends[0] < meant) & (meant < ends[1])
    expected = np.clip(gain * (meant.astype(np.float64) - zero) + offset + zero, *ends)
    allowed = 0.6 + 0.6 * abs(gain) if tensor.is_quantized else _FLOAT_ROUNDING * np.abs(y).max()
    if not np.abs(expected - fed)[unclamped].max() <= allowed < np.ptp(y) / 8:
        return []
    filled, cure = f'filled "{tensor.name}" with', quantizing_line(tensor)
    if tensor.is_quantized and abs(gain - 1) * np.ptp(x) < 1:
        account = f"{filled} a zero point of {round(zero + offset)} in place of {zero}"
        return [Mistake("zero-point", account, cure)]
    step = float(Format(tensor).scales[0]) if tensor.is_quantized else 1
    shift = f" {offset * step:+.4g}" if abs(offset) > allowed else ""
    account = f"{filled} {gain:.4g}·x{shift} in place of each real value x"
    return [Mistake("input-scale", account, cure)]
