"""`workbench quantize`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from workbench.inputs.scenario import DEFAULT_TIMEOUT, Scenario
from workbench.inputs.targets import Target, TargetLike, load_target
from workbench.linting.registry import rules
from workbench.linting.report import Finding, Severity
from workbench.linting.run import lint
from workbench.quantizing.conversion import converted, needs_converting
from workbench.quantizing.driving import QUANTIZER
from workbench.quantizing.quantizer import Quantizer
from workbench.quantizing.schemes import FLOAT
from workbench.quantizing.tally import Treatment, shortfalls
from workbench.runtimes.environments.pythons import environment_python

_FAULTS_SHOWN = 3
_PAST_CALIBRATION = "quantize-overflow"
"""This fault takes values thousands of times beyond the range that was just calibrated."""


@dataclass(frozen=True)
class Quantized:
    source: Target
    """The float model, converted if it came from TensorFlow."""
    target: Target
    operators: list[Treatment]
    samples: int = 0
    """How many it was calibrated on."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def quantize(
    target: TargetLike,
    scheme: str,
    scenario: Scenario | None = None,
    *,
    overrides: Sequence[str] = (),
    method: str = "minmax",
    timeout: float = DEFAULT_TIMEOUT,
) -> Quantized:
    """Quantize a float TARGET, Keras file or SavedModel, calibrating on the scenario's samples.

    Each override is WHAT=SCHEME. `timeout` applies to each tool that is run.
    """
    scenario = scenario or Scenario()
    if isinstance(target, Target) or not needs_converting(str(target)):
        source = load_target(target, fillers=scenario.fillers)
    else:
        if scheme != "float" or overrides:  # The conversion is slow, and should not be in vain.
            environment_python(QUANTIZER.environment)
        source = converted(str(target), scenario, timeout)
    with Quantizer(source, scenario, timeout=timeout) as quantizer:
        built = quantizer.build(quantizer.plan(scheme, overrides, method=method))
    calibration, operators = quantizer.calibration, built.operators
    findings = lint(built.target).findings
    warnings = [*source.warnings, *calibration.warnings, *shortfalls(operators), *_faults(findings)]
    if all(each.got is FLOAT for each in operators) and scheme != "float":
        warnings.append(f"Nothing was quantized: no operator here takes {scheme}.")
    notes = [*source.notes, *calibration.notes, *built.notes]
    return Quantized(source, built.target, operators, calibration.samples, notes, warnings)


def _faults(findings: Sequence[Finding]) -> list[str]:
    errors = list(filter(_matters, findings))
    said = [
        f'The result fails the lint rule {e.rule}: "{e.operand}" {e.message}. {e.remedy}'
        for e in errors[:_FAULTS_SHOWN]
    ]
    if len(errors) > _FAULTS_SHOWN:
        said.append(f"`workbench lint` lists all {len(errors)}.")
    return said


def _matters(finding: Finding) -> bool:
    """An error, or a fault of LiteRT that `diff` would otherwise be the first to show."""
    is_fault = rules()[finding.rule].is_fault is True and finding.rule != _PAST_CALIBRATION
    return is_fault or finding.severity is Severity.ERROR
