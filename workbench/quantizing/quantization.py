"""`workbench quantize`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from flatbuf.model import Model
from flatbuf.tflite.reader import read_model
from flatbuf.tflite.writer import write_model
from workbench.inputs.scenario import DEFAULT_TIMEOUT, Scenario
from workbench.inputs.targets import Target, TargetLike, load_target
from workbench.inputs.workload import find_signature
from workbench.linting.registry import rules
from workbench.linting.report import Finding, Severity
from workbench.linting.run import lint
from workbench.quantizing.calibration import Calibration, write_samples
from workbench.quantizing.conversion import converted, needs_converting
from workbench.quantizing.driving import QUANTIZER
from workbench.quantizing.labels import labelled, restored
from workbench.quantizing.plan import Plan, make_plan
from workbench.quantizing.schemes import CONVERSIONS, FLOAT, scheme_named, scheme_of
from workbench.quantizing.tally import Treatment, shortfalls, treatments
from workbench.runtimes.environments.pythons import environment_python
from workbench.support.errors import InputError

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
    timeout: float = DEFAULT_TIMEOUT,
) -> Quantized:
    """Quantize a float TARGET, Keras file or SavedModel, calibrating on the scenario's samples.

    Each override is WHAT=SCHEME. `timeout` applies to each tool that is run.
    """
    scenario, chosen = scenario or Scenario(), scheme_named(scheme)
    only_convert = chosen is FLOAT and not overrides
    if isinstance(target, Target) or not needs_converting(str(target)):
        source = load_target(target, fillers=scenario.fillers)
    else:
        if not only_convert:  # The conversion is slow, and should not be in vain.
            environment_python(QUANTIZER.environment)
        source = converted(str(target), scenario, timeout)
    _check_float(source)
    signature = find_signature(source, scenario.signature)
    plan = make_plan(source.model, signature.graph if signature else 0, chosen, overrides)
    if only_convert:
        operators = list(treatments(source.model, labelled(source.model), plan))
        return Quantized(source, source, operators, warnings=list(source.warnings))
    return _quantized(source, plan, scenario, timeout)


def _quantized(source: Target, plan: Plan, scenario: Scenario, timeout: float) -> Quantized:
    model, calibration = labelled(source.model), Calibration()
    with QUANTIZER.folder() as folder:
        (folder / "float.tflite").write_bytes(write_model(model))
        if plan.needs_calibration:
            calibration = write_samples(source, model.signatures, scenario, folder)
        elif scenario.inputs:
            calibration.notes.append(f"{plan.scheme.name} needs no samples; --input was not read.")
        job = {
            "rules": plan.rules(),
            "calibration": calibration.files,
            "sequence": scenario.sequence,
            "means": {
                graph.tensors[op.outputs[0]].name: graph.tensors[op.inputs[0]].name
                for graph in model.graphs
                for op in graph.ops
                if op.code == "MEAN"
            },
        }
        content = QUANTIZER.run(folder, job, source.spelling, timeout)
    model = read_model(content, f"{QUANTIZER.title}'s result")
    operators = list(treatments(source.model, model, plan))
    model = restored(model, source.model)
    findings = lint(Target.of(model, source.name)).findings
    warnings = [*source.warnings, *calibration.warnings, *shortfalls(operators), *_faults(findings)]
    if all(each.got is FLOAT for each in operators):
        warnings.append(f"Nothing was quantized: no operator here takes {plan.scheme.name}.")
    result = Target.of(_with_versions(model, findings), source.name)
    notes = [*source.notes, *calibration.notes]
    return Quantized(source, result, operators, calibration.samples, notes, warnings)


def _check_float(source: Target) -> None:
    graphs = source.model.graphs
    schemes = {scheme_of(g, op) for g in graphs for op in g.ops if op.code not in CONVERSIONS}
    if any(graph.folded for graph in graphs):
        problem = "its weights are already packed, behind DEQUANTIZE or DENSIFY"
    elif FLOAT not in schemes:
        problem = "it has no float operator" + "; it is already quantized" * any(schemes)
    else:
        return
    raise InputError(f"{source.spelling}: {problem}. Start from the float32 model.")


def _with_versions(model: Model, findings: Sequence[Finding]) -> Model:
    """The quantizer keeps the float operators' versions, by which older runtimes choose kernels."""
    needed: dict[str | None, int] = {}
    for finding in findings:
        if finding.rule == "op-version" and isinstance(wanted := finding.figures["expected"], int):
            needed[finding.op] = max(wanted, needed.get(finding.op, 1))
    graphs = (
        replace(
            graph,
            ops=tuple(
                replace(op, version=max(op.version, needed.get(op.label, 1))) for op in graph.ops
            ),
        )
        for graph in model.graphs
    )
    return replace(model, graphs=tuple(graphs))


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
