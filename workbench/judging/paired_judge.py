"""Judges a run against another run, whose values take the place of the reference's."""

from dataclasses import replace

from flatbuf.dtype import Array
from kernels_ref.outcome import Outcome
from kernels_ref.step import Step, Values
from workbench.inputs.job import Job
from workbench.judging.gate import Gate
from workbench.judging.ruling import TOLERATED, Ruling
from workbench.judging.run_judge import Evaluate, RunJudge, same_values
from workbench.reports.report import SHARED, Verdict


class PairedJudge(RunJudge):
    """`other` must judge each operator of a batch before this one does."""

    def __init__(self, name: str, job: Job, gate: Gate, other: RunJudge) -> None:
        super().__init__(name, job, gate)
        self._other = other
        # All by produced operand, over all the batches so far.
        self._incomparable: dict[int, str] = {}
        self._unlike: set[int] = set()
        self._unlike_inputs: set[int] = set()

    def judge(self, step: Step, evaluate: Evaluate, reference: Values) -> None:
        mine, theirs = self.trace, self._other.trace
        same_inputs = same_values(step.needs, mine.values, theirs.values)
        same_state = self._has_same_state(step)
        for index in step.op.outputs:
            if obstacle := self._obstacle(index):
                self._incomparable.setdefault(index, obstacle)
            elif not (same_state and same_values([index], mine.values, theirs.values)):
                self._unlike.add(index)
            if not same_inputs:
                self._unlike_inputs.add(index)
        super().judge(step, evaluate, reference)

    def ruling(self, index: int) -> Ruling:
        own, other = super().ruling(index), self._other.ruling(index)
        ruling = self._compared(index, own, other)
        if ruling.verdict in (Verdict.UNEXPLAINED, Verdict.UNCHECKED):
            return ruling
        where = f"on {self._other.name}"
        if own.fault:
            return replace(ruling, fault=own.fault, reason=own.reason)
        if other.fault:
            return replace(ruling, fault=other.fault, reason=f"{where}: {other.reason}")
        if other.verdict is Verdict.UNEXPLAINED and not own.fits:
            reason = f"it agrees with {self._other.name}, but no known arithmetic gives either"
            reason = "; ".join(filter(None, (reason, other.reason)))
            return replace(ruling, fault=SHARED, reason=reason, cause=other.cause)
        return ruling

    def judged_at(self, index: int) -> int | None:
        ends = super().judged_at(index), self._other.judged_at(index)
        return next((at for at in ends if at is not None and at not in self._incomparable), None)

    def _compared(self, index: int, own: Ruling, other: Ruling) -> Ruling:
        if index in self._incomparable:
            unchecked = Ruling(Verdict.UNCHECKED, reason=self._incomparable[index])
            return own if own.verdict is Verdict.UNEXPLAINED or own.fault else unchecked
        if index not in self._unlike:
            # The very same values, whatever arithmetic gave them.
            return Ruling(Verdict.EXACT, own.fits)
        if own.verdict is Verdict.UNEXPLAINED:
            return own
        if own.verdict is Verdict.UNCHECKED:
            return own if index in self._unlike_inputs else self._without_kernel(index, own)
        return (
            self._explained(index, own, other)
            if other.fits
            else self._without_their_rule(index, other)
        )

    def _explained(self, index: int, own: Ruling, other: Ruling) -> Ruling:
        """The two runs differ, and some arithmetic accounts for the other one."""
        judge, is_float = self.operands[index], self.graph.tensors[index].dtype.is_float
        if not own.fits:
            return own
        if judge.is_identical:
            verdict = Verdict.WITHIN if is_float else Verdict.EXPLAINED
            return Ruling(verdict, own.fits, "it only inherits a difference")
        if Verdict.WITHIN not in (own.verdict, other.verdict):
            return replace(own, verdict=Verdict.EXPLAINED)
        if not is_float or any(fit in other.fits for fit in own.fits):
            return replace(own, verdict=Verdict.WITHIN, other_arithmetic=False)
        reason = f"{self._other.name} computes it by another rule, {other.fits[0].name}"
        return Ruling(Verdict.WITHIN, own.fits, reason, other_arithmetic=True)

    def _without_their_rule(self, index: int, other: Ruling) -> Ruling:
        # On unequal inputs the reference stood in for the other run, so that must be close too.
        is_near = other.verdict is Verdict.WITHIN or index not in self._unlike_inputs
        if is_near and self.operands[index].is_tolerated:
            return TOLERATED
        where = f"on {self._other.name}"
        if other.verdict is Verdict.WITHIN:
            return Ruling(Verdict.UNEXPLAINED, reason=f"{where}: no rule fits")
        return Ruling(other.verdict, [], f"{where}: {other.reason or 'no rule fits'}", other.cause)

    def _without_kernel(self, index: int, own: Ruling) -> Ruling:
        """Equal inputs gave unequal outputs, which takes no kernel to see."""
        if self.operands[index].is_tolerated:
            return TOLERATED
        reason = f"it differs from {self._other.name} on the same inputs, and {own.reason}"
        return Ruling(Verdict.UNEXPLAINED, reason=reason)

    def _obstacle(self, index: int) -> str | None:
        """Why the two runs' values of this operand cannot be compared."""
        other = self._other
        if why := self.lack(index):
            return why
        if why := other.lack(index):
            return f"on {other.name}: {why}"
        if self.knows_inputs != other.knows_inputs:
            return f"{(other if self.knows_inputs else self).name} lacks the model's inputs"
        return None

    def _has_same_state(self, step: Step) -> bool:
        """Before and after the sample, as far as both runs show it."""
        mine, theirs = self.trace, self._other.trace
        variables = {index for index in step.needs if self.graph.tensors[index].is_variable}
        return all(
            same_values(variables & left.keys() & right.keys(), left, right)
            for left, right in ((mine.values, theirs.values), (mine.updated, theirs.updated))
        )

    def _expected(self, step: Step, index: int, outcome: Outcome | None) -> Array | None:
        theirs = self._other.trace.values
        if not self._other.lack(index) and same_values(step.needs, theirs, self.trace.values):
            return theirs[index]
        if outcome is None:
            return None
        # The other run had other inputs, so its rule stands in for it. Of the rules that fit it,
        # one that fits this run too shows no false difference.
        fits, mine = self._other.operands[index].fits(), self.operands[index].fits()
        shared = [fit for fit in fits if fit in mine] or fits
        return outcome.under(shared[0]) if shared else outcome.baseline

    def _expected_of_span(self, index: int, baseline: Array) -> Array:
        return baseline if self._obstacle(index) else self._other.trace.values[index]

    def _whole(self, index: int, reference: Values) -> Array | None:
        return None if self._obstacle(index) else self._other.trace.values[index]
