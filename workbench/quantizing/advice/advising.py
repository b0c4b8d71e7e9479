"""Tries the cures one on top of another, and keeps those that gain."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from workbench.accuracy.assessment import Assessment, assess
from workbench.accuracy.cures import Cure
from workbench.accuracy.model_pair import ModelPair
from workbench.inputs.scenario import Progress, Scenario
from workbench.quantizing.advice.calibration import calibration_set
from workbench.quantizing.advice.options import Options, present_options
from workbench.quantizing.advice.trials import RUNTIME, Bench, Measured
from workbench.quantizing.quantizer import Built, Quantizer
from workbench.quantizing.schemes import FLOAT, INT8, INT16X8
from workbench.reports.figures import Advice, Remedy
from workbench.reports.report import Report
from workbench.runtimes.catalog import open_runtime
from workbench.support.errors import InputError, RuntimeFailure

_ENOUGH_DB = 40
"""An int8 output cannot do much better."""
_MENDED_DB = 30
_OPERANDS_CURED = 3
_MOST_REMEDIES = 4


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
    found = assess(models, report.blocks, progress)
    accuracy = found.accuracy
    ratios = (output.accumulated.snr_db for output in accuracy.outputs if output.accumulated.rms)
    if accuracy.findings or any(snr is None or snr < _ENOUGH_DB for snr in ratios):
        adviser = _Adviser(found, scenario, devices, timeout)
        advice = (
            adviser.tried(progress) if try_advice else adviser.untried("no trials were asked for.")
        )
        accuracy = replace(accuracy, advice=advice)
    warnings = list(dict.fromkeys([*report.warnings, *found.warnings]))
    return replace(report, accuracy=accuracy, warnings=warnings)


class _Adviser:
    def __init__(
        self, found: Assessment, scenario: Scenario, devices: Sequence[str], timeout: float
    ) -> None:
        self._found, self._models = found, found.survey.models
        self._devices, self._timeout = devices, timeout
        self._calibration = calibration_set(self._models, scenario)
        self._options = present_options(self._models)

    def untried(self, why: str) -> Advice:
        remedies = [
            Remedy(cures[0].purpose, self._command(self._options.cured(cures[0])))
            for cures in self._steps(every=False)
        ]
        return Advice(remedies[:_MOST_REMEDIES], note=f"The advice is untried: {why}")

    def tried(self, progress: Progress | None) -> Advice:
        if obstacle := self._calibration.obstacle:
            return self.untried(obstacle)
        models, timeout = self._models, self._timeout
        try:
            with (
                open_runtime(RUNTIME, timeout=timeout) as runtime,
                open_runtime(RUNTIME, timeout=timeout) as float_runtime,
                Quantizer(
                    models.reference, self._calibration.scenario, timeout=timeout
                ) as quantizer,
            ):
                bench = Bench(self._found.survey, runtime, float_runtime)
                present = bench.measure(models.workload.target)
                remedies = list(self._climb(quantizer, bench, present, progress))
        except (InputError, RuntimeFailure) as failure:
            return self.untried(" ".join(str(failure).splitlines()[:3]))
        note = self._calibration.note if remedies else "No other option that was tried gains 1 dB."
        return Advice(remedies, present.trial, note)

    def _climb(
        self, quantizer: Quantizer, bench: Bench, present: Measured, progress: Progress | None
    ) -> Iterator[Remedy]:
        """The model may have been made better than by the first rung, so two marks are kept."""
        options, steps = self._options, list(self._steps(every=True))
        built = self._build(quantizer, options)
        reached, advised, given = bench.measure(built.target), present, 0
        for done, cures in enumerate(steps):
            if progress:
                progress(done, len(steps))
            for cure in cures:
                if (candidate := options.cured(cure)) != options:
                    with suppress(RuntimeFailure):  # LiteRT refuses some mixes of schemes.
                        result = self._build(quantizer, candidate)
                        if (measured := bench.measure(result.target)).beats(reached):
                            options, built, reached = candidate, result, measured
                if candidate == options:
                    break
            if reached.beats(advised):
                purpose = "; ".join([cure.purpose, *bench.retyped(built.target)])
                yield Remedy(purpose, self._command(options), reached.trial)
                advised, given = reached, given + 1
            if given == _MOST_REMEDIES or (given and advised.noise < 10 ** (-_MENDED_DB / 10)):
                return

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
        named = [diagnoses[finding.index].cures for finding in accuracy.findings]
        yield from filter(None, named)
        if scheme is not FLOAT and (every or "weight_rounding" in causes):
            yield [Cure("Round weights and choose ranges by their error", method="best")]
        yield from (d.cures for d in ranked[:_OPERANDS_CURED] if d.cures and d.cures not in named)
        if every and (wider := INT16X8 if scheme is INT8 else scheme.fallback):
            yield [Cure(f"Make the whole model {wider.name}", scheme=wider.name)]

    def _build(self, quantizer: Quantizer, options: Options) -> Built:
        plan = quantizer.plan(
            options.scheme.name, options.overrides, options.ranges, options.method
        )
        return quantizer.build(plan)

    def _command(self, options: Options) -> str:
        models = self._models
        return shlex.join(
            [
                *("workbench", "quantize", models.reference.spelling),
                *options.as_arguments(),
                *(f"--for={device}" for device in self._devices),
                *self._calibration.arguments,
                f"--output={models.workload.target.name}.better.tflite",
            ]
        )
