"""`workbench probe`: sends crafted models to a runtime, and keeps the arithmetic that fits."""

from collections.abc import Sequence
from fnmatch import fnmatch

import numpy as np

from flatbuf.dtype import Array
from flatbuf.errors import InputError, did_you_mean
from flatbuf.tflite.writer import write_model
from kernels_ref.outcome import Outcome
from workbench.commands.probe.evidence import Evidence
from workbench.commands.probe.series import layers, pointwise, structural
from workbench.commands.probe.series.parts import Series, class_of
from workbench.inputs.job import Job
from workbench.inputs.runtime_name import RuntimeName
from workbench.inputs.scenario import Progress
from workbench.linting.run import known_faults
from workbench.runtimes.base import Runtime, RuntimeInfo
from workbench.runtimes.failures import ModelFailure, Refusal, Timeout
from workbench.runtimes.profiles.profile import OperatorClass, Profile
from workbench.support.errors import RuntimeFailure
from workbench.support.text import shorten
from workbench.synthetic.case import Case

_FAILURE_LENGTH = 160
_MOST_TIMEOUTS = 3
"""After so many, the runtime is given up on: waiting out every probe would take hours."""


def probe(runtime: Runtime, only: Sequence[str] = (), progress: Progress | None = None) -> Profile:
    """`only` holds globs for operators. Raises `RuntimeFailure` if no probe could be run."""
    if RuntimeName.parse(runtime.name).engine == "dump":
        raise InputError(f'Runtime "{runtime.name}": a dump cannot run the probe\'s models.')
    chosen, prober = _chosen(only), _Prober(runtime)
    with np.errstate(all="ignore"):
        for done, series in enumerate(chosen, 1):
            prober.work_through(series)
            if progress:
                progress(done, len(chosen))
    return prober.profile()


def _chosen(only: Sequence[str]) -> list[Series]:
    every = [*layers.series(), *pointwise.series(), *structural.series()]
    known = list(dict.fromkeys(series.operator for series in every))
    for pattern in only:
        if not any(fnmatch(code, pattern.upper()) for code in known):
            hint = did_you_mean(pattern.upper(), known) or f"They are: {', '.join(known)}."
            raise InputError(f'No probed operator matches "{pattern}". {hint}')
    return [s for s in every if not only or any(fnmatch(s.operator, p.upper()) for p in only)]


class _Prober:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._evidence: dict[OperatorClass, Evidence] = {}
        self._info: RuntimeInfo | None = None
        self._last_failure = ""
        self._timeouts = 0

    def work_through(self, series: Series) -> None:
        """Send the first probe, and then only those that can rule something out."""
        visited: set[OperatorClass] = set()
        for attempt in series.probes():
            op_class, outcome = class_of(attempt), attempt.outcome
            if op_class not in self._evidence:
                self._evidence[op_class] = Evidence(op_class, outcome)
            evidence = self._evidence[op_class]
            is_wanted = op_class not in visited or evidence.would_learn_from(outcome)
            if evidence.failure is None and is_wanted and not _meets_a_fault(attempt):
                visited.add(op_class)
                self._send(attempt, outcome, evidence)
            if evidence.failure or (evidence.is_settled and op_class in visited):
                return

    def profile(self) -> Profile:
        if self._info is None:
            raise RuntimeFailure(f"No probe ran. The last one failed so:\n{self._last_failure}")
        entries = (evidence.entry() for evidence in self._evidence.values())
        return Profile(
            runtime=self._runtime.name,
            version=self._info.version,
            machine=self._info.machine,
            details=dict(self._info.details),
            entries=[entry for entry in entries if entry.elements or entry.failure],
        )

    def _send(self, attempt: Case, outcome: Outcome, evidence: Evidence) -> None:
        try:
            evidence.add(outcome, self._observe(attempt))
        except ModelFailure as failure:
            self._timeouts += isinstance(failure, Timeout)
            if self._timeouts == _MOST_TIMEOUTS:
                raise
            self._last_failure = str(failure)
            said = " ".join(str(failure).removeprefix(self._runtime.name).split())
            evidence.failure = shorten(said, _FAILURE_LENGTH)

    def _observe(self, attempt: Case) -> Array:
        job = Job(attempt.model, write_model(attempt.model), every_operand=False)
        (output,), expected = job.graph.outputs, attempt.outcome.baseline.shape
        with self._runtime.open(job) as session:
            trace = session.run(attempt.inputs, expected[0])
        if output not in trace.values or trace.values[output].shape != expected:
            why = trace.missing.get(output, "it has another shape")
            raise Refusal(f"{self._runtime.name} gave no usable output: {why}")
        self._info = session.info
        return trace.values[output]


def _meets_a_fault(attempt: Case) -> bool:
    """Garbage or an abort says nothing of the rounding. A prediction warns of these faults."""
    return bool(known_faults(attempt.model, 0, attempt.inputs))
