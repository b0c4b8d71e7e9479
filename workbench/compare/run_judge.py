"""Judges one runtime's traces, operator by operator, on the inputs that it gave each."""

from collections import defaultdict
from collections.abc import Callable

from flatbuf.dtype import Array
from kernels_ref.errors import Unsupported
from kernels_ref.executor import Trace
from kernels_ref.outcome import Outcome
from kernels_ref.results import differs
from kernels_ref.step import Step, Values
from workbench.causes.scene import Scene
from workbench.compare.gate import Gate, Tolerance
from workbench.compare.operand_judge import OperandJudge, Ruling
from workbench.compare.ranges import RangeTally
from workbench.report import Verdict
from workbench.runtimes.base import Job

_GLANCE = 4096

Evaluate = Callable[[Values], dict[int, Outcome]]


class RunJudge:
    """With `against`, that run's values take the place of the reference's."""

    def __init__(self, name: str, job: Job, gate: Gate, against: "RunJudge | None" = None) -> None:
        self.name = name
        self.graph = graph = job.graph
        self.against = against
        self.trace = Trace()
        self.shapes: dict[int, list[int]] = {}
        self.ranges: dict[int, RangeTally] = {}
        self.operands = {
            index: OperandJudge(gate.tolerance(graph.ops[op].code, graph.keys[index]))
            for index, op in graph.producers.items()
        }
        self.varying_outputs: set[int] = set()
        self._shares_inputs = True
        self._first_outputs: dict[int, Array] = {}
        self._updates: defaultdict[int, OperandJudge] = defaultdict(
            lambda: OperandJudge(Tolerance())
        )

    def begin(self, trace: Trace, inputs: Values) -> None:
        # A dump may lack the model's inputs. The samples are then mere placeholders.
        known = {index: x for index, x in inputs.items() if index not in trace.missing}
        self._shares_inputs = len(known) == len(inputs)
        self.trace = Trace({**known, **trace.values}, trace.missing, trace.updated)
        for index, values in self.trace.values.items():
            if index not in self.ranges:
                self.ranges[index] = RangeTally(self.graph.tensors[index])
                self.shapes[index] = list(values.shape[1:])
            self.ranges[index].add(values)
            if index in self.graph.outputs:
                first = self._first_outputs.setdefault(index, values[:1].copy())
                if first.shape[1:] != values.shape[1:] or differs(first, values).any():
                    self.varying_outputs.add(index)

    def judge(self, step: Step, evaluate: Evaluate, reference: Values) -> None:
        try:
            outcomes, declined = evaluate(self._inputs(step)), None
        except Unsupported as reason:
            outcomes, declined = {}, str(reason)
        whole = self.against.trace.values if self.against else reference
        for index in step.op.outputs:
            judge, observed = self.operands[index], self.trace.values.get(index)
            if observed is None or index in self.trace.missing:
                judge.unchecked = self.trace.missing.get(index, "the runtime did not give it")
                continue
            outcome = outcomes.get(index)
            if outcome is None:
                judge.unchecked = declined
            else:
                comparable = judge.explain(outcome, observed)
                judge.diagnose(Scene(step, self._inputs(step), index, outcome, observed))
                outcome = outcome if comparable else None
            if (expected := self._expected(step, index, outcome)) is not None:
                judge.add_introduced(expected, observed, outcome)
            if index in whole and self._shares_inputs:
                judge.add_accumulated(whole[index], observed)
        self._judge_updates(step, outcomes)

    def ruling(self, index: int) -> Ruling:
        judge = self.operands[index]
        own = judge.ruling()
        if self.against is None:
            return own
        # Against another run, `exact` means the very same values, whatever arithmetic gave them.
        if judge.is_same_throughout and index not in self.trace.missing and not judge.fault:
            return Ruling(Verdict.EXACT, own.fits)
        other = self.against.ruling(index)
        if own.verdict.rank < Verdict.UNCHECKED.rank <= other.verdict.rank:
            reason = f"on {self.against.name}: {other.reason or 'no rule fits'}"
            return Ruling(other.verdict, reason=reason)
        if judge.is_identical and own.fits:
            verdict = Verdict.WITHIN if judge.is_bounded else Verdict.EXPLAINED
            return Ruling(verdict, own.fits, "it only inherits a difference")
        return own

    def _inputs(self, step: Step) -> Values:
        for index in step.needs:
            if index not in self.trace.values:
                why = self.trace.missing.get(index, "the runtime did not give it")
                raise Unsupported(f'its input "{self.graph.keys[index]}" is missing: {why}')
        return {index: self.trace.values[index] for index in step.needs}

    def _expected(self, step: Step, index: int, outcome: Outcome | None) -> Array | None:
        """What this operator should give on this run's inputs."""
        if self.against is None:
            return outcome.baseline if outcome else None
        theirs = self.against.trace.values
        comparable = index in theirs and theirs[index].shape == self.trace.values[index].shape
        if comparable and same_values(step.needs, theirs, self.trace.values):
            return theirs[index]
        # The other run had other inputs, so its rule stands in for it.
        if outcome is None:
            return None
        search = self.against.operands[index].search
        fits = search.fits() if search else []
        # Of the rules that fit the other run, one that fits this run too shows no false difference.
        mine = self.operands[index].search
        shared = [fit for fit in fits if mine and fit in mine.fits()] or fits
        return outcome.under(shared[0]) if shared else outcome.baseline

    def _judge_updates(self, step: Step, outcomes: dict[int, Outcome]) -> None:
        """A wrong state would otherwise pass as the next sample's input."""
        for index in outcomes.keys() & self.trace.updated.keys():
            judge = self._updates[index]
            judge.explain(outcomes[index], self.trace.updated[index])
            if judge.ruling().verdict is Verdict.UNEXPLAINED:
                owner = self.operands[step.op.outputs[0]]
                if owner.ruling().fits:
                    owner.fault = f'no rule fits the state it leaves in "{self.graph.keys[index]}"'


def same_values(indices: tuple[int, ...], left: Values, right: Values) -> bool:
    return all(i in left and i in right and _same(left[i], right[i]) for i in indices)


def _same(left: Array, right: Array) -> bool:
    if left is right or left.shape != right.shape:
        return left is right
    # Most operands that differ at all do so early on.
    glance = differs(left.reshape(-1)[:_GLANCE], right.reshape(-1)[:_GLANCE])
    return not (glance.any() or differs(left, right).any())
