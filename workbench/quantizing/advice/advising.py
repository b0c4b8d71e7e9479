"""Tries the cures one on top of another, and keeps those that gain."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from workbench.accuracy.assessment import Assessment, assess
from workbench.accuracy.cures import Cure, together
from workbench.accuracy.model_pair import ModelPair
from workbench.inputs.scenario import Progress, Scenario
from workbench.linting.devices import Device, parse_device, refusals
from workbench.quantizing.advice.calibration import CalibrationSet, calibration_set
from workbench.quantizing.advice.options import Options, present_options
from workbench.quantizing.advice.trials import Bench, Measured
from workbench.quantizing.schemes import FLOAT, INT8, INT16X8
from workbench.reports.figures import Advice, Remedy
from workbench.reports.report import Report
from workbench.support.errors import InputError, RuntimeFailure

_ENOUGH_DB = 40
"""An int8 output cannot do much better."""
_MENDED_DB = 30
_OPERANDS_CURED = 3
_MOST_REMEDIES = 4
_NOT_ASKED = "no trials were asked for."
_NO_SAMPLES = "Advice is tried before it is given, which takes typical samples: add --input."


def with_accuracy(
    report: Report,
    models: ModelPair,
    scenario: Scenario,
    *,
    devices: Sequence[str] = (),
    try_advice: bool = True,
    timeout: float,
    progress: Progress | None = None,
) -> Report:
    targeted = [parse_device(name) for name in devices]
    found = assess(models, report.blocks, progress)
    accuracy = found.accuracy
    ratios = (output.accumulated.snr_db for output in accuracy.outputs if output.accumulated.rms)
    if accuracy.findings or any(snr is None or snr < _ENOUGH_DB for snr in ratios):
        advice = Advice([], note=_NO_SAMPLES)
        if calibration := calibration_set(models, scenario):
            adviser = _Adviser(found, calibration, targeted)
            advice = adviser.tried(timeout, progress) if try_advice else adviser.untried(_NOT_ASKED)
        accuracy = replace(accuracy, advice=advice)
    warnings = list(dict.fromkeys([*report.warnings, *found.warnings]))
    return replace(report, accuracy=accuracy, warnings=warnings)


class _Adviser:
    def __init__(
        self, found: Assessment, calibration: CalibrationSet, devices: Sequence[Device]
    ) -> None:
        self._found, self._models, self._devices = found, found.survey.models, devices
        self._calibration, self._options = calibration, present_options(self._models)

    def untried(self, why: str) -> Advice:
        options, model = self._options, self._models.workload.target.model
        if any(refusals(model, device) for device in self._devices):
            options = Options(INT8, bounds=options.bounds)
        # Only a trial can tell whether a device takes a mix of schemes.
        cures = (first for first, *_ in self._steps(every=False))
        remedies = [
            Remedy(cure.purpose, self._command(options.cured(cure)))
            for cure in cures
            if not (self._devices and cure.schemes)
        ]
        note = f"The advice is untried: {why} {self._calibration.note or ''}".rstrip()
        return Advice(remedies[:_MOST_REMEDIES], note=note)

    def tried(self, timeout: float, progress: Progress | None) -> Advice:
        names = [device.name for device in self._devices]
        try:
            with Bench(self._found.survey, self._calibration, names, timeout) as bench:
                present = bench.measure(self._models.workload.target)
                remedies = list(self._climb(bench, present, progress))
        except (InputError, RuntimeFailure) as failure:
            return self.untried(" ".join(str(failure).splitlines()[:3]))
        note = self._calibration.note if remedies else "Nothing that was tried gains 1 dB."
        return Advice(remedies, present.trial, note)

    def _climb(
        self, bench: Bench, present: Measured, progress: Progress | None
    ) -> Iterator[Remedy]:
        """The model may have been made better than the first rung is, so two marks are kept."""
        options, steps = self._options, list(self._steps(every=True))
        purposes = [steps[0][0].purpose]
        if not (reached := bench.attempt(options)) and self._devices:
            options, purposes = Options(INT8, bounds=options.bounds), ["Quantize to int8"]
            reached = bench.attempt(options)
        advised, given, samples = present, 0, self._models.workload.samples.count
        for done, cures in enumerate(steps):
            for cure in cures:
                candidate = options.cured(cure)
                measured = bench.attempt(candidate) if candidate != options else None
                if measured and (not reached or measured.beats(reached)):
                    options, reached = candidate, measured
                    purposes.append(cure.purpose)
                    break
            if reached and reached.beats(advised):
                purpose = "; ".join([*purposes, *bench.retyped(reached.target)])
                yield Remedy(purpose, self._command(options), reached.trial)
                advised, given, purposes = reached, given + 1, []
            elif not done and options == self._options:
                purposes = []
            if given == _MOST_REMEDIES or (given and advised.noise < 10 ** (-_MENDED_DB / 10)):
                return
            if progress:
                progress((done + 1) * samples, len(steps) * samples)

    def _steps(self, *, every: bool) -> Iterator[list[Cure]]:
        """Each with its alternatives, the cheapest first. Without `every`, only the diagnosed."""
        accuracy, scheme = self._found.accuracy, self._options.scheme
        diagnoses = self._found.diagnoses
        ranked = [diagnoses[c.index] for c in accuracy.ranking if c.index in diagnoses]
        causes = {found.cause for found in ranked[:_OPERANDS_CURED]}
        causes |= {diagnoses[finding.index].cause for finding in accuracy.findings}
        if "broken" in causes:
            yield [Cure("Quantize the float model again")]
        elif every or causes & {"clipping", "calibration_range"}:
            yield [Cure("Calibrate on these samples")]
        named = [diagnoses[finding.index] for finding in accuracy.findings]
        for cause in dict.fromkeys(found.cause for found in named if found.cures):
            alike = (found.cures for found in named if found.cause == cause)
            yield list(map(together, zip(*alike, strict=True)))
        if scheme is not FLOAT and (every or "weight_rounding" in causes):
            yield [Cure("Round weights and choose ranges by their error", method="best")]
        yield from (d.cures for d in ranked[:_OPERANDS_CURED] if d.cures and d not in named)
        if every and (wider := INT16X8 if scheme is INT8 else scheme.fallback):
            yield [Cure(f"Make the whole model {wider.name}", scheme=wider.name)]

    def _command(self, options: Options) -> str:
        models = self._models
        return shlex.join(
            [
                *("workbench", "quantize", models.reference.spelling),
                *options.as_arguments(),
                *(f"--for={device.name}" for device in self._devices),
                *self._calibration.arguments,
                f"--output={models.workload.target.name}.better.tflite",
            ]
        )
