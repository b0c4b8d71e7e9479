"""Judges each shown tensor that is computed from hidden ones, with all that lies between."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from flatbuf.dtype import Array
from flatbuf.model import Tensor
from flatbuf.resources import handles
from kernels_ref.arithmetic import Arithmetic
from kernels_ref.executor import Executor, Trace
from kernels_ref.results import differs, finite_sizes
from kernels_ref.rounding import BASELINE
from kernels_ref.step import Step, Values
from workbench.judging.family_search import WITNESSES
from workbench.judging.ruling import Ruling
from workbench.judging.spans.passes import LIKELY_MEMBERS, KnownPass, NoisyPass
from workbench.judging.spans.reach import Reading, Trials, furthest, needs_measuring
from workbench.reports.report import Deviation, Span, Verdict
from workbench.support.text import count

_CLOSE = 1e-4
"""Of a sample's peak: a float result that is further from every known arithmetic cannot pass."""


@dataclass
class _End:
    tensor: Tensor
    index: int
    hidden: set[int]
    operators: int
    fits: list[KnownPass] = field(default_factory=list)
    is_inexact: bool = False
    """Some arithmetic came close on a float, but none gave the same bits."""
    worst: Reading | None = None
    binds: bool = False
    """On some sample, the reach of rounding rules something out."""
    ruling: Ruling | None = None
    """If it was settled by something other than its values."""

    def first_of(self, by_tensor: Mapping[int, str]) -> str | None:
        """The first entry that concerns this span."""
        return next((x for i, x in by_tensor.items() if i in self.hidden or i == self.index), None)


class SpanJudge:
    """`shown` are the tensors whose values `add` is given: inputs, outputs and any in between."""

    def __init__(self, executor: Executor, shown: Collection[int]) -> None:
        self._shown, self._done = set(shown) - handles(executor.graph), 0
        self._witnesses = 0
        """How many elements of the ends are not the baseline's."""
        self.ends = dict(_ends(executor, self._shown))
        """By tensor index."""
        steps = [
            step
            for step in executor.steps
            if not step.op.outputs or not self._shown.issuperset((*step.needs, *step.op.outputs))
        ]
        self._baseline = KnownPass(executor, steps, BASELINE)
        last = {*self.ends, *(i for s in steps if s.op.code == "DEQUANTIZE" for i in s.needs)}
        noisy = partial(NoisyPass, executor, steps, last=last)
        self._trials = Trials(noisy, carries_state=executor.carries_state)

    def add(self, values: Values, samples: int) -> Values:
        """Judge a batch. Returns what the baseline gives for the ends."""
        if all(end.ruling for end in self.ends.values()):
            return {}
        shown = {index: values[index] for index in self._shown if index in values}
        baseline = self._baseline.run(shown, samples)
        for index, end in self.ends.items():
            end.ruling = end.ruling or _obstacle(index, baseline, shown)
        ends = {index: end for index, end in self.ends.items() if not end.ruling}
        if ends and not self._done:
            self._open(ends, shown, samples)
        doubtful = self._narrow(ends, shown, samples, baseline)
        if ends:
            self._trials.begin(shown, samples)
            for index, end in ends.items():
                if index in doubtful and not (end.worst and end.worst.is_beyond):
                    self._read(
                        end, self._trials.readings(index, end.tensor, baseline.values[index])
                    )
        self._done += samples
        self._witnesses += sum(int(differs(baseline.values[i], shown[i]).sum()) for i in ends)
        return {index: baseline.values[index] for index in ends}

    def ruling(self, index: int) -> Ruling:
        end = self.ends[index]
        if end.ruling:
            return end.ruling
        whole = f"the {count(end.operators, 'operator')} up to it"
        if not end.fits and (untried := end.first_of(self._baseline.untried)):
            return Ruling(Verdict.UNCHECKED, reason=f"no rule fits {whole}, but {untried}")
        if end.worst and (end.worst.is_beyond or not end.fits):
            verdict = Verdict.UNEXPLAINED if end.worst.is_beyond else Verdict.UNCHECKED
            return Ruling(
                verdict, reason=f"no known arithmetic reproduces {whole}; {_figures(end)}"
            )
        if not end.fits:
            return Ruling(Verdict.UNCHECKED, reason=f"no known arithmetic reproduces {whole}")
        fits = [Arithmetic(fit.name) for fit in end.fits]
        if self._witnesses < WITNESSES and all(fit.rule in LIKELY_MEMBERS for fit in fits):
            return Ruling(
                Verdict.UNCHECKED,
                reason=f"{fits[0].name} reproduces {whole}, but on the evidence of only "
                f"{count(self._witnesses, 'element')}, which may be chance; give more samples",
            )
        is_baseline = self._baseline in end.fits
        verdict = Verdict.EXACT if is_baseline else Verdict.EXPLAINED
        faults = [end.first_of(fit.faults) for fit in end.fits]
        fault = faults[0] if all(faults) else None
        return Ruling(
            Verdict.WITHIN if end.is_inexact else verdict,
            fits,
            f"judged with {whole}" + (f", one of which has the fault {fault}" if fault else ""),
            fault=fault,
            other_arithmetic=end.is_inexact and not is_baseline,
        )

    def is_checked(self, index: int) -> bool:
        """Also where it is only within the reach of rounding, if that rules something out."""
        end = self.ends[index]
        is_open = end.ruling or end.first_of(self._baseline.untried)
        is_measured = end.binds and not is_open
        return self.ruling(index).verdict is not Verdict.UNCHECKED or is_measured

    def figures(self, index: int) -> Span:
        end = self.ends[index]
        if not end.worst or end.ruling or end.first_of(self._baseline.untried):
            return Span(end.operators)
        distance, reach = (x if x < np.inf else None for x in (end.worst.distance, end.worst.reach))
        return Span(end.operators, end.worst.sample, distance, reach)

    def deviation(self, index: int) -> Deviation | None:
        """Of a tensor in a span, under the arithmetic that reproduces the span."""
        ends = (end for at, end in self.ends.items() if at == index or index in end.hidden)
        fit = next((end.fits[0] for end in ends if end.fits), None)
        return fit.deviations[index].result() if fit else None

    def _open(self, ends: dict[int, _End], shown: Values, samples: int) -> None:
        rivals = list(self._baseline.rivals())
        for end in ends.values():
            end.fits = [self._baseline, *rivals]
        # One sample rules out most of them, at a fraction of the cost.
        if samples > 1:
            first = {index: values[:1] for index, values in shown.items()}
            self._narrow(ends, first, 1, None)
            for rival in rivals:
                rival.deviations.clear()

    def _narrow(
        self, ends: dict[int, _End], shown: Values, samples: int, baseline: Trace | None
    ) -> set[int]:
        """Drop what does not fit. Gives the ends that nothing reproduces but for the last bits."""
        doubtful, inexact = set(ends), set(ends)
        for known in dict.fromkeys(known for end in ends.values() for known in end.fits):
            given = baseline if known is self._baseline else known.run(shown, samples)
            for index, end in ends.items():
                if given is not None and known in end.fits:
                    gap = self._gap(end, given.values.get(index), shown[index])
                    if gap > _CLOSE:
                        end.fits.remove(known)
                    elif not gap:
                        doubtful.discard(index)
                        inexact.discard(index)
                    elif not needs_measuring(end.tensor, given.values[index], shown[index]):
                        doubtful.discard(index)
        for index, end in ends.items() if baseline is not None else ():
            end.is_inexact |= index in inexact
        return doubtful

    def _gap(self, end: _End, given: Array | None, observed: Array) -> float:
        """As a share of its sample's peak."""
        gaps = np.full(1, np.inf) if given is None else furthest(given, observed)
        if not gaps.any():
            return 0
        if given is None or not (end.tensor.dtype.is_float and self._baseline.has_floats):
            return np.inf
        sizes = finite_sizes(given).reshape(len(given), -1)
        return float(np.where(gaps, gaps / sizes.max(axis=1, initial=0), 0).max())

    def _read(self, end: _End, readings: list[Reading]) -> None:
        for reading in readings:
            end.binds |= reading.reach < reading.extent / 2
            if end.worst is None or reading.rank > end.worst.rank:
                end.worst = replace(reading, sample=self._done + reading.sample)


def _ends(executor: Executor, shown: set[int]) -> Iterator[tuple[int, _End]]:
    producers = {index: step for step in executor.steps for index in step.op.outputs}
    by_index = {step.index: step for step in executor.steps}
    # In a sequence, a resource variable holds what the sample before stored in it.
    stores = {
        handle: by_index[resource.assigns[-1]]
        for resource in executor.memory.resources
        for handle in resource.handles
        if resource.assigns and executor.carries_state
    }
    for index, step in producers.items():
        if index in shown and not shown.issuperset(step.needs):
            hidden, steps = _upstream(step, producers | stores, shown)
            yield index, _End(executor.graph.tensors[index], index, hidden, len(steps))


def _upstream(
    last: Step, producers: dict[int, Step], shown: set[int]
) -> tuple[set[int], set[Step]]:
    hidden: set[int] = set()
    steps, pending = {last}, [last]
    while pending:
        for index in set(pending.pop().needs) - shown - hidden:
            hidden.add(index)
            if index in producers and producers[index] not in steps:
                steps.add(producers[index])
                pending.append(producers[index])
    return hidden, steps


def _obstacle(index: int, baseline: Trace, shown: Values) -> Ruling | None:
    if index not in baseline.values:
        why = baseline.missing.get(index, "the runtime did not give it")
        return Ruling(Verdict.UNCHECKED, reason=f"the operators up to it cannot be run: {why}")
    expected, observed = (list(x[index].shape[1:]) for x in (baseline.values, shown))
    if expected != observed:
        return Ruling(
            Verdict.UNEXPLAINED, reason=f"its shape is {observed}, but should be {expected}"
        )
    return None


def _figures(end: _End) -> str:
    assert end.worst
    sample, distance, reach = end.worst.sample, end.worst.distance, end.worst.reach
    if np.isinf(distance):
        return f"sample {sample} has an unexpected NaN or infinity"
    if not (end.tensor.is_quantized or end.tensor.dtype.is_float):
        return f"sample {sample} differs, which rounding alone can{'' if reach else 'not'} cause"
    amount = f"{distance:.3g}" if end.tensor.dtype.is_float else count(int(distance), "step")
    figure = f"{reach:.3g}" if end.tensor.dtype.is_float or np.isinf(reach) else f"{reach:,.0f}"
    where = (
        "but rounding alone reaches only" if end.worst.is_beyond else "and rounding alone reaches"
    )
    return f"sample {sample} is {amount} from the reference, {where} {figure}"
