"""Lints a model: the rules for any device, then the devices and budgets that the user names."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from flatbuf.dtype import Array
from flatbuf.errors import InputError, did_you_mean
from flatbuf.model import Model
from workbench.inputs.targets import TargetLike, load_target
from workbench.linting.applying import apply_rules, fault_findings, sites
from workbench.linting.devices import Device, micro, parse_device
from workbench.linting.devices.assessment import assess
from workbench.linting.devices.ethos import Vela
from workbench.linting.devices.obstacle import Outcome
from workbench.linting.footprint.budget import Budget
from workbench.linting.footprint.estimate import footprint
from workbench.linting.layers import specialized
from workbench.linting.nnapi.levels import parse_level
from workbench.linting.registry import rules
from workbench.linting.report import DEVICE_RULES, Finding, LintReport, Severity, Unchecked
from workbench.linting.sites import Node
from workbench.reports.report import ModelInfo


def lint(
    target: TargetLike,
    *,
    nnapi: int | None = None,
    disable: Iterable[str] = (),
    devices: Iterable[str] = (),
    max_arena: int | None = None,
    max_flash: int | None = None,
    vela: Vela | None = None,
) -> LintReport:
    """As `workbench.lint`. Without `vela`, what only Vela can tell is reported as unchecked."""
    disabled, budget = _known(_several(disable)), Budget(max_arena, max_flash)
    chosen = _devices(_several(devices), nnapi)
    loaded = load_target(target, check_scale_counts=False)
    model, size = loaded.model, footprint(loaded.model, len(loaded.whole))
    results = list(
        apply_rules((r for r in rules().values() if r.name not in disabled), sites(model))
    )
    if chosen and all(device.runs_micro for device in chosen):
        results = list(map(_for_micro, results))
    if not any(device.runs_micro for device in chosen):
        results += budget.findings(size)
    assessments = [assess(model, device, size, budget, vela) for device in chosen]
    results += [result for assessment in assessments for result in assessment.results]
    results = [result for result in results if result.rule not in disabled]
    findings = [result for result in results if isinstance(result, Finding)]
    failing = {finding.device for finding in findings if finding.severity is Severity.ERROR}
    reports = [replace(a.report, passed=a.report.name not in failing) for a in assessments]
    return LintReport(
        passed=not failing,
        model=ModelInfo(loaded.name, loaded.sha256),
        disabled=disabled,
        findings=sorted(findings, key=lambda finding: list(Severity).index(finding.severity)),
        unchecked=[result for result in results if isinstance(result, Unchecked)],
        nnapi=next((report.nnapi for report in reports if report.nnapi), None),
        devices=reports,
        footprint=size,
        max_arena=max_arena,
        max_flash=max_flash,
    )


def known_faults(
    model: Model, op_index: int | None = None, seen: Mapping[int, Array] | None = None
) -> list[str]:
    """The rules that predict garbage or an abort from LiteRT, on some path, in the first subgraph.

    `op_index` narrows the question to one operator. `seen` narrows it from every input to the
    given values, by tensor index, for the elementwise operators that read them.
    """
    indices = range(len(model.graphs[0].ops)) if op_index is None else [op_index]
    chosen = [specialized(Node(model, 0, index, seen or {})) for index in indices]
    found = {finding.rule for node in chosen for finding in fault_findings(node)}
    return [name for name in rules() if name in found]


def pinning_faults(model: Model, op_index: int) -> list[str]:
    """In words, why some runtime runs this operator of the first subgraph and gets it wrong."""
    on_micro = [*micro.of_operator(Node(model, 0, op_index))]
    is_run = all(obstacle.outcome is not Outcome.REFUSED for obstacle in on_micro)
    return [
        *(f"lint's {name}" for name in known_faults(model, op_index)),
        *(f"on TFLite Micro, {obstacle.cause}" for obstacle in on_micro if is_run),
    ]


def _several(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


def _devices(names: Iterable[str], nnapi: int | None) -> list[Device]:
    android = [] if nnapi is None else [Device(f"nnapi:{nnapi}", "nnapi", level=parse_level(nnapi))]
    return list(dict.fromkeys([*android, *map(parse_device, names)]))


def _for_micro(result: Finding | Unchecked) -> Finding | Unchecked:
    """A fault that only LiteRT has must not fail a model that is meant for Micro alone."""
    if isinstance(result, Unchecked) or result.severity is not Severity.ERROR:
        return result
    is_spared = result.rule in micro.LITERT_ONLY
    return replace(result, severity=Severity.WARNING) if is_spared else result


def _known(names: Iterable[str]) -> list[str]:
    known, unique = [*rules(), *DEVICE_RULES], sorted(set(names))
    for name in unique:
        if name not in known:
            hint = did_you_mean(name, known) or f"The rules are {', '.join(known)}."
            raise InputError(f'There is no lint rule "{name}". {hint}')
    return unique
