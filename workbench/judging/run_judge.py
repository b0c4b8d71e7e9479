"""Judges one runtime's traces, operator by operator, on the inputs that it gave each."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from flatbuf.dtype import Array
from kernels_ref.errors import InvalidOperator, Unsupported
from kernels_ref.executor import Executor, Trace, memory_of
from kernels_ref.ops.custom.detection import written
from kernels_ref.outcome import Outcome
from kernels_ref.results import differs
from kernels_ref.step import Step, Values
from workbench.inputs.job import Job
from workbench.judging.causes.mismatch import Mismatch
from workbench.judging.gate import Gate, Tolerance
from workbench.judging.operand_judge import OperandJudge
from workbench.judging.ranges import RangeTally
from workbench.judging.ruling import TOLERATED, Ruling
from workbench.reports.report import Verdict

if TYPE_CHECKING:
    from workbench.judging.spans.judge import SpanJudge

_GLANCE = 4096

Evaluate = Callable[[Values], dict[int, Outcome]]


class RunJudge:
    def __init__(self, name: str, job: Job, gate: Gate) -> None:
        self.name = name
        self.graph = graph = job.graph
        self.trace = Trace()
        self.shapes: dict[int, list[int]] = {}
        self.ranges: dict[int, RangeTally] = {}
        self.operands = {
            index: OperandJudge(
                gate.tolerance(graph.ops[op].code, graph.keys[index], graph.tensors[index])
            )
            for index, op in graph.producers.items()
        }
        self.spans: SpanJudge | None = None
        """If the runtime shows a tensor without those that it is computed from."""
        self.varying_outputs: set[int] = set()
        self.knows_inputs = self._is_first_batch = True
        self._lacked: set[int] = set()
        self._sequence = job.sequence
        self._memory = memory_of(job.model, job.graph_index, sequence=job.sequence)
        self._first_outputs: dict[int, Array] = {}
        self._updates: defaultdict[int, OperandJudge] = defaultdict(
            lambda: OperandJudge(Tolerance())
        )
        self._unseen_updates: dict[int, Outcome] = {}

    def begin(self, trace: Trace, inputs: Values) -> None:
        # A dump may lack the model's inputs. The samples are then mere placeholders.
        known = {index: x for index, x in inputs.items() if index not in trace.missing}
        self.knows_inputs = len(known) == len(inputs)
        shown = written(self.graph, trace.values)
        self.trace = Trace({**known, **shown}, dict(trace.missing), trace.updated)
        for index, values in self.trace.values.items():
            if index not in self.ranges:
                self.ranges[index] = RangeTally(self.graph.tensors[index])
                self.shapes[index] = list(values.shape[1:])
            self.ranges[index].add(values)
            if index in self.graph.outputs:
                first = self._first_outputs.setdefault(index, values[:1].copy())
                if first.shape[1:] != values.shape[1:] or differs(first, values).any():
                    self.varying_outputs.add(index)
        samples = max(map(len, self.trace.values.values()), default=1)
        for index, flaw in self._memory.follow(self.trace, samples):
            self.operands[index].flaw = flaw

    def abandon(self) -> None:
        """The runtime has failed, and its last trace must not stand for later samples."""
        self.trace = Trace(missing=dict.fromkeys(self.operands, "the runtime failed"))

    def judge(self, step: Step, evaluate: Evaluate, reference: Values) -> None:
        try:
            outcomes, declined = evaluate(self._inputs(step)), None
        except Unsupported as reason:
            outcomes, declined = {}, str(reason)
        except InvalidOperator as objection:
            if not reference.keys() >= set(step.op.outputs):
                raise
            outcomes, declined = {}, f"the runtime gave it impossible inputs: {objection}"
        for index in step.op.outputs:
            judge, outcome = self.operands[index], outcomes.get(index)
            if why := self.lack(index):
                judge.unchecked = why
                self._lacked.add(index)
                continue
            observed = self.trace.values[index]
            if outcome is None:
                judge.unchecked = declined
            elif not judge.rules:
                judge.rules = step.kernel.rules
            fitting = outcome if outcome and judge.explain(outcome, observed) else None
            if (expected := self._expected(step, index, fitting)) is not None:
                judge.add_introduced(expected, observed, fitting)
            if outcome:
                judge.diagnose(Mismatch(step, self._inputs(step), index, outcome, observed))
            if (whole := self._whole(index, reference)) is not None:
                judge.add_accumulated(whole, observed)
        for index in outcomes.keys() - set(step.op.outputs):
            self._judge_update(step, index, outcomes[index])

    def judge_spans(self, executor: Executor, samples: int) -> None:
        """Call it for every batch, from the first."""
        values = self.trace.values
        if self._is_first_batch and any(_ends_span(step, values) for step in executor.steps):
            from workbench.judging.spans.judge import SpanJudge

            self.spans = SpanJudge(executor, values.keys())
        self._is_first_batch = False
        for index, baseline in self.spans.add(values, samples).items() if self.spans else ():
            expected = self._expected_of_span(index, baseline)
            self.operands[index].add_introduced(expected, values[index], None)

    def conclude(self) -> None:
        """After the last batch: what one operand has taught may explain a smaller one."""
        searches = [judge.family for judge in self.operands.values()]
        learnt = dict.fromkeys(rule for search in searches for rule in search.fits())
        for search in searches:
            search.adopt(learnt)

    def ruling(self, index: int) -> Ruling:
        judge = self.operands[index]
        if judge.flaw or not self._is_end(index) or not self.spans:
            return judge.ruling()
        ruling = self.spans.ruling(index)
        is_settled = ruling.fits or self.spans.ends[index].ruling
        return TOLERATED if judge.is_tolerated and not is_settled else ruling

    def judged_at(self, index: int) -> int | None:
        """For a hidden operand, the end of a span that holds it and was checked."""
        for at, end in self.spans.ends.items() if self.spans else ():
            if index in end.hidden and self._is_end(at) and self._is_checked(at):
                return at
        return None

    def figures(self, index: int, ruling: Ruling) -> dict[str, Any]:
        """The fields of a `ProducedRow` that describe the values."""
        figures = dict(self.operands[index].figures(ruling))
        if self.spans:
            figures["deviation"] = figures["deviation"] or self.spans.deviation(index)
            figures["span"] = self.spans.figures(index) if self._is_end(index) else None
        return figures

    def lack(self, index: int) -> str | None:
        """Why this batch has no values for the operand that can be relied on."""
        absent = None if index in self.trace.values else "the runtime did not give it"
        return self.trace.missing.get(index, absent)

    def _is_end(self, index: int) -> bool:
        return bool(self.spans and index in self.spans.ends) and index not in self._lacked

    def _is_checked(self, end: int) -> bool:
        is_measured = self.spans is not None and self.spans.is_checked(end)
        return is_measured or self.ruling(end).verdict is not Verdict.UNCHECKED

    def _inputs(self, step: Step) -> Values:
        for index in step.needs:
            if index not in self.trace.values:
                key = self.graph.keys[index]
                raise Unsupported(f'its input "{key}" is missing: {self.lack(index)}')
        return {index: self.trace.values[index] for index in step.needs}

    def _expected(self, step: Step, index: int, outcome: Outcome | None) -> Array | None:
        """What this operator should give on this run's inputs to it."""
        return outcome.baseline if outcome else None

    def _expected_of_span(self, index: int, baseline: Array) -> Array:
        return baseline

    def _whole(self, index: int, reference: Values) -> Array | None:
        """What the operand should be after a whole run from the model's inputs."""
        return reference.get(index) if self.knows_inputs else None

    def _judge_update(self, step: Step, index: int, outcome: Outcome) -> None:
        """A wrong state would otherwise pass as the next sample's input."""
        judge = self._updates[index]
        if index in self.trace.updated:
            judge.explain(outcome, self.trace.updated[index])
        elif self._sequence:
            # A dump shows what one sample left only as what the next starts from.
            if earlier := self._unseen_updates.get(index):
                judge.explain(earlier, self.trace.values[index])
            self._unseen_updates[index] = outcome
        owner = self.operands[step.op.outputs[0]]
        if judge.ruling().verdict is Verdict.UNEXPLAINED and owner.fits():
            owner.flaw = f'no rule fits the state it leaves in "{self.graph.keys[index]}"'


def _ends_span(step: Step, shown: Values) -> bool:
    return any(i in shown for i in step.op.outputs) and not all(i in shown for i in step.needs)


def same_values(indices: Iterable[int], left: Values, right: Values) -> bool:
    return all(i in left and i in right and _same(left[i], right[i]) for i in indices)


def _same(left: Array, right: Array) -> bool:
    if left is right or left.shape != right.shape:
        return left is right
    # Most operands that differ at all do so early on.
    glance = differs(left.reshape(-1)[:_GLANCE], right.reshape(-1)[:_GLANCE])
    return not (glance.any() or differs(left, right).any())
