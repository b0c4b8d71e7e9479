"""`profile:FILE`: our kernels with a probed runtime's arithmetic, and a warning for each doubt."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

from flatbuf.model import Model
from kernels_ref.arithmetic import Arithmetic
from kernels_ref.executor import Chooser, Executor, Trace
from kernels_ref.linear.schemes import LAYERS
from kernels_ref.outcome import Outcome
from kernels_ref.results import differs
from kernels_ref.rounding import BASELINE
from kernels_ref.step import Step, Values
from workbench.inputs.job import Job
from workbench.linting.run import known_faults
from workbench.runtimes.base import RuntimeInfo, Session
from workbench.runtimes.failures import Refusal
from workbench.runtimes.profiles.limits import beyond
from workbench.runtimes.profiles.operator_class import classify, depends_on_runtime
from workbench.runtimes.profiles.profile import Entry, OperatorClass, Profile, load_profile
from workbench.runtimes.reference import ReferenceRuntime

_OVERFLOW = "sum-overflow"
"""Lint finds this one on the values themselves, so it is certain and not just possible."""
_LISTED = 6
"""The most operators that one warning names."""


class ProfileRuntime(ReferenceRuntime):
    def __init__(self, name: str, file: str) -> None:
        super().__init__(name)
        self.profile = load_profile(file)

    def open(self, job: Job) -> Session:
        if reasons := beyond(self.profile, job):
            lines = "".join(f"\n  {reason}" for reason in reasons)
            raise Refusal(f"{self.name} refused the model:{lines}")
        return _ProfileSession(self.name, self.profile, job)


class _ProfileSession(Session):
    def __init__(self, name: str, profile: Profile, job: Job) -> None:
        details = {**profile.details, "predicts": profile.runtime}
        self.info = RuntimeInfo(profile.version, profile.machine, details=details)
        self._name = name
        self._imitator = _Imitator(name, profile, job)
        self._told: set[tuple[str, int]] = set()

    def run(self, inputs: Values, samples: int) -> Trace:
        trace = self._imitator.run(inputs, samples)
        for doubt, operators in self._imitator.doubts.items():
            if new := sorted(index for index in operators if (doubt, index) not in self._told):
                self._told.update((doubt, index) for index in new)
                self.info.warnings.append(f"{self._name} may be wrong {_at(new)}: {doubt}.")
        return trace


class _Imitator(Executor):
    def __init__(self, name: str, profile: Profile, job: Job) -> None:
        super().__init__(
            job.model, job.graph_index, sequence=job.sequence, check_shapes=not job.resized
        )
        self.doubts: defaultdict[str, set[int]] = defaultdict(set)
        """The operators that each doubt concerns."""
        self._name, self._profile, self._job = name, profile, job
        self._linted: set[int] = set()

    def advance(
        self, step: Step, trace: Trace, samples: int, choose: Chooser | None = None
    ) -> dict[int, Outcome]:
        return super().advance(step, trace, samples, partial(self._choose, trace.values))

    def _choose(self, values: Values, step: Step, outcome: Outcome) -> Arithmetic:
        arithmetic, doubts = Arithmetic(), list(self._faults(step, values))
        if outcome.is_bounded:
            doubts.append("float arithmetic is not predicted bit for bit")
        elif depends_on_runtime(step, outcome):
            op_class = classify(step, values, outcome)
            entry = _entry_for(self._profile, op_class)
            arithmetic = entry.closest if entry else arithmetic
            doubts += _doubts(op_class, entry, arithmetic, outcome)
        for doubt in doubts:
            self.doubts[doubt].add(step.index)
        return arithmetic

    def _faults(self, step: Step, values: Values) -> Iterator[str]:
        if step.op.code in LAYERS and step.index in self._linted:
            return  # Reading all its weights for every batch would be slow.
        self._linted.add(step.index)
        seen = {} if step.op.code in LAYERS else {index: values[index] for index in step.needs}
        for fault in known_faults(self._model_of_the_graph, step.index, seen):
            if fault == _OVERFLOW:
                raise Refusal(
                    f"{self._name} cannot predict operator {step.index} {step.op.label}:\n"
                    "  on these samples its sum overflows 32 bits, and each kernel wraps in its "
                    "own way. `workbench lint` gives a remedy."
                )
            yield f"it meets the condition of the fault {fault}, which `workbench lint` describes"

    @cached_property
    def _model_of_the_graph(self) -> Model:
        """`known_faults` reads the first subgraph."""
        model = self._job.model
        return replace(model, graphs=(self.graph, *model.graphs[1:]))


def arithmetic_for(profile: Profile, step: Step, values: Values, outcome: Outcome) -> Arithmetic:
    """What the profile predicts for one operator, without its doubts."""
    if outcome.is_bounded or not depends_on_runtime(step, outcome):
        return Arithmetic()
    entry = _entry_for(profile, classify(step, values, outcome))
    return entry.closest if entry else Arithmetic()


def _entry_for(profile: Profile, op_class: OperatorClass) -> Entry | None:
    """The class's own, or else the one with the most of its traits and no others."""
    related = [
        entry
        for entry in profile.entries
        if entry.op_class[:2] == op_class[:2]
        and set(entry.op_class.traits) <= set(op_class.traits)
        and (entry.fits or entry.op_class == op_class)
    ]
    return max(related, key=lambda entry: len(entry.op_class.traits), default=None)


def _doubts(
    op_class: OperatorClass, entry: Entry | None, used: Arithmetic, outcome: Outcome
) -> Iterator[str]:
    if entry is None or entry.op_class != op_class:
        yield f"{op_class} was not probed, so {used.name} is a guess"
    elif entry.failure:
        yield f"on the probe of {op_class}, the runtime {entry.failure.rstrip('.')}"
    elif not entry.fits:
        yield f"no rule fitted the probe of {op_class}, and {used.name} came closest"
    elif rival := next((x for x in entry.fits[1:] if _disagree(outcome, used, x)), None):
        yield f"the probe of {op_class} left {used.name} and {rival.name} open, which differ here"
    elif "libm" in used.rule and _disagree(outcome, used, _without_libm(used)):
        yield f"{op_class} depends here on the last bit that the C library gives"


def _disagree(outcome: Outcome, first: Arithmetic, second: Arithmetic) -> bool:
    return bool(differs(outcome.under(first), outcome.under(second)).any())


def _without_libm(arithmetic: Arithmetic) -> Arithmetic:
    """A rule with `libm` asks this machine's C library, which need not be the runtime's."""
    return Arithmetic("_".join(w for w in arithmetic.rule.split("_") if w != "libm") or BASELINE)


def _at(operators: list[int]) -> str:
    listed = ", ".join(map(str, operators[:_LISTED]))
    more = f" and {len(operators) - _LISTED} more" if len(operators) > _LISTED else ""
    return f"at operator{'s' * (len(operators) > 1)} {listed}{more}"
